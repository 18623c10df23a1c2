"""How fast `keyhole log` reads a large log, beside jq and beside a count of its lines."""

import json
import resource
import subprocess
from collections.abc import Mapping
from datetime import datetime, timedelta, timezone
from functools import partial
from pathlib import Path
from statistics import median

from lab.command import Failure, find_program

from .contestants import Command, labelled
from .races import interleave
from .report import Goal, Section, duration, spread
from .site import Site

RECORDS_PER_SECOND = 100_000  # of --seconds, about what jq selects from in that time
DENIED_EVERY = 100
RECENT = 10
START = datetime(2026, 1, 2, tzinfo=timezone.utc)


def measure_log(site: Site, builds: Mapping[str, Path], seconds: float, rounds: int) -> Section:
    count = max(1, round(seconds * RECORDS_PER_SECOND / DENIED_EVERY)) * DENIED_EVERY
    log = site.folder / "large.jsonl"
    with log.open("w") as file:
        file.writelines(map(_record, range(count)))

    jq, since = find_program("jq"), _time_of(count - RECENT)
    # The flags of keyhole, the filter of jq that does the same, and the records that they show.
    tasks = {
        "--since": (["--json", "--since", since], f'select(.time >= "{since}")', RECENT),
        "--denied": (["--json", "--denied"], 'select(.decision == "deny")', count // DENIED_EVERY),
        "--json": (["--json"], ".", count),
    }
    turns = {"wc -l": partial(_cpu, site, ["wc", "-l", log], 1)}
    for task, (flags, program, shown) in tasks.items():
        turns[f"jq, as {task}"] = partial(_cpu, site, [jq, "-c", program, log], shown)
        for label, binary in builds.items():
            name = labelled(f"keyhole log {task}", label)
            turns[name] = partial(_cpu, site, [binary, "log", *flags, log], shown)
    for label, binary in builds.items():
        turns[labelled("keyhole log", label)] = partial(_cpu, site, [binary, "log", log], count + 1)
    samples = interleave(turns, rounds)

    title = f"A log of {count:,} records and {log.stat().st_size / 2**20:.0f} MiB"
    log.unlink()
    section = Section("log", title, ["", "CPU", "For a record", "Spread"])
    section.samples.update(samples)
    for name, times in samples.items():
        cpu = median(times)
        section.rows.append([name, duration(cpu), duration(cpu / count), spread(times)])
    for task in tasks:
        for name in (labelled(f"keyhole log {task}", label) for label in builds):
            ratio = median(samples[name]) / median(samples[f"jq, as {task}"])
            section.goals.append(Goal("Reading the log, against jq", name, ratio, 0.2))
    return section


def _time_of(number: int) -> str:
    return f"{START + timedelta(seconds=number):%Y-%m-%dT%H:%M:%S}.000Z"


def _record(number: int) -> str:
    denied = number % DENIED_EVERY == 0
    host = f"api{number % 7}.example.com"
    record: dict[str, object] = {
        "time": _time_of(number),
        "id": f"{number:016x}",
        "sandbox": "app-1a2b3c",
        "decision": "deny" if denied else "allow",
        "reason": "not-allowed" if denied else None,
        "rule": None if denied else host,
        "method": "POST",
        "scheme": "https",
        "host": host,
        "port": 443,
        "path": f"/v1/items/{number}",
        "address": "203.0.113.7",
        "status": 403 if denied else 200,
        "secrets": [] if denied else ["KEY"],
        "bytes_up": number % 5000,
        "bytes_down": number % 70000,
        "duration_ms": 31.4,
        "version": 1,
        "policy": "policy",
        "scrubbed": [],
        "scrub_hits": 0,
    }
    return json.dumps(record, separators=(",", ":")) + "\n"


def _cpu(site: Site, command: Command, lines: int) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = subprocess.run(command, env=site.environment, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if result.returncode != 0 or result.stderr:
        raise Failure(f"{command[0]} failed:\n{result.stderr.decode(errors='replace')}")
    if (printed := result.stdout.count(b"\n")) != lines:
        raise Failure(f"{command[0]} printed {printed} lines, not {lines}")
    return (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) * 1e6
