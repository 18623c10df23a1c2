"""The command line."""

import argparse
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from .contestants import KINDS
from .workloads import RACES, SERIES

RACE_NAMES = [race.name for race in RACES]
WORKLOADS = [*RACE_NAMES, *(series.name for series in SERIES), "start", "idle", "held", "decide"]
WORKLOADS += ["model", "folder", "isolation", "npm", "clone", "tenants", "pgbench", "log"]
WORKLOADS += ["bursts", "pause"]

_DESCRIPTION = """Measures keyhole beside other proxies, and prints Markdown. The whole run takes
over ten minutes. mitmproxy takes part if mitmdump is on the PATH. One failed request fails the
run. Compare only figures from the same run. docs/performance.md has the method."""


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=_DESCRIPTION)
    add = parser.add_argument
    for flag, names in (("--workload", WORKLOADS), ("--contestant", KINDS)):
        about = f"{', '.join(names)}; repeatable (default: all)"
        add(flag, action="append", choices=names, metavar="NAME", help=about)
    about = "measure this in place of a fresh installation; repeat it to compare builds"
    add("--keyhole", action="append", default=[], type=_build, metavar="[LABEL=]BINARY", help=about)
    add("--seconds", type=_within(float, 0.05, 60), default=1, help="of each turn (default: 1)")
    add("--rounds", type=_within(int, 1, 25), default=3, help="(default: 3)")
    add("--json", type=_output, metavar="FILE", help="write the results, with every sample")
    add("--chart", type=_output, metavar="FILE", help="draw the races as an SVG")
    add("--perf", type=_output, metavar="FILE", help="record a profile of keyhole under load")

    options = parser.parse_args()
    if "mitmproxy" in (options.contestant or ()) and not shutil.which("mitmdump"):
        parser.error("mitmproxy needs mitmdump on the PATH")
    options.workload = set(options.workload or WORKLOADS)
    options.contestant = set(options.contestant or KINDS)
    labels = {label for label, _ in options.keyhole if label}
    if len(options.keyhole) > max(1, len(labels)):
        parser.error("give each --keyhole a label of its own, as in old=PATH")
    if options.chart and options.workload.isdisjoint(RACE_NAMES):
        parser.error(f"--chart needs one of these workloads: {', '.join(RACE_NAMES)}")
    if options.perf:
        keyholes = sum(kind.startswith("keyhole") for kind in options.contestant)
        one_race = len(options.workload) == 1 and options.workload <= set(RACE_NAMES)
        if not one_race or keyholes != 1 or len(options.keyhole) > 1:
            parser.error(
                f"--perf needs one --workload of {', '.join(RACE_NAMES)}, one build, "
                "and --contestant keyhole-plain or keyhole-swap"
            )
        options.rounds = 1
    return options


def _within(kind: Callable[[str], float], low: float, high: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= kind(text) <= high:
            raise argparse.ArgumentTypeError(f"must be from {low} to {high}")
        return kind(text)

    return number


def _build(text: str) -> tuple[str, Path]:
    match = re.fullmatch(r"([\w.-]+)=(.*)", text)
    label, path = match.groups() if match else ("", text)
    if not (os.path.isfile(path) and os.access(path, os.X_OK)):
        raise argparse.ArgumentTypeError(f"{path!r} is not an executable file")
    return label, Path(path).resolve()


def _output(text: str) -> Path:
    """Checked now, so that a slip does not cost a whole run."""
    path = Path(text).resolve()
    if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise argparse.ArgumentTypeError(f"cannot write {text!r}")
    return path
