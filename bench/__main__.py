"""Measures keyhole beside other proxies: wrk -> TLS -> proxy -> verified TLS -> nginx.

Each proxy has one worker and logs every request. All but keyhole-plain, which goes to a host with
no secret, swap a placeholder for the key that the origin demands. Contestants take turns within
each round, and a figure is the median of the rounds. One failed request fails the run. Compare
only figures from the same run.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

from .contestants import CONTESTANTS, Contestant, nginx
from .measure import Sample, check_origin_wants_key, measure
from .report import Result, describe_machine, format_table, summarise
from .rig.binary import find_or_build
from .rig.command import run_main
from .rig.namespace import seal
from .server import serving
from .site import ORIGIN_PORT, TLS_CIPHER, TLS_GROUP, Site
from .workloads import WORKLOADS, Workload


def up_to(limit: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not 1 <= int(text) <= limit:
            raise argparse.ArgumentTypeError(f"must be from 1 to {limit}")
        return int(text)

    return number


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    for flag, names in (
        ("--workload", [workload.name for workload in WORKLOADS]),
        ("--contestant", [contestant.name for contestant in CONTESTANTS]),
    ):
        parser.add_argument(flag, action="append", choices=names, help="repeatable (default: all)")
    parser.add_argument("--seconds", type=up_to(60), default=5, help="of each turn (default: 5)")
    parser.add_argument("--rounds", type=up_to(15), default=3, help="(default: 3)")
    parser.add_argument("--json", action="store_true", help="print JSON, with every sample")
    return parser.parse_args()


def compete(
    site: Site, workload: Workload, contestants: Sequence[Contestant], seconds: int, rounds: int
) -> list[Result]:
    """Interleaves the turns, so that a slow spell of the machine does not fall on one alone."""
    samples: dict[Contestant, list[Sample]] = {contestant: [] for contestant in contestants}
    for number in range(1, rounds + 1):
        print(f"{workload.name}: round {number} of {rounds}", file=sys.stderr)
        for contestant in contestants:
            samples[contestant].append(measure(site, contestant, workload, seconds))
    return summarise(workload, samples)


def main() -> None:
    options = parse_options()
    workloads = [w for w in WORKLOADS if not options.workload or w.name in options.workload]
    contestants = [c for c in CONTESTANTS if not options.contestant or c.name in options.contestant]
    keyhole = find_or_build()
    seal()

    with tempfile.TemporaryDirectory(prefix="keyhole-bench-") as folder:
        site = Site(Path(folder), keyhole, {workload.reply_size for workload in workloads})
        with serving(site, nginx(site, "origin.conf"), ORIGIN_PORT, site.folder / "origin.log"):
            check_origin_wants_key(site)
            results = {
                workload: compete(site, workload, contestants, options.seconds, options.rounds)
                for workload in workloads
            }

    method = {
        "machine": describe_machine(),
        "tls": f"TLS 1.3, {TLS_GROUP}, {TLS_CIPHER}",
        "seconds": options.seconds,
        "rounds": options.rounds,
    }
    if options.json:
        rows = [asdict(result) for group in results.values() for result in group]
        print(json.dumps({**method, "results": rows}, indent=2))
        return
    print("{machine}\n{tls}; median of {rounds} × {seconds} s".format(**method))
    for workload, group in results.items():
        print(f"\n{format_table(workload, group)}")


if __name__ == "__main__":
    run_main("bench", main)
