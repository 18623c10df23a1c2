"""How long keyhole takes to start, by the clock and in CPU time."""

import resource
import socket
import ssl
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from lab import http1
from lab.command import Failure, find_program

from .contestants import Command, keyhole, labelled
from .footprint import launch
from .processes import adopting_orphans
from .races import compare_builds, interleave
from .report import Goal, Section, duration, spread
from .server import TIMEOUT_SECONDS
from .site import ADDRESS, PLACEHOLDER, PROXY_PORT, SECRET_HOST, Site
from .workloads import KIB, Load

STARTS_PER_ROUND = 7


@dataclass(frozen=True)
class Start:
    time_us: float
    cpu_us: float  # of every process, until the last has ended


def measure_start(site: Site, builds: Mapping[str, Path], rounds: int) -> Section:
    """The origin must be running."""
    bare: Command = [find_program("bwrap"), "--unshare-all", "--ro-bind", "/", "/"]
    bare += ["--dev", "/dev", "--proc", "/proc", "true"]
    policy = site.configure("policy.yaml")
    turns = {"bubblewrap": partial(_start, site, bare, _await_end)}
    for label, binary in builds.items():
        starts: dict[str, tuple[Command, Callable[[subprocess.Popen[str]], float]]] = {
            "keyhole run": ([binary, "run", "--", "true"], _await_end),
            "keyhole run with a key": ([binary, "run", "-c", policy, "--", "true"], _await_end),
            "keyhole serve": (keyhole(binary, site, Load()), _await_first_reply),
        }
        for kind, (command, finish) in starts.items():
            turns[labelled(kind, label)] = partial(_start, site, command, finish)
    interleave(turns, 1)  # the first run makes the state folder
    samples = interleave(turns, rounds * STARTS_PER_ROUND)
    times = {name: [each.time_us for each in starts] for name, starts in samples.items()}
    cpu = {name: [each.cpu_us for each in starts] for name, starts in samples.items()}

    title = "Running `true` in a sandbox, and serving a first request"
    section = Section("start", title, ["", "CPU", "Time", "Spread", "Ratio"], samples={**samples})
    for name, own in times.items():
        ratio = median(own) / median(times["bubblewrap"])
        cells = [duration(median(cpu[name])), duration(median(own)), spread(own)]
        section.rows.append([name, *cells, f"{ratio:.2f}×"])
        if name in (labelled("keyhole run", label) for label in builds):
            section.goals.append(Goal("Start, against bare bubblewrap", name, ratio, 4))
    compare_builds(section, list(builds), "CPU", cpu)
    compare_builds(section, list(builds), "Time", times)
    return section


def time_to_end(site: Site, command: Command) -> float:
    """In microseconds."""
    return _start(site, command, _await_end).time_us


def _start(site: Site, command: Command, finish: Callable[[subprocess.Popen[str]], float]) -> Start:
    """`finish` ends the process, and returns the moment at which it had done its work."""
    cpu_before, started = _cpu_of_ended_children(), time.perf_counter()
    with adopting_orphans(), launch(site, command) as process:
        try:
            elapsed = finish(process) - started
        finally:
            process.kill()
    return Start(elapsed * 1e6, (_cpu_of_ended_children() - cpu_before) * 1e6)


def _cpu_of_ended_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _await_end(process: subprocess.Popen[str]) -> float:
    _, errors = process.communicate()  # a timeout would make it poll, and blur the time
    if process.returncode != 0:
        raise Failure(f"{process.args!r} failed:\n{errors}")
    return time.perf_counter()


def _await_first_reply(process: subprocess.Popen[str]) -> float:
    """A request with a key needs every child process, so none can start unmeasured."""
    assert process.stderr
    output = ""
    while "listening on" not in output:
        if not (line := process.stderr.readline()):
            raise Failure(f"keyhole serve failed:\n{output}")
        output += line

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    plain = socket.create_connection((ADDRESS, PROXY_PORT), TIMEOUT_SECONDS)
    with context.wrap_socket(plain, server_hostname=SECRET_HOST) as connection:
        stream = http1.Stream(connection)
        fields = {"Host": SECRET_HOST, "Authorization": f"Bearer {PLACEHOLDER}"}
        stream.send(http1.encode(f"GET /{KIB} HTTP/1.1", fields))
        reply = stream.read_reply()
        answered = time.perf_counter()
    if reply.status != 200:
        raise Failure(f"keyhole serve answered its first request with {reply.start!r}")
    process.terminate()
    _await_end(process)
    return answered
