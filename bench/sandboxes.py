"""What a sandbox adds to an install from a local mirror, and what each runner costs."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from statistics import median

from lab.runners import runner_flags

from .contestants import Command, labelled
from .mirror import FILES_PER_PACKAGE, running_mirror
from .races import interleave
from .report import Goal, Section, duration, spread
from .site import Site
from .start import time_to_end

BARE = "no keyhole"
RUNNERS = {"namespace": "namespace", "gvisor": "gvisor", "vm": "vm, emulated"}
STARTS_PER_ROUND = 3
PACKAGES_FOR_INSTALL = 50
PACKAGES_FOR_CI = 500


def measure_isolation(site: Site, builds: Mapping[str, Path], rounds: int) -> Section:
    with running_mirror(site, PACKAGES_FOR_INSTALL) as mirror:
        wrappers: dict[str, Command] = {BARE: []}
        for label, binary in builds.items():
            for runner, name in RUNNERS.items():
                flags = runner_flags(runner)
                wrappers[labelled(name, label)] = [binary, "run", "-c", mirror.policy, *flags, "--"]
        starts = {
            name: partial(time_to_end, site, [*each, "true"]) for name, each in wrappers.items()
        }
        interleave(starts, 1)  # the first run makes the state folder
        start_times = interleave(starts, rounds * STARTS_PER_ROUND)
        turns = {name: partial(mirror.install, "install", each) for name, each in wrappers.items()}
        install_times = interleave(turns, rounds)

    title = f"Running `true`, and `npm install` of {_describe(PACKAGES_FOR_INSTALL)}"
    section = Section("isolation", title, ["", "Start", "Spread", "Install", "Spread", "Ratio"])
    for name, own in start_times.items():
        section.samples[name] = {"start_us": own, "install_us": install_times[name]}
        cells = [duration(median(own)), spread(own), *_cells(install_times, name)]
        section.rows.append([name, *cells])
    return section


def measure_npm(site: Site, builds: Mapping[str, Path], rounds: int) -> Section:
    with running_mirror(site, PACKAGES_FOR_CI) as mirror:
        turns: dict[str, Callable[[], float]] = {BARE: partial(mirror.install, "ci")}
        for label, binary in builds.items():
            wrapper: Command = [binary, "run", "-c", mirror.policy, "--"]
            turns[labelled("keyhole run", label)] = partial(mirror.install, "ci", wrapper)
        times = interleave(turns, rounds)

    title = f"`npm ci` of {_describe(PACKAGES_FOR_CI)}"
    section = Section("npm", title, ["", "Time", "Spread", "Ratio"], samples={**times})
    section.rows += [[name, *_cells(times, name)] for name in times]
    for name in (labelled("keyhole run", label) for label in builds):
        ratio = median(times[name]) / median(times[BARE])
        section.goals.append(Goal("Time for `npm ci`, against no keyhole", name, ratio, 1.1))
    return section


def _describe(packages: int) -> str:
    return f"{packages} packages with {packages * FILES_PER_PACKAGE:,} files"


def _cells(times: Mapping[str, list[float]], name: str) -> list[str]:
    own = median(times[name])
    return [duration(own), spread(times[name]), f"{own / median(times[BARE]):.2f}×"]
