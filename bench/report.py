"""Results as Markdown tables, which read as well in a terminal as on a page."""

import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

_DECIMALS = {"×": 2, " ms": 2, "": 0}


@dataclass(frozen=True)
class Goal:
    what: str
    who: str
    value: float
    limit: float
    unit: str = "×"


@dataclass
class Section:
    """The outcome of one workload."""

    name: str
    title: str
    headings: list[str]
    rows: list[list[str]] = field(default_factory=list)
    goals: list[Goal] = field(default_factory=list)
    samples: dict[str, object] = field(default_factory=dict)  # every round of each row
    costs_us: dict[str, float] = field(default_factory=dict)  # a race's, for the chart


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    cores = len(os.sched_getaffinity(0))
    return f"{next(models, platform.machine())}, {cores} cores, Linux {platform.release()}"


def duration(microseconds: float) -> str:
    value, unit = (microseconds / 1000, "ms") if microseconds >= 1000 else (microseconds, "µs")
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


def mebibytes(kib: float) -> str:
    return f"{kib / 1024:.1f} MiB"


def spread(values: Sequence[float]) -> str:
    """Half the range, as a share of the median."""
    if len(values) < 2 or median(values) <= 0:
        return "-"
    return f"±{(max(values) - min(values)) / 2 / median(values):.0%}"


def format_section(section: Section) -> str:
    return f"### {section.title} (`{section.name}`)\n\n{_table(section.headings, section.rows)}"


def format_goals(goals: Sequence[Goal]) -> str:
    rows = [
        [
            *(goal.what, goal.who, f"{goal.value:.{_DECIMALS.get(goal.unit, 1)}f}{goal.unit}"),
            *(f"≤ {goal.limit:g}{goal.unit}", "yes" if goal.value <= goal.limit else "no"),
        ]
        for goal in goals
    ]
    return f"### Goals\n\n{_table(['Work', 'Of', 'Measured', 'Goal', 'Met'], rows, labels=2)}"


def _table(headings: list[str], rows: list[list[str]], labels: int = 1) -> str:
    """The first columns are labels. The rest are figures, and aligned to the right."""
    widths = [max(3, *map(len, column)) for column in zip(headings, *rows, strict=True)]
    rule = ["-" * (width - 1) + ("-" if i < labels else ":") for i, width in enumerate(widths)]

    def line(cells: list[str]) -> str:
        padded = ((c.ljust if i < labels else c.rjust)(widths[i]) for i, c in enumerate(cells))
        return f"| {' | '.join(padded)} |"

    return "\n".join(map(line, [headings, rule, *rows]))
