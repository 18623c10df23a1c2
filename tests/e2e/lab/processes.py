"""What /proc says about keyhole's processes."""

import contextlib
from pathlib import Path

# Larger mappings are the sanitizers' sparse shadow memory.
MAPPING_LIMIT = 1 << 28
BLOCK = 1 << 16


def status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, value in (line.split(":", 1) for line in lines)}


def is_running(pid):
    try:
        return status(pid)["State"][0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False


def descendant_named(ancestor, name):
    """The pid of a live process of that name below `ancestor`, or None. Linux keeps 15 bytes."""
    parents, candidates = {}, []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            fields = status(entry.name)
            parents[int(entry.name)] = int(fields["PPid"])
            if fields["Name"] == name[:15] and fields["State"][0] not in "ZX":
                candidates.append(int(entry.name))
    for candidate in candidates:
        pid = candidate
        while pid := parents.get(pid):
            if pid == ancestor:
                return candidate
    return None


def kibibytes(pid, field):
    return int(status(pid)[field].split()[0])


def memory_holds(pid, text):
    """Raises PermissionError if the process's memory is closed to us."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, permissions = line.split()[:2]
            start, end = (int(each, 16) for each in span.split("-"))
            if permissions.startswith("rw") and end - start <= MAPPING_LIMIT:
                with contextlib.suppress(OSError):
                    memory.seek(start)
                    if text.encode() in memory.read(end - start):
                        return True
    return False


def read_memory(pid):
    """Leaves out the blocks that are all zeroes, which are most of them."""
    empty, blocks = bytes(BLOCK), []
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, permissions, _, _, inode = line.split()[:5]
            start, end = (int(each, 16) for each in span.split("-"))
            is_data = permissions.startswith("rw") or (permissions[0], inode) == ("r", "0")
            if is_data and end - start <= MAPPING_LIMIT:
                with contextlib.suppress(OSError, OverflowError):
                    memory.seek(start)
                    for offset in range(start, end, BLOCK):
                        block = memory.read(min(BLOCK, end - offset))
                        blocks += [block] if block != empty else []
    return b"".join(blocks)
