"""The workloads with no load: resting and deciding."""

import re
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from lab.command import Failure, run

from .checks import check_tls
from .contestants import Command, Contestant, labelled
from .generators import generating
from .processes import context_switches, family, name_of, pss_kib
from .report import Goal, Section, mebibytes
from .server import TIMEOUT_SECONDS, serving
from .site import PROXY_PORT, Site
from .workloads import Load

BUSY_SECONDS = 0.5
SETTLING_SECONDS = 1
RESTING_SECONDS = 3


def launch(site: Site, command: Command) -> subprocess.Popen[str]:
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
    with launch(site, command) as process:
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
    headings = ["Rules", "Among 100", "Among 100,000", "Ratio", "With all of them in use"]
    section = Section("decide", "One decision", headings)
    first_table = run(str(program)).partition("\n\n")[0]
    for shape, *cells in re.findall(r"^(.+?) +(\d+) +(\d+) +(\d+)$", first_table, re.MULTILINE):
        few, many, scattered = section.samples[shape] = [int(cell) for cell in cells]
        shape = shape.replace("*", r"\*")
        section.rows.append(
            [shape, f"{few} ns", f"{many} ns", f"{many/few:.2f}×", f"{scattered} ns"]
        )
        section.goals.append(Goal("100,000 rules against 100", shape, many / few, 2))
    return section
