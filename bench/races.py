"""The workloads that put a proxy under load: interleaved rounds, medians and ratios."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from statistics import median
from typing import TypeVar

from .contestants import PEERS, Contestant
from .measure import Meter, Sample
from .report import Goal, Section, duration, mebibytes, spread
from .workloads import Race, Series

Outcome = TypeVar("Outcome")

_HEADINGS = ["Requests/s", "p50", "p99", "PSS", "CPU per request"]


def interleave(turns: Mapping[str, Callable[[], Outcome]], rounds: int) -> dict[str, list[Outcome]]:
    """Every other round runs backwards, so that a drift of the machine favours nobody."""
    outcomes: dict[str, list[Outcome]] = {name: [] for name in turns}
    for number in range(rounds):
        for name in reversed(list(turns)) if number % 2 else turns:
            outcomes[name].append(turns[name]())
    return outcomes


def run_race(meter: Meter, race: Race, contestants: Sequence[Contestant], rounds: int) -> Section:
    turns = {each.name: partial(meter.measure, each, race.load) for each in contestants}
    samples = interleave(turns, rounds)
    costs = _costs(race, samples)
    best = min((median(costs[peer]) for peer in PEERS if peer in costs), default=0)

    added = ["p50 added"] if race.about_latency else []
    section = Section(race.name, race.title, ["", *_HEADINGS, *added, "Spread", "Ratio"])
    section.samples.update(samples)
    for each in contestants:
        cells = [each.name, *_cells(samples[each.name])]
        if each.name in costs:
            cost = section.costs_us[each.name] = median(costs[each.name])
            cells += [*(duration(cost) for _ in added), spread(costs[each.name])]
            if best > 0:
                cells.append(f"{cost / best:.2f}×")
            if best > 0 and each.is_keyhole:
                limit = race.swap_goal if each.swaps else race.plain_goal
                section.goals.append(Goal(race.title, each.name, cost / best, limit))
        section.rows.append(cells + ["-"] * (len(section.headings) - len(cells)))
    _compare_cpu(section, contestants, samples)
    return section


def compare_builds(
    section: Section, labels: Sequence[str], what: str, figures: Mapping[str, Sequence[float]]
) -> None:
    """With several builds of keyhole, adds a column that sets each against the first.

    `figures` has every round of each row. Ratios are taken round by round, so that drift cancels.
    """
    if len(set(labels)) < 2:
        return
    section.headings.append(f"{what} against {labels[0]}")
    for row in section.rows:
        first = row[0]
        for label in labels:
            first = first.replace(f"({label})", f"({labels[0]})")
        if first == row[0]:
            row.append("-")
        else:
            rounds = zip(figures[row[0]], figures[first], strict=True)
            row.append(f"{median(own / other for own, other in rounds):.3f}×")


def _compare_cpu(
    section: Section, contestants: Sequence[Contestant], samples: Mapping[str, Sequence[Sample]]
) -> None:
    cpu = {name: [each.cpu_us for each in rounds] for name, rounds in samples.items()}
    compare_builds(section, [each.build for each in contestants if each.is_keyhole], "CPU", cpu)


def run_series(
    meter: Meter, series: Series, contestants: Sequence[Contestant], rounds: int
) -> Section:
    chosen = [each for each in contestants if each.is_keyhole or each.kind == series.peer]
    turns = {
        f"{each.name}, {label}": partial(meter.measure, each, load)
        for each in chosen
        for label, load in series.loads.items()
    }
    samples = interleave(turns, rounds)

    shared = any(load.workers > 1 for load in series.loads.values())
    headings = ["", *_HEADINGS, "Spread", "Ratio", *(["Connections, at worst"] if shared else [])]
    section = Section(series.name, series.title, headings, samples={**samples})
    first = next(iter(series.loads))
    for each in chosen:
        reference = median(sample.cpu_us for sample in samples[f"{each.name}, {first}"])
        for label in series.loads:
            name = f"{each.name}, {label}"
            costs = [sample.cpu_us for sample in samples[name]]
            ratio = median(costs) / reference
            cells = [name, *_cells(samples[name]), spread(costs), f"{ratio:.2f}×"]
            worst = max(sample.connections_per_worker for sample in samples[name])
            section.rows.append(cells + ([" + ".join(map(str, worst)) or "-"] if shared else []))
            if label != first and each.is_keyhole:
                section.goals.append(
                    Goal(f"{label} against {first}", each.name, ratio, series.goal)
                )
    _compare_cpu(section, contestants, samples)
    return section


def _costs(race: Race, samples: Mapping[str, Sequence[Sample]]) -> dict[str, list[float]]:
    """The figure that the race is about, for each proxy and round."""
    proxies = {name: rounds for name, rounds in samples.items() if name != "direct"}
    if not race.about_latency:
        return {name: [each.cpu_us for each in rounds] for name, rounds in proxies.items()}
    if "direct" not in samples:
        return {}
    direct = median(each.p50_us for each in samples["direct"])
    return {name: [each.p50_us - direct for each in rounds] for name, rounds in proxies.items()}


def _cells(samples: Sequence[Sample]) -> list[str]:
    memory, cpu = median(s.pss_kib for s in samples), median(s.cpu_us for s in samples)
    return [
        f"{median(s.requests_per_second for s in samples):,.0f}",
        duration(median(s.p50_us for s in samples)),
        duration(median(s.p99_us for s in samples)),
        *([mebibytes(memory), duration(cpu)] if memory else ["-", "-"]),
    ]
