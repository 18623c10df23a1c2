"""What a sandbox adds to an install from a local mirror, and what each runner costs."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from statistics import median

from lab.runners import runner_flags

from .contestants import Command, labelled
from .mirror import FILES_PER_PACKAGE, running_mirror
from .races import interleave
from .report import Section, duration, spread
from .site import Site
from .start import time_to_end
from .timing import BARE, Timing, compare_with_bare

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
        installs = interleave(turns, rounds)
    install_times = {name: [each.run_us for each in own] for name, own in installs.items()}

    title = f"Running `true`, and `npm install` of {_describe(PACKAGES_FOR_INSTALL)}"
    section = Section("isolation", title, ["", "Start", "Spread", "Install", "Spread", "Ratio"])
    for name, own in start_times.items():
        install = install_times[name]
        section.samples[name] = {"start_us": own, "install_us": install}
        cells = [duration(median(own)), spread(own), duration(median(install)), spread(install)]
        ratio = median(install) / median(install_times[BARE])
        section.rows.append([name, *cells, f"{ratio:.2f}×"])
    return section


def measure_npm(site: Site, builds: Mapping[str, Path], rounds: int) -> Section:
    with running_mirror(site, PACKAGES_FOR_CI) as mirror:
        turns: dict[str, Callable[[], Timing]] = {BARE: partial(mirror.install, "ci")}
        for label, binary in builds.items():
            wrapper: Command = [binary, "run", "-c", mirror.policy, "--"]
            turns[labelled("keyhole run", label)] = partial(mirror.install, "ci", wrapper)
        times = interleave(turns, rounds)

    title = f"`npm ci` of {_describe(PACKAGES_FOR_CI)}"
    return compare_with_bare("npm", title, "Time for `npm ci`", times)


def _describe(packages: int) -> str:
    return f"{packages} packages with {packages * FILES_PER_PACKAGE:,} files"
