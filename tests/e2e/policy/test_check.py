"""`keyhole check`: finding the policy, errors, warnings and the summary."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.any_user

MANUAL = Path(__file__).resolve().parents[3] / "docs" / "policy.md"


@pytest.fixture
def check(keyhole_binary, tmp_path):
    """Runs in tmp_path, which is also the home. `text` is saved as p.yaml and named with -c."""

    def run(*flags, text=None):
        if text is not None:
            (tmp_path / "p.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
            (tmp_path / "p.yaml").chmod(0o600)  # Some policies name it as a key's file.
            flags = ("-c", "p.yaml", *flags)
        environment = {**os.environ, "HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path / "c")}
        return subprocess.run(
            [keyhole_binary, "check", *flags],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            timeout=60,
        )

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_good_policy_gets_one_line(check, tmp_path, encoding, newline):
    # Opening a pipe that has no writer would hang, so this also shows that no secret is read.
    os.mkfifo(tmp_path / "key", 0o600)
    text = "deny: a.test/x\nsecrets:\n  KEY:\n    to: [a.test]\n    file: ~/key\n"
    done = check("--allow", "b.test", text=text.replace("\n", newline).encode(encoding))
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == "p.yaml: ok, 2 allow rules, 1 deny rule, 1 secret, 0 warnings\n"


def test_an_upstream_proxys_login_is_no_cause_for_a_warning(check):
    done = check(text="upstream: {proxy: 'http://p.test:3128', proxy_login: {file: p.yaml}}")
    assert (done.returncode, done.stderr) == (0, "") and "0 warnings" in done.stdout


def test_the_policies_in_the_manual_are_valid(check):
    examples = re.findall(r"```yaml\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    assert examples
    for example in examples:
        done = check(text=example)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "text, cause",
    [
        ("allow: '*'", "any public host"),
        ("allow: '*.com'", "top-level domain"),
        ("allow: http://a.test", "cleartext"),
        ("allow: a.test:80", "HTTPS on port 80"),
        ("allow: 10.0.0.1", "upstream.private"),
        ("upstream: {private: {'*': 10.0.0.0/8}}", "private range"),
        ("secrets: {K: {to: '*.a.test', file: p.yaml, wildcard: true}}", "wildcard: true"),
        ("secrets: {K: {to: a.test, file: p.yaml, exclusive: false}}", "exclusive: false"),
        ("secrets: {K: {to: a.test, file: absent}}", "cannot be found"),
        ("secrets: {K: {to: a.test, file: .}}", "is a folder"),
    ],
)
def test_a_risky_policy_passes_with_a_warning(check, text, cause):
    done = check(text=text)
    assert done.returncode == 0 and ", 1 warning" in done.stdout, done
    assert re.fullmatch(rf"keyhole: p\.yaml:1:\d+: warning: .*{cause}.*\n", done.stderr)


@pytest.mark.parametrize(
    "allow, deny, cause",
    [
        ("*.co.uk", None, "name under co.uk"),
        ("GET *.github.io/docs/**", "POST *.github.io", "name under github.io"),
        ("*.windows.net", None, "name under blob.core.windows.net"),
        ("*.ngrok-free.app", "http://*.ngrok-free.app", "name under ngrok-free.app"),
        ("GET dns.google", "dns.google/dns-query", "DNS over HTTPS"),
        ("*.quad9.net", None, "dns.quad9.net: DNS over HTTPS"),
        ("[2606:4700:4700::1111]", None, "DNS over HTTPS"),
        ("doh.example.com:8443", None, "DNS over HTTPS"),
        ("registry.example.com", None, "publishes.*GET,HEAD"),
        ("PUT npm.example.com/*", None, "publishes"),
        ("*.npm-mirror.example", None, "publishes"),
        ("*.pypi.org", "test.pypi.org", "upload.pypi.org: a package registry"),
        ("GET proxy.golang.org", None, "whichever host"),
        ("GET cdn.jsdelivr.net", None, "whichever repository"),
        ("POST openrouter.ai/api/v1/chat/completions", None, "model API fetches"),
        ("*.mistral.ai", None, "api.mistral.ai: a model API"),
        ("tcp://chatgpt.com:443", None, "chatgpt.com: a model API.*no tunnel"),
        ("tcp://eu.api.openai.com:443", None, "a model API.*no tunnel"),
        ("tcp://us-east5-aiplatform.googleapis.com:443", None, "a model API.*no tunnel"),
        ("GET raw.githubusercontent.com", None, "user-content"),
        ("s3.eu-west-1.amazonaws.com", None, "user-content"),
        ("*.eu-west-1.amazonaws.com", None, "s3.eu-west-1.amazonaws.com: a user-content"),
    ],
)
def test_a_service_that_can_relay_gets_a_warning(check, allow, deny, cause):
    done = check(text=json.dumps({"allow": allow, "deny": [deny] if deny else []}))
    assert done.returncode == 0 and ", 1 warning" in done.stdout, done
    assert re.fullmatch(r'keyhole: p\.yaml:1:\d+: warning: ".*" can relay .*; .*\n', done.stderr)
    assert re.search(cause, done.stderr)


def test_a_model_api_gets_a_warning_only_with_a_tool_that_fetches(check):
    tools = {"api.anthropic.com": ["web_search"], "api.x.ai": [], "api.openai.com": ["web_search"]}
    done = check(text=json.dumps({"allow": list(tools), "server_tools": tools}))
    assert ", 1 warning" in done.stdout and "api.openai.com: a model API" in done.stderr
    assert "a model API" in check(text=json.dumps({"allow": ["tls://api.openai.com"]})).stderr


def test_a_relay_that_is_closed_gets_no_warning(check):
    allow = [
        *("*.example.co.uk", "me.github.io", "*.ad9.net", "notregistry.example.com"),
        *("*.windows.net", "*.quad9.net", "dns.google", "npm.example.com"),
        "GET,HEAD registry.example.com",
        "POST registry.example.com/-/npm/v1/security/advisories/bulk",
        "GET proxy.golang.org/golang.org/x/**",
        *("api.openai.com", "*.api.openai.com", "mine.openai.azure.com"),
        "GET raw.githubusercontent.com/me/**",
    ]
    deny = ["*.core.windows.net", "dns.quad9.net", "PUT,POST npm.example.com"]
    deny += ["dns.google/dns-query", "dns.google/resolve"]
    done = check(text=json.dumps({"allow": allow, "deny": deny}))
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    "text, flags, message",
    [
        ("allow: []\ndeney: []", [], 'p.yaml:2:1: unknown key "deney"; did you mean "deny"?'),
        ('"\\e[2J": 1', [], 'unknown key "\\x1b[2J"'),
        ("", ["--allow", "a..test"], '--allow: bad rule "a..test"'),
        ("", ["--preset", "gitlab"], "unknown preset"),
        (None, ["-c", "absent.yaml"], "absent.yaml"),
        (None, ["-c", "/dev/zero"], "/dev/zero"),
        (None, ["p.yaml"], "unexpected argument"),
    ],
)
def test_a_bad_policy_or_flag_exits_with_2(check, text, flags, message):
    done = check(*flags, text=text)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_the_default_policy_comes_from_the_configuration_folder_only(check, tmp_path):
    (tmp_path / "policy.yaml").write_text("allow: a.test")
    assert re.fullmatch("no policy file: ok, .*nothing is allowed\n", check().stdout)

    default = tmp_path / "c" / "keyhole" / "policy.yaml"
    default.parent.mkdir(parents=True)
    default.symlink_to(tmp_path / "policy.yaml")
    assert check().stdout.startswith(f"{default}: ok, 1 allow rule,")

    (tmp_path / "policy.yaml").unlink()
    assert check().returncode == 2


def test_a_relative_path_starts_at_the_policy(check, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "p.yaml").write_text("secrets: {K: {to: a.test, file: key}}")
    (tmp_path / "key").touch(0o600)
    assert "cannot be found" in check("-c", "sub/p.yaml").stderr
    (tmp_path / "key").rename(tmp_path / "sub" / "key")
    assert check("-c", "sub/p.yaml").stderr == ""
