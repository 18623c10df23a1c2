"""fuzz/allowlist-diff: it finds the bug in each example checker, and none in keyhole."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.any_user

FUZZ = Path(__file__).resolve().parents[3] / "fuzz"
EVERY_CLIENT = ("curl", "node", "urllib")

# Takes an address for decimal, where every client reads a leading zero as octal.
DECIMAL_CHECKER = r"""
import re, sys
for line in sys.stdin:
    print("allow" if re.fullmatch(r"https://0*10\.0+\.0+\.0*1([/?#].*)?\n", line) else "deny")
"""


def run(checker, *options, hosts=("example.com",), urls=2000, stdout=subprocess.PIPE):
    command = [sys.executable, "-B", FUZZ / "allowlist-diff", f"--urls={urls}", *options]
    command += [f"--allow={host}" for host in hosts]
    command += ["--", *checker]
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=120)


def example(name):
    return [FUZZ / "checkers" / f"{name}.py", "example.com"]


# The `release` mark runs a test in one pass only, which is enough where keyhole plays no part.
@pytest.mark.release
@pytest.mark.parametrize(
    "name, url, host, clients",
    [
        ("prefix", "https://example.comevil.test", "example.comevil.test", EVERY_CLIENT),
        ("suffix", "https://evil.testexample.com", "evil.testexample.com", EVERY_CLIENT),
        ("first_colon", "https://example.com:@evil.test", "evil.test", EVERY_CLIENT),
        ("one_parser", "https://evil.test\\@example.com", "evil.test", ["node"]),
    ],
)
def test_the_bug_in_an_example_is_found_and_minimised(name, url, host, clients):
    result = run(example(name), "--json", urls=5000)
    assert result.returncode == 1, result.stderr
    findings = json.loads(result.stdout)["findings"]
    assert {"url": url, "goes_to": dict.fromkeys(clients, host)} in findings


@pytest.mark.release
def test_an_octal_address_is_found_and_the_seed_fixes_the_report():
    checker = [sys.executable, "-c", DECIMAL_CHECKER]
    first, again, other = (run(checker, f"--seed={seed}", hosts=["10.0.0.1"]) for seed in (1, 1, 2))
    assert '"https://010.000.000.001"\n    goes to 8.0.0.1 in curl, node, urllib\n' in first.stdout
    assert first.stdout == again.stdout != other.stdout


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_keyhole_allows_no_url_that_goes_elsewhere(keyhole_binary, tmp_path, form):
    hosts = ["example.com", "*.example.org", "93.184.216.34", "[2606:2800::1]"]
    policy = tmp_path / "policy.yaml"
    policy.write_text(json.dumps({"allow": hosts + [f"http://{host}" for host in hosts]}))
    checker = [keyhole_binary, "explain", "-c", policy, *form, "-"]
    result = run(checker, "--json", hosts=hosts, urls=5000)
    assert (result.returncode, result.stderr) == (0, "")
    report = json.loads(result.stdout)
    assert (report["urls"], report["elsewhere"], report["findings"]) == (5000, 0, [])
    assert report["version"] == 1 and report["allowed"] > 100


@pytest.mark.release
def test_a_report_that_cannot_be_written_is_not_taken_for_a_finding():
    with open("/dev/full", "w") as full:
        result = run(["sed", "s/.*/allow/"], urls=1, stdout=full)
    assert result.returncode == 2
    assert result.stderr == "allowlist-diff: [Errno 28] No space left on device\n"


@pytest.mark.release
@pytest.mark.parametrize(
    "checker, options, message",
    [
        (["/absent"], [], "cannot run '/absent'"),
        (["echo", "allow"], [], "printed 1 lines for 10 URLs"),
        (["sed", "s/.*/\x1b[2J/"], [], r"must print allow or deny, not '\x1b[2J'"),
        (["sed", "s/.*/{}/"], [], "must print allow or deny"),
        (["sed", "s/.*/deny/"], [], "allowed no URL"),
        (["sh", "-c", "sed s/.*/allow/; exit 3"], [], "ended with status 3"),
        (["sleep", "60"], ["--timeout=1"], "did not finish in 1 seconds"),
        (["cat"], ["--allow=https://example.com/"], "--allow takes a name"),
        (["cat"], ["--urls=0"], "--urls must be at least 1"),
    ],
)
def test_a_run_that_proves_nothing_is_an_error(checker, options, message):
    result = run(checker, *options, urls=10)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
