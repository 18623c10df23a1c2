"""scripts/demo shows what it says, and fails when it cannot."""

import os
import re
import shlex
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from lab import pages
from lab.keyhole import SANITIZER_REPORT

ROOT = Path(__file__).resolve().parents[3]
DEMO = ROOT / "scripts/demo"

# What each scene shows of keyhole's own output, in order.
SCENES = [
    [r"to: \[api\.example\.com/v1/\*\*\]"],
    [r"^  API_KEY=\S{16,}$", r"^  The API got the real key\.$"],
    [r"^  status 403$", r"\(not-allowed\)"],
    [r"^  status 400$", r"\(userinfo\)"],
    [r"^  status 403$", r"\(address-blocked\)"],
    [r'"secrets":\["API_KEY"\]', r'"not-allowed"', r'"userinfo"', r'"address-blocked"'],
]


def run(command, binary):
    environment = {**os.environ, "KEYHOLE": str(binary)}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def test_every_scene_shows_its_outcome_and_never_the_key(keyhole_binary):
    result = run([DEMO], keyhole_binary)

    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    _, *scenes = re.split(r"^\d\. .*$", result.stdout, flags=re.MULTILINE)
    for scene, patterns in zip(scenes, SCENES, strict=True):
        for pattern in patterns:
            assert re.search(pattern, scene, re.MULTILINE), scene
    assert "sk-real-" not in result.stdout
    assert not SANITIZER_REPORT.search(result.stdout)


@pytest.mark.parametrize(
    "sabotage, claim",
    [
        ("echo some-other-key-0123456789 > ~/api.key", "the API got the real key"),
        ("sed -i 's/GET [*].example.org/*/' ~/policy.yaml", "refused as not-allowed"),
        ("rm -f ~/audit.jsonl", "one line for each of the four"),
    ],
    ids=["wrong key", "open policy", "lost audit lines"],
)
def test_an_outcome_that_is_not_as_described_fails_it(keyhole_binary, folder, sabotage, claim):
    wrapper = folder / "keyhole"
    wrapper.write_text(f'#!/bin/sh\n{sabotage}\nexec {shlex.quote(str(keyhole_binary))} "$@"\n')
    wrapper.chmod(0o755)

    result = run([DEMO], wrapper)

    assert (result.returncode, result.stderr) == (1, f"demo: not as described: {claim}\n")


@pytest.mark.parametrize("command", ["scripts/demo", "bench/run --workload=start"])
def test_it_refuses_to_start_without_a_network_namespace_of_its_own(keyhole_binary, command):
    # The limit belongs to the new user namespace, and ends with it.
    forbid = 'echo 0 > /proc/sys/user/max_net_namespaces && cd "$0" && exec ' + command

    result = run(["unshare", "--map-root-user", "sh", "-c", forbid, ROOT], keyhole_binary)

    assert (result.returncode, result.stdout) == (1, "")
    assert "cannot make a network namespace" in result.stderr


@pytest.mark.any_user
def test_the_readmes_picture_is_what_its_script_draws(keyhole_binary, folder):
    result = run([ROOT / "scripts/picture", folder / "session.svg"], keyhole_binary)

    assert (result.returncode, result.stderr) == (0, "")
    drawn, kept = (
        pages.steady_lines(
            re.sub(r"placeholder-\S+", "", "".join(ElementTree.parse(x).getroot().itertext()))
        )
        for x in (folder / "session.svg", ROOT / "docs/session.svg")
    )
    assert drawn == kept
