"""The workloads with no load: starting, resting and deciding."""

import re
import subprocess
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import median

from lab.command import Failure, find_program, run

from .checks import check_tls
from .contestants import Command, Contestant, labelled
from .generators import generating
from .processes import context_switches, family, name_of, pss_kib
from .races import interleave
from .report import Goal, Section, duration, mebibytes, spread
from .server import TIMEOUT_SECONDS, serving
from .site import PROXY_PORT, Site
from .workloads import Load

STARTS_PER_ROUND = 7
BUSY_SECONDS = 0.5
SETTLING_SECONDS = 1
RESTING_SECONDS = 3


def measure_start(site: Site, builds: Mapping[str, Path], rounds: int) -> Section:
    bare: Command = [find_program("bwrap"), "--unshare-all", "--ro-bind", "/", "/"]
    commands = {"bubblewrap": bare + ["--dev", "/dev", "--proc", "/proc", "true"]}
    for label, binary in builds.items():
        commands[labelled("keyhole run", label)] = [binary, "run", "--", "true"]
    turns = {name: partial(_time, site, command) for name, command in commands.items()}
    interleave(turns, 1)  # the first run makes the state folder
    samples = interleave(turns, rounds * STARTS_PER_ROUND)

    section = Section("start", "Running `true` in a sandbox", ["", "Time", "Spread", "Ratio"])
    section.samples.update(samples)
    for name, times in samples.items():
        ratio = median(times) / median(samples["bubblewrap"])
        section.rows.append([name, duration(median(times)), spread(times), f"{ratio:.2f}×"])
        if name != "bubblewrap":
            section.goals.append(Goal("Start, against bare bubblewrap", name, ratio, 4))
    return section


def _time(site: Site, command: Command) -> float:
    started = time.perf_counter()
    with _launch(site, command) as process:
        _, errors = process.communicate()  # a timeout would make it poll, and blur the time
    if process.returncode != 0:
        raise Failure(f"{command[0]} failed:\n{errors}")
    return (time.perf_counter() - started) * 1e6


def _launch(site: Site, command: Command) -> subprocess.Popen[str]:
    project = site.folder / "project"
    project.mkdir(exist_ok=True)
    pipe = subprocess.PIPE
    return subprocess.Popen(
        command, env=site.environment, cwd=project, stdin=pipe, stdout=pipe, stderr=pipe, text=True
    )


def measure_idle(site: Site, builds: Mapping[str, Path], servers: Sequence[Contestant]) -> Section:
    figures = {each.name: _rest_serving(site, each) for each in servers if each.command}
    for label, binary in builds.items():
        figures[labelled("keyhole run", label)] = _rest_running(site, binary)

    wakings = f"Wake-ups in {RESTING_SECONDS} s"
    section = Section("idle", "An idle instance", ["", "PSS", wakings])
    for name, (memory, switches) in figures.items():
        section.samples[name] = {"pss_kib": memory, "context_switches": switches}
        section.rows.append([name, mebibytes(memory), str(switches)])
        if name.startswith("keyhole"):
            section.goals.append(Goal("Idle memory", name, memory / 1024, 10, " MiB"))
            section.goals.append(Goal(wakings, name, switches, 0, ""))
    return section


def _rest_serving(site: Site, contestant: Contestant) -> tuple[int, int]:
    assert contestant.command
    with serving(site, contestant.command(site, Load()), PROXY_PORT, site.log) as root:
        check_tls(site, contestant)
        with generating(site, contestant, Load()) as generator:
            time.sleep(BUSY_SECONDS)
            generator.finish()
        return _rest(family(root))


def _rest_running(site: Site, binary: Path) -> tuple[int, int]:
    command: Command = [binary, "run", "-c", site.configure("policy.yaml"), "--", "cat"]
    with _launch(site, command) as process:
        assert process.stdin and process.stdout and process.stderr
        print("ready", file=process.stdin, flush=True)
        if not process.stdout.readline():
            raise Failure(f"keyhole run failed:\n{process.stderr.read()}")
        figures = _rest([each for each in family(process.pid) if name_of(each) != "cat"])
        process.communicate(timeout=TIMEOUT_SECONDS)
    return figures


def _rest(processes: list[int]) -> tuple[int, int]:
    time.sleep(SETTLING_SECONDS)
    before = context_switches(processes)
    time.sleep(RESTING_SECONDS)
    return pss_kib(processes), context_switches(processes) - before


def measure_decide(program: Path) -> Section:
    headings = ["Rules", "Among 10", "Among 100,000", "Ratio", "With all of them in use"]
    section = Section("decide", "One decision", headings)
    first_table = run(str(program)).partition("\n\n")[0]
    for shape, *cells in re.findall(r"^(.+?) +(\d+) +(\d+) +(\d+)$", first_table, re.MULTILINE):
        few, many, scattered = section.samples[shape] = [int(cell) for cell in cells]
        shape = shape.replace("*", r"\*")
        section.rows.append(
            [shape, f"{few} ns", f"{many} ns", f"{many/few:.2f}×", f"{scattered} ns"]
        )
        section.goals.append(Goal("100,000 rules against 10", shape, many / few, 2))
    return section
