"""Many requests at once: how many connections reach the origin, and how long the burst takes."""

import re
import subprocess
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from statistics import median

from lab.command import Failure, find_program

from .checks import check_log
from .contestants import Contestant
from .origin import Origin, running_origin
from .processes import cpu_microseconds, family
from .report import Goal, Section, duration
from .server import TIMEOUT_SECONDS, serving
from .site import ADDRESS, PLAIN_HOST, PROXY_PORT, SECRET_HOST, Site
from .workloads import KIB, Load

STREAMS = 100  # on each of the client's connections
# In this order, on one instance: the requests, and the goal for connections so far in HTTP/2.
BURSTS = {"100, cold": (100, 2), "100, warm": (100, 2), "1,000, warm": (1000, 8)}
LOAD = Load(connections=1000)


@dataclass(frozen=True)
class Burst:
    connections: int
    wall_us: float
    cpu_us: float


def measure_bursts(site: Site, contestants: Sequence[Contestant], rounds: int) -> Section:
    section = Section("bursts", "Requests at once", ["Burst", "Connections so far", "Time", "CPU"])
    for protocol in ("HTTP/2", "HTTP/1.1"):
        turns: dict[str, list[dict[str, Burst]]] = {}
        with running_origin(site, [LOAD], http2=protocol == "HTTP/2") as origin:
            for each in [each for each in contestants if each.is_keyhole] * rounds:
                turns.setdefault(each.name, []).append(_take_turn(site, origin, each))
        for burst, (_, goal) in BURSTS.items():
            for name, results in turns.items():
                samples = [each[burst] for each in results]
                what = f"{burst}, {protocol} origin"
                connections = median(each.connections for each in samples)
                wall = duration(median(each.wall_us for each in samples))
                cpu = duration(median(each.cpu_us for each in samples))
                section.samples[f"{what}: {name}"] = [asdict(each) for each in samples]
                section.rows.append([f"{what}: {name}", f"{connections:g}", wall, cpu])
                if protocol == "HTTP/2":
                    section.goals.append(Goal(f"Connections: {what}", name, connections, goal, ""))
    return section


def _take_turn(site: Site, origin: Origin, contestant: Contestant) -> dict[str, Burst]:
    assert contestant.command
    results = {}
    with serving(site, contestant.command(site, LOAD), PROXY_PORT, site.log) as root:
        # A request for the other host waits out the start, and leaves this one cold.
        other = PLAIN_HOST if contestant.swaps else SECRET_HOST
        _send(site, replace(contestant, host=other, swaps=not contestant.swaps), 1)
        processes, connections = family(root), origin.connections()
        for name, (requests, _) in BURSTS.items():
            cpu = cpu_microseconds(processes)
            wall = _send(site, contestant, requests)
            cpu = cpu_microseconds(processes) - cpu
            results[name] = Burst(origin.connections() - connections, wall, cpu)
    check_log(site, contestant, sum(requests for requests, _ in BURSTS.values()), 0)
    return results


def _send(site: Site, contestant: Contestant, requests: int) -> float:
    """Gives the microseconds that it took."""
    clients = max(1, requests // STREAMS)
    command = [
        *(find_program("h2load"), f"-n{requests}", f"-c{clients}", f"-m{STREAMS}"),
        *("--header", f"authorization: Bearer {contestant.credential(site)}"),
        *(f"--connect-to={ADDRESS}:{PROXY_PORT}", f"https://{contestant.host}/{KIB}"),
    ]
    output = subprocess.run(
        command, env=site.environment, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    ).stdout
    took = re.search(r"finished in ([\d.]+)(s|ms|us)", output)
    if not took or f" {requests} 2xx" not in output or f"({requests * KIB}) data" not in output:
        raise Failure(f"{contestant.name} did not answer every request in full:\n{output}")
    return float(took[1]) * {"s": 1e6, "ms": 1e3, "us": 1}[took[2]]
