"""What processes cost, as the kernel counts it."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lab import namespace

_TCP_ESTABLISHED = "01"
_CPUCLOCK_SCHED = 2
_PR_SET_CHILD_SUBREAPER = 36


def family(process_id: int) -> list[int]:
    """A process and all its descendants."""
    return [process_id, *(each for child in _children(process_id) for each in family(child))]


@contextmanager
def adopting_orphans() -> Iterator[None]:
    """Waits for whatever the block's processes leave behind, so that getrusage counts it too."""
    earlier = set(_children(os.getpid()))
    namespace.call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
        while orphans := set(_children(os.getpid())) - earlier:
            os.waitpid(orphans.pop(), 0)
    finally:
        namespace.call("prctl", _PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def name_of(process_id: int) -> str:
    return Path(f"/proc/{process_id}/comm").read_text().strip()


def cpu_microseconds(process_ids: list[int]) -> float:
    """Time on a CPU so far, in the kernel or not, of these processes and their ended children."""
    # This is clock_getcpuclockid(3), which Python lacks.
    clocks = (~each << 3 | _CPUCLOCK_SCHED for each in process_ids)
    own = sum(time.clock_gettime_ns(clock) for clock in clocks) / 1000
    # cutime and cstime, in proc_pid_stat(5).
    rows = (Path(f"/proc/{each}/stat").read_text().rpartition(")")[2] for each in process_ids)
    ticks = sum(int(field) for row in rows for field in row.split()[13:15])
    return own + ticks * 1e6 / os.sysconf("SC_CLK_TCK")


def pss_kib(process_ids: Iterable[int]) -> int:
    """Resident memory, with each shared page divided among those who share it."""
    return _total("Pss", (Path(f"/proc/{each}/smaps_rollup") for each in process_ids))


def context_switches(process_ids: Iterable[int]) -> int:
    files = (thread / "status" for thread in _threads(process_ids))
    return _total("(?:non)?voluntary_ctxt_switches", files)


def accepted_sockets(port: int) -> set[int]:
    """The inodes of the connections that the server on this port has accepted."""
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    ours = (row for row in rows if row[1].endswith(f":{port:04X}") and row[3] == _TCP_ESTABLISHED)
    return {int(row[9]) for row in ours} - {0}


def sockets_per_loop(process_ids: Iterable[int], sockets: set[int]) -> list[int]:
    """How many of the sockets each epoll instance watches, for those that watch any."""
    counts = []
    for each in process_ids:
        for descriptor in Path(f"/proc/{each}/fdinfo").iterdir():
            try:
                watched = re.findall(r"^tfd:.* ino:(\w+)", descriptor.read_text(), re.MULTILINE)
            except FileNotFoundError:  # closed since it was listed
                continue
            counts.append(sum(int(inode, 16) in sockets for inode in watched))
    return sorted(filter(None, counts), reverse=True)


def _children(process_id: int) -> list[int]:
    lists = ((thread / "children").read_text() for thread in _threads([process_id]))
    return [int(child) for each in lists for child in each.split()]


def _threads(process_ids: Iterable[int]) -> list[Path]:
    return [path for each in process_ids for path in Path(f"/proc/{each}/task").iterdir()]


def _total(field: str, files: Iterable[Path]) -> int:
    pattern = re.compile(rf"^{field}:\s+(\d+)", re.MULTILINE)
    return sum(int(value) for file in files for value in pattern.findall(file.read_text()))
