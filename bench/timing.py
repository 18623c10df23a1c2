"""Times a command inside its sandbox, and the whole run around it."""

import re
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from lab.command import Failure, find_program

from .report import Goal, Section, duration, spread

BARE = "no keyhole"
TIMEOUT_SECONDS = 1800
STOPWATCH = 'TIMEFORMAT="took %3R"; time "$@"'


@dataclass(frozen=True)
class Timing:
    run_us: float  # until the host has every file
    command_us: float


def time_command(
    wrapper: Sequence[str | Path], command: Sequence[str | Path], folder: Path, **environment: str
) -> Timing:
    started = time.perf_counter()
    result = subprocess.run(
        [*wrapper, find_program("bash"), "-c", STOPWATCH, "bash", *command],
        env=environment,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=TIMEOUT_SECONDS,
    )
    elapsed = time.perf_counter() - started
    errors = result.stderr.decode(errors="replace")
    took = re.search(r"^took ([\d.]+)$", errors, re.MULTILINE)
    if result.returncode != 0 or not took:
        raise Failure(f"{command[0]} failed:\n{errors}")
    return Timing(elapsed * 1e6, float(took[1]) * 1e6)


def compare_with_bare(
    name: str, title: str, goal: str, samples: Mapping[str, list[Timing]]
) -> Section:
    columns = ["", "Run", "Spread", "Ratio", "Command alone", "Ratio"]
    section = Section(name, title, columns, samples={**samples})
    runs = {row: [each.run_us for each in own] for row, own in samples.items()}
    commands = {row: median(each.command_us for each in own) for row, own in samples.items()}
    for row, own in runs.items():
        ratio = median(own) / median(runs[BARE])
        alone = [duration(commands[row]), f"{commands[row] / commands[BARE]:.2f}×"]
        section.rows.append([row, duration(median(own)), spread(own), f"{ratio:.2f}×", *alone])
        if row != BARE:
            section.goals.append(Goal(f"{goal}, against no keyhole", row, ratio, 1.1))
    return section
