"""Sets the stage, runs the chosen workloads and writes out the results."""

import argparse
import json
import resource
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from lab.binary import build, find_or_install
from lab.command import run_main
from lab.namespace import seal

from . import chart, footprint, held
from .bursts import measure_bursts
from .clone import measure_clone
from .contestants import line_up
from .folder import measure_folder
from .log import measure_log
from .measure import Meter
from .model import measure_model
from .options import parse_options
from .origin import running_origin
from .pause import measure_pause
from .pgbench import measure_pgbench
from .races import run_race, run_series
from .report import Section, describe_machine, format_goals, format_section
from .sandboxes import measure_isolation, measure_npm
from .site import TLS_CIPHER, TLS_GROUP, Site
from .start import measure_start
from .tenants import measure_tenants
from .workloads import KIB, RACES, SERIES

JSON_VERSION = 1


def run_workloads(options: argparse.Namespace, folder: Path) -> Iterator[Section]:
    builds = dict(options.keyhole) or {"": find_or_install(folder / "installed")}
    decider = build("bench/bench-decide") if "decide" in options.workload else None
    contestants = [each for each in line_up(builds) if each.kind in options.contestant]
    races = [each for each in RACES if each.name in options.workload]
    series = [each for each in SERIES if each.name in options.workload]
    loads = [race.load for race in races] + [load for s in series for load in s.loads.values()]

    seal()
    _, descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))
    site = Site(folder, {KIB, *(load.reply_size for load in loads)})
    with running_origin(site, loads) as origin:
        meter = Meter(site, origin, options.seconds, options.perf)
        meter.check_swap_is_needed(loads)
        for race in races:
            yield run_race(meter, race, contestants, options.rounds)
        for each in series:
            yield run_series(meter, each, contestants, options.rounds)
        if "held" in options.workload:
            yield held.measure_held(site, contestants)
        if "idle" in options.workload:
            yield footprint.measure_idle(site, builds, contestants)
        if "pause" in options.workload:
            yield measure_pause(site, builds, 2 * options.seconds, options.rounds)
        if "start" in options.workload:
            yield measure_start(site, builds, options.rounds)
    if "model" in options.workload:
        yield measure_model(site, contestants, options.seconds, options.rounds)
    if "bursts" in options.workload:
        yield measure_bursts(site, contestants, options.rounds)
    if "folder" in options.workload:
        yield measure_folder(site, builds, options.rounds)
    if "isolation" in options.workload:
        yield measure_isolation(site, builds, options.rounds)
    if "npm" in options.workload:
        yield measure_npm(site, builds, options.rounds)
    if "clone" in options.workload:
        yield measure_clone(site, builds, options.seconds, options.rounds)
    if "tenants" in options.workload:
        yield measure_tenants(site, builds)
    if "pgbench" in options.workload:
        yield measure_pgbench(site, builds, options.seconds, options.rounds)
    if "log" in options.workload:
        yield measure_log(site, builds, options.seconds, options.rounds)
    if decider:
        yield footprint.measure_decide(decider)


def main() -> None:
    options = parse_options()
    sections = []
    with tempfile.TemporaryDirectory(prefix="keyhole-bench-") as folder:
        for section in run_workloads(options, Path(folder)):
            print(format_section(section), end="\n\n", flush=True)
            sections.append(section)
    if goals := [goal for section in sections for goal in section.goals]:
        print(format_goals(goals), end="\n\n")

    method = {
        "machine": describe_machine(),
        "tls": f"TLS 1.3, {TLS_GROUP}, {TLS_CIPHER}",
        "seconds": options.seconds,
        "rounds": options.rounds,
    }
    print("{machine}. {tls}. Medians of {rounds} × {seconds:g} s.".format(**method))
    if options.json:
        results = {"version": JSON_VERSION, **method, "workloads": [asdict(s) for s in sections]}
        options.json.write_text(json.dumps(results, indent=2) + "\n")
    if options.chart:
        options.chart.write_text(chart.draw(sections), encoding="utf-8")


if __name__ == "__main__":
    run_main("bench", main)
