"""The workloads with no load: starting, resting, holding connections and deciding."""

import http.client
import re
import ssl
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from statistics import median

from .checks import check_tls
from .contestants import Command, Contestant, labelled
from .processes import accepted_sockets, context_switches, family, name_of, pss_kib
from .races import interleave
from .report import Goal, Section, duration, mebibytes, spread
from .rig.command import Failure, find_program, run
from .server import PATIENCE_SECONDS, serving
from .site import PROXY_PORT, Site
from .workloads import KIB, Load

STARTS_PER_ROUND = 7
SETTLING_SECONDS = 1
RESTING_SECONDS = 3
IDLE_CONNECTIONS = 500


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
        return _rest(family(root))


def _rest_running(site: Site, binary: Path) -> tuple[int, int]:
    command: Command = [binary, "run", "-c", site.configure("policy.yaml"), "--", "cat"]
    with _launch(site, command) as process:
        assert process.stdin and process.stdout and process.stderr
        print("ready", file=process.stdin, flush=True)
        if not process.stdout.readline():
            raise Failure(f"keyhole run failed:\n{process.stderr.read()}")
        figures = _rest([each for each in family(process.pid) if name_of(each) != "cat"])
        process.communicate(timeout=PATIENCE_SECONDS)
    return figures


def _rest(processes: list[int]) -> tuple[int, int]:
    time.sleep(SETTLING_SECONDS)
    before = context_switches(processes)
    time.sleep(RESTING_SECONDS)
    return pss_kib(processes), context_switches(processes) - before


def measure_held(site: Site, contestants: Sequence[Contestant]) -> Section:
    section = Section("held", "An idle TLS connection", ["", "PSS for each"])
    for each in contestants:
        if each.command:
            section.samples[each.name] = kib = _hold(site, each)
            section.rows.append([each.name, f"{kib:.1f} KiB"])
            if each.is_keyhole:
                section.goals.append(Goal(section.title, each.name, kib, 24, " KiB"))
    return section


def _hold(site: Site, contestant: Contestant) -> float:
    """The growth for each connection that has made one request and stays open."""
    assert contestant.command
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # as wrk and h2load
    credential = f"Bearer {contestant.credential(site)}"
    command = contestant.command(site, Load(connections=IDLE_CONNECTIONS))
    with serving(site, command, PROXY_PORT, site.log) as root, ExitStack() as held:

        def add(count: int) -> int:
            for _ in range(count):
                connection = http.client.HTTPSConnection(
                    contestant.host, PROXY_PORT, timeout=PATIENCE_SECONDS, context=context
                )
                held.enter_context(closing(connection))
                headers = {"Host": contestant.host, "Authorization": credential}
                connection.request("GET", f"/{KIB}", headers=headers)
                if len(connection.getresponse().read()) != KIB:
                    raise Failure(f"{contestant.name} did not answer a request in full")
            time.sleep(SETTLING_SECONDS / 2)
            return pss_kib(family(root))

        before = add(1)
        growth = add(IDLE_CONNECTIONS) - before
        if len(accepted_sockets(PROXY_PORT)) <= IDLE_CONNECTIONS:
            raise Failure(f"{contestant.name} closed idle connections")
    return growth / IDLE_CONNECTIONS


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
