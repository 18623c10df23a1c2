"""bench/run measures what it says, and refuses a run that cheats. No figure is judged here."""

import json
import os
import shlex
import subprocess
import sys
from operator import truediv
from pathlib import Path
from statistics import median
from xml.etree import ElementTree

import pytest

pytestmark = pytest.mark.release

BENCH = Path(__file__).resolve().parents[3] / "bench/run"


def bench(binary, *arguments):
    command = [BENCH, "--seconds", "0.05", "--rounds", "1", *arguments]
    environment = {**os.environ, "KEYHOLE": str(binary)}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def test_a_race_gives_a_table_a_ratio_to_the_better_peer_and_a_chart(keyhole_binary, folder):
    names = ["haproxy", "nginx", "keyhole-swap"]
    outputs = ["--json", folder / "results.json", "--chart", folder / "chart.svg"]

    result = bench(keyhole_binary, "--workload=h2", *(f"--contestant={n}" for n in names), *outputs)

    assert result.returncode == 0, result.stderr
    (race,) = json.loads((folder / "results.json").read_text())["workloads"]
    cpu = {name: sample["cpu_us"] for name, (sample,) in race["samples"].items()}
    (goal,) = race["goals"]
    assert goal["value"] == cpu["keyhole-swap"] / min(cpu["haproxy"], cpu["nginx"])
    assert f"{goal['value']:.2f}×" in result.stdout
    assert set(names) <= set(ElementTree.parse(folder / "chart.svg").getroot().itertext())


def test_a_model_call_gives_a_ratio_to_haproxy_and_a_delay(keyhole_binary, folder):
    names = ["--contestant=haproxy", "--contestant=keyhole-swap"]

    result = bench(keyhole_binary, "--workload=model", *names, "--json", folder / "results.json")

    assert result.returncode == 0, result.stderr
    (model,) = json.loads((folder / "results.json").read_text())["workloads"]
    calls = {name: call for name, ((call,),) in model["samples"].items()}
    cpu = {name: call["request_cpu_us"] + call["reply_cpu_us"] for name, call in calls.items()}
    ratio, delay = (goal["value"] for goal in model["goals"])
    assert ratio == cpu["keyhole-swap"] / cpu["haproxy"]
    assert delay * 1000 >= sorted(calls["keyhole-swap"]["delays_us"])[-5]


def test_two_builds_are_compared_and_an_orphans_work_counts(keyhole_binary, folder):
    spin = "import time\nwhile time.process_time() < 0.1: pass"
    wrapper = folder / "keyhole"
    wrapper.write_text(
        f"#!/bin/sh\n({sys.executable} -IS -c '{spin}' >/dev/null 2>&1 &)\n"
        f'exec {shlex.quote(str(keyhole_binary))} "$@"\n'
    )
    wrapper.chmod(0o755)
    builds = [f"--keyhole=old={keyhole_binary}", f"--keyhole=new={wrapper}"]

    result = bench(keyhole_binary, "--workload=start", *builds, "--json", folder / "results.json")

    assert result.returncode == 0, result.stderr
    (start,) = json.loads((folder / "results.json").read_text())["workloads"]
    column = start["headings"].index("CPU against old")
    cells = {row[0]: row[column] for row in start["rows"]}
    for kind in ("keyhole run", "keyhole run with a key", "keyhole serve"):
        old, new = (
            [each["cpu_us"] for each in start["samples"][f"{kind} ({label})"]]
            for label in ("old", "new")
        )
        assert min(new) >= 100_000
        assert cells[f"{kind} (new)"] == f"{median(map(truediv, new, old)):.3f}×"


def test_a_clone_counts_only_if_all_of_it_reaches_the_folder(keyhole_binary, folder):
    wrapper = folder / "keyhole"
    wrapper.write_text(f'#!/bin/sh\n{shlex.quote(str(keyhole_binary))} "$@"\nrm -r app/part0\n')
    wrapper.chmod(0o755)

    whole, partial = (bench(each, "--workload=clone") for each in (keyhole_binary, wrapper))

    assert whole.returncode == 0 and "Time to clone" in whole.stdout, whole.stderr
    assert partial.returncode == 1 and "not all of the clone" in partial.stderr


def test_a_burst_counts_the_origins_connections_and_a_pause_has_its_controls(
    keyhole_binary, folder
):
    chosen = ["--workload=bursts", "--workload=pause", "--contestant=keyhole-swap"]

    result = bench(keyhole_binary, *chosen, "--json", folder / "results.json")

    assert result.returncode == 0, result.stderr
    pause, bursts = json.loads((folder / "results.json").read_text())["workloads"]
    assert [len(each["paused_us"]) for each in pause["samples"].values()] == [4, 4, 4]
    (cold,) = bursts["samples"]["100, cold, HTTP/2 origin: keyhole-swap"]
    assert 1 <= cold["connections"] <= 100


@pytest.mark.parametrize(
    "sabotage, complaint",
    [
        ("echo some-other-key-0123456789 > ~/key", "expected 'HTTP/1.1 200 '"),
        ('for a; do shift; set -- "$@" "${a%.log}"; done', "logged 0 requests"),
    ],
    ids=["wrong key", "lost audit records"],
)
def test_a_keyhole_that_skips_work_fails_the_run(keyhole_binary, folder, sabotage, complaint):
    wrapper = folder / "keyhole"
    binary = shlex.quote(str(keyhole_binary))
    wrapper.write_text(f'#!/bin/sh\n{sabotage}\nexec {binary} "$@"\n')
    wrapper.chmod(0o755)

    result = bench(wrapper, "--workload=latency", "--contestant=keyhole-swap")

    assert (result.returncode, result.stdout) == (1, "")
    assert complaint in result.stderr


def test_reading_the_log_is_compared_with_jq(keyhole_binary, folder):
    flags = ["--workload=log", "--json", folder / "results.json"]

    result = bench(keyhole_binary, *flags)

    assert result.returncode == 0, result.stderr
    (log,) = json.loads((folder / "results.json").read_text())["workloads"]
    (ours,), (theirs,) = log["samples"]["keyhole log --json"], log["samples"]["jq, as --json"]
    assert log["goals"][-1]["value"] == ours / theirs
