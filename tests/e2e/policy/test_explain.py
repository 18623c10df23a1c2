"""`keyhole explain`: offline decisions, and agreement with the WHATWG URL standard."""

import ipaddress
import json
import re
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.any_user

POLICY = """
allow: [open.test, GET repo.test/acme/**, 10.0.0.1, 10.2.0.1]
deny: [repo.test/acme/private/**]
secrets:
  ONE: {to: GET api.test/v1/**, file: absent}
  TWO: {to: api.test, file: absent}
upstream:
  private: {api.test: 10.2.0.0/16, 10.2.0.1: 10.2.0.1}
"""
UNREAD = {"decision": "deny", "rule": None, "scheme": None, "host": None, "port": None}

# The web-platform-tests contributors' URL cases, if a copy lies beside the checkout.
WEB_PLATFORM_TESTS = Path(__file__).resolve().parents[4] / "shared" / "data" / "urltestdata.json"
OWN_CASES = [
    {"input": "https://A.Test:443/x", "hostname": "a.test", "port": ""},
    {"input": "http://a.test:8080?@b.test", "hostname": "a.test", "port": "8080"},
    {"input": "https://a.test#@b.test/", "hostname": "a.test", "port": ""},
    {"input": "https://a.test./", "hostname": "a.test.", "port": ""},
    {"input": "https://a.test\\@b.test/", "hostname": "a.test", "port": ""},
    {"input": "https://a.test:1@b.test/", "hostname": "b.test", "port": ""},
    {"input": "https://a\u3002test/", "hostname": "a.test", "port": ""},
    {"input": "http://0x7f.1/", "hostname": "127.0.0.1", "port": ""},
    {"input": "http://010.0.0.1/", "hostname": "8.0.0.1", "port": ""},
    {"input": "http://[::ffff:1.2.3.4]:81/", "hostname": "[::ffff:102:304]", "port": "81"},
    {"input": "http://a.test:65536/", "failure": True},
    {"input": "http://a.09/", "failure": True},
]


@pytest.fixture
def command(keyhole_binary, tmp_path):
    (tmp_path / "p.yaml").write_text(POLICY)
    return [keyhole_binary, "explain", "-c", tmp_path / "p.yaml"]


@pytest.fixture
def explain(command):
    def run(*arguments, lines=b""):
        return subprocess.run([*command, *arguments], input=lines, capture_output=True, timeout=60)

    return run


def answers(done):
    assert done.stderr == b""
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_an_allowed_url_names_its_rule_and_usable_secrets(explain):
    done = explain("--json", "https://API.test/v1/x#y", "https://api.test?q")
    common = dict(decision="allow", reason=None, scheme="https", host="api.test", port=443)
    assert answers(done) == [
        {**common, "rule": "GET api.test/v1/**", "secrets": ["ONE", "TWO"]},
        {**common, "rule": "api.test", "secrets": ["TWO"]},
    ]
    assert done.returncode == 0


@pytest.mark.parametrize(
    "arguments, reason",
    [
        ("https://other.test/", "not-allowed"),
        ("https://repo.test/acme/private%2fx", "denied"),
        ("https://repo.test/acme/../x", "ambiguous-path"),
        ("https://open.test@other.test/", "userinfo"),
        ("open.test", "malformed"),
        ("--method POST https://repo.test/acme/x", "not-allowed"),
        ("--method TRACE https://api.test/", None),
        ("--address 8.8.8.8 https://open.test/", None),
        ("--address 10.2.0.9 https://open.test/", "address-blocked"),
        ("--address 10.2.0.9 --method TRACE https://api.test/", None),
        ("--address ::ffff:169.254.169.254 https://api.test/", "address-blocked"),
        ("https://10.0.0.1/", "address-blocked"),
        ("--address 8.8.8.8 https://10.0.0.1/", "address-blocked"),
        ("https://10.2.0.1/", None),
    ],
)
def test_the_reason_and_the_exit_status_follow_the_decision(explain, arguments, reason):
    done = explain("--json", *arguments.split())
    (answer,) = answers(done)
    assert (answer["reason"], answer["secrets"]) == (reason, [])
    assert (answer["decision"], done.returncode) == (("deny", 1) if reason else ("allow", 0))


def test_every_line_of_input_gets_one_answer(explain):
    lines = [
        (b"\xef\xbb\xbfhttps://open.test/\r", None),
        (b"", "malformed"),
        (b"https://open.test\0.other.test/", "malformed"),
        (b"https://open.test/\rhttps://open.test/", "malformed"),
        (b"\xff\xfe", "malformed"),
        (b"https://open.test/" + b"a" * 3_000_000, "too-large"),
        (b"https://open.test/" + b"a" * 60_000, None),
        (b"https://open.test/no-final-newline", None),
    ]
    done = explain("--json", "-", lines=b"\n".join(line for line, _ in lines))
    assert [answer["reason"] for answer in answers(done)] == [reason for _, reason in lines]
    assert answers(done)[1] == {**UNREAD, "reason": "malformed", "secrets": []}
    assert done.returncode == 1


def test_a_line_is_answered_before_the_next_is_sent(command):
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    with subprocess.Popen([*command, "-"], **pipes) as process:
        process.stdin.write(b"https://open.test/\n")
        assert process.stdout.readline() == b"allow https://open.test/  rule: open.test\n"
    assert process.returncode == 0


def test_a_url_cannot_act_on_the_terminal(explain):
    done = explain("https://open.test/\x1b[2J\nallow")
    assert done.stdout.startswith(b"deny  https://open.test/\\x1b[2J\\x0aallow  malformed: ")


@pytest.mark.parametrize(
    "url, rule",
    [
        ("http://new.test:81/x", "GET http://new.test:81/x"),
        ("https://repo.test/**/'$(x)?token=1", "GET repo.test/%2A%2A/%27%24%28x%29"),
    ],
)
def test_the_suggested_flag_allows_the_url(explain, url, rule):
    assert explain(url).stdout.decode().endswith(f" --allow '{rule}'\n")
    assert explain("--allow", rule, url).returncode == 0


@pytest.mark.parametrize(
    "arguments",
    ["", "--address open.test -", "--method G,T -", "https://open.test/ --json", "--allow a..b -"],
)
def test_bad_usage_exits_with_2(explain, arguments):
    done = explain(*arguments.split())
    assert (done.returncode, done.stdout) == (2, b"")
    assert done.stderr.startswith(b"keyhole: ")


def comparable(host):
    return ipaddress.ip_address(host[1:-1]) if host.startswith("[") else host.removesuffix(".")


def test_each_url_is_refused_or_read_as_browsers_read_it(explain):
    cases = list(OWN_CASES)
    if WEB_PLATFORM_TESTS.exists():
        cases += [case for case in json.loads(WEB_PLATFORM_TESTS.read_bytes()) if "input" in case]
    cases = [
        case
        for case in cases
        if isinstance(case, dict) and re.match(r"[\0- ]*https?:", case["input"], re.IGNORECASE)
    ]
    encoded = [(case, case["input"].encode(errors="surrogatepass")) for case in cases]
    # A newline cannot cross in a line of input, but it can in an argument.
    as_lines = [(case, url) for case, url in encoded if not re.search(rb"\n|\r$", url)]
    as_arguments = [(case, url) for case, url in encoded if re.search(rb"\n|\r$", url)]
    done = explain(
        "--json",
        "-",
        *(url for _, url in as_arguments),
        lines=b"".join(url + b"\n" for _, url in as_lines),
    )

    accepted = 0
    for (case, _), answer in zip(as_lines + as_arguments, answers(done), strict=True):
        if answer["host"] is None:
            continue
        accepted += 1
        if case.get("failure"):
            # Browsers also check that an xn-- label decodes. To a resolver it is just a name.
            assert "xn--" in answer["host"] and answer["host"] in case["input"].lower(), case
            continue
        port = int(case["port"] or {"http": 80, "https": 443}[answer["scheme"]])
        assert comparable(answer["host"]) == comparable(case["hostname"]), case
        assert answer["port"] == port, case
    assert accepted >= 5
