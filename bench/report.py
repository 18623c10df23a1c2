"""From the samples of all rounds to medians and ratios, and from those to a table."""

import os
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from .contestants import DIRECT, HAPROXY, Contestant
from .measure import Sample
from .workloads import Workload


@dataclass(frozen=True)
class Result:
    """Medians over the rounds. A figure is None where it does not apply."""

    workload: str
    contestant: str
    requests_per_second: float
    cpu_us: float | None
    p50_us: float
    p99_us: float
    added_p50_us: float | None
    pss_mib: float | None
    ratio_to_haproxy: float | None
    samples: Sequence[Sample]


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    cores = len(os.sched_getaffinity(0))
    return f"{next(models, platform.machine())}, {cores} cores, Linux {platform.release()}"


def summarise(workload: Workload, samples: Mapping[Contestant, Sequence[Sample]]) -> list[Result]:
    direct_p50 = None
    if workload.about_latency and DIRECT in samples:
        direct_p50 = median(sample.p50_us for sample in samples[DIRECT])
    results = {each: _medians(workload, each, samples[each], direct_p50) for each in samples}

    def cost(result: Result) -> float | None:
        return result.added_p50_us if workload.about_latency else result.cpu_us

    reference = cost(results[HAPROXY]) if HAPROXY in results else None
    for contestant, result in results.items():
        own = cost(result)
        if own is not None and reference is not None and reference > 0:
            results[contestant] = replace(result, ratio_to_haproxy=own / reference)
    return list(results.values())


def _medians(
    workload: Workload, contestant: Contestant, samples: Sequence[Sample], direct_p50: float | None
) -> Result:
    is_proxy = contestant is not DIRECT
    p50 = median(sample.p50_us for sample in samples)
    return Result(
        workload=workload.name,
        contestant=contestant.name,
        requests_per_second=median(sample.requests_per_second for sample in samples),
        cpu_us=median(sample.cpu_us for sample in samples) if is_proxy else None,
        p50_us=p50,
        p99_us=median(sample.p99_us for sample in samples),
        added_p50_us=p50 - direct_p50 if is_proxy and direct_p50 is not None else None,
        pss_mib=median(sample.pss_kib for sample in samples) / 1024 if is_proxy else None,
        ratio_to_haproxy=None,
        samples=samples,
    )


def format_table(workload: Workload, results: Sequence[Result]) -> str:
    # Heading, field of Result, decimals. The ratio stands beside the figure that it compares.
    columns = [
        ("requests/s", "requests_per_second", 0),
        ("p50 µs", "p50_us", 0),
        ("p99 µs", "p99_us", 0),
        ("PSS MiB", "pss_mib", 1),
        ("CPU µs/req", "cpu_us", 1),
        *([("added p50 µs", "added_p50_us", 0)] if workload.about_latency else []),
        ("× HAProxy", "ratio_to_haproxy", 2),
    ]
    rows = [["", *(heading for heading, _, _ in columns)]]
    for result in results:
        figures = (_figure(getattr(result, field), decimals) for _, field, decimals in columns)
        rows.append([result.contestant, *figures])
    lines = (f"{name:<14}" + "".join(f"{cell:>13}" for cell in cells) for name, *cells in rows)
    return "\n".join([f"{workload.name}: {workload.title}", *lines])


def _figure(value: float | None, decimals: int) -> str:
    return "-" if value is None else f"{value:,.{decimals}f}"
