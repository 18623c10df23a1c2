"""The keys git, mcp and server_tools, as `check`, `explain` and `log --suggest` read them."""

import json
import subprocess

import pytest

pytestmark = pytest.mark.any_user

POLICY = """
allow: [git.test, open.test]
git:
  git.test/acme/app.git:
    push: [refs/heads/agent/**, topic, refs/tags/v*]
    create: ["new/*"]
    ask: [main, agent/risky]
    delete: [agent/**]
    deny: [agent/keep]
    options: [ci.*]
  https://git.test/acme/*/:
    push: [shared]
  git.test/acme/read-only:
  git.test/asked/**: {ask: [main]}
mcp:
  mcp.test/mcp:
    allow: [get_*, search]
    ask: [create_issue, get_costly]
    deny: ["*secret*"]
    resources: {allow: ["file:///project/**"], deny: ["file:///project/*.pem", "**/*.key"]}
    prompts: ["*"]
"""
APP = "https://git.test/acme/app"
MCP = "https://mcp.test/mcp"


@pytest.fixture
def run(keyhole_binary, tmp_path):
    def command(name, *arguments, policy=POLICY):
        (tmp_path / "p.yaml").write_text(policy)
        line = [keyhole_binary, name, "-c", tmp_path / "p.yaml", *arguments]
        return subprocess.run(line, capture_output=True, text=True, timeout=60)

    return command


def decide(run, url, operation, **options):
    done = run("explain", "--json", "--operation", operation, url, **options)
    answer = json.loads(done.stdout)
    assert done.returncode == (answer["decision"] != "allow")
    return answer["decision"]


def test_each_operation_gets_what_its_lists_say(run):
    cases = {
        (APP, "push refs/heads/agent/a/b"): "allow",
        (APP + ".git", "push agent/a"): "allow",
        (APP + ".git/git-receive-pack", "push topic"): "allow",
        (APP, "push topic/more"): "deny",
        (APP, "push Topic"): "deny",
        (APP, "push refs/tags/v1"): "allow",
        (APP, "push refs/tags/topic"): "deny",
        (APP, "create new/a"): "allow",
        (APP, "create new/a/b"): "deny",
        (APP, "push new/a"): "deny",
        (APP, "push main"): "ask",
        (APP, "push Main"): "deny",
        (APP, "push agent/RISKY"): "ask",
        (APP, "push agent/Keep"): "deny",
        (APP, "delete agent/a"): "allow",
        (APP, "delete agent/risky"): "ask",
        (APP, "delete agent/keep"): "deny",
        (APP, "delete main"): "deny",
        (APP, "delete topic"): "deny",
        (APP, "push-option ci.skip"): "allow",
        (APP, "push-option repo.private=false"): "deny",
        (APP, "lfs upload"): "allow",
        ("https://git.test/stranger/app", "lfs upload"): "deny",
        ("https://git.test/stranger/app", "lfs download"): "allow",
        ("https://git.test/asked/a/b", "lfs upload"): "ask",
        (APP, "push shared"): "allow",
        ("https://git.test/acme/other.git", "push shared"): "allow",
        ("https://git.test/acme/other.git", "push topic"): "deny",
        ("https://git.test/acme/read-only", "push topic"): "deny",
        ("https://git.test/acme/APP", "push topic"): "deny",
        ("https://git.test/acme/app.git/.git", "push main"): "deny",
        ("https://git.test/stranger/app", "push shared"): "deny",
        ("https://open.test/any/app", "delete main"): "allow",
        (MCP, "tool get_issue"): "allow",
        (MCP, "tool get_a/b"): "allow",
        (MCP, "tool Search"): "deny",
        (MCP, "tool search_all"): "deny",
        (MCP, "tool get_SECRET"): "deny",
        (MCP, "tool get_a/secret"): "deny",
        (MCP, "tool create_issue"): "ask",
        (MCP, "tool get_costly"): "ask",
        (MCP, "prompt any/thing"): "allow",
        (MCP, "resource file:///project/a/b"): "allow",
        (MCP, "resource file:///project/a.PEM"): "deny",
        (MCP, "resource file:///project/a/b.key"): "deny",
        (MCP, "resource file:///etc/passwd"): "deny",
        (MCP, "resource search"): "deny",
    }
    assert {case: decide(run, *case) for case in cases} == cases


def test_a_service_allows_its_own_requests_and_no_others(run):
    policy = "git: {git.test/acme/app: }\nmcp: {mcp.test/mcp: }"
    cases = {
        ("GET", APP + ".git/info/refs?service=git-upload-pack"): 0,
        ("POST", APP + "/git-upload-pack"): 0,
        ("GET", APP + "/settings"): 1,
        ("POST", APP + "le/git-upload-pack"): 1,
        ("POST", MCP): 0,
        ("PUT", MCP): 1,
        ("POST", MCP + "/more"): 1,
    }
    outcomes = {case: run("explain", "--method", *case, policy=policy) for case in cases}
    assert {case: done.returncode for case, done in outcomes.items()} == cases


@pytest.mark.parametrize(
    "policy, cause",
    [
        ("git: {git.test: }", "names no repository"),
        ("git: {'git@git.test:acme/app.git': }", "covers both HTTPS and SSH"),
        ("git: {POST git.test/a: }", "no method"),
        ("git: {git.test/a: {deny: [release/]}}", "add **"),
        ("git: {git.test/a: {deny: ['+main']}}", "only * and **"),
        ("git: {git.test/a: {deny: ['HEAD:main']}}", "only * and **"),
        ("git: {git.test/a: {deny: ['v[0-9]*']}}", "only * and **"),
        ("git: {git.test/a: {deny: ['a**']}}", "whole segment"),
        ("git: {git.test/a: {force: [main]}}", "force"),
        ("mcp: {mcp.test/mcp: {deny: ['delete_.*']}}", "only * and **"),
        ("mcp: {mcp.test/mcp: {deny: 'drop, delete'}}", "only * and **"),
        ("mcp: {mcp.test/mcp: {deny: -drop}}", "only * and **"),
        ("mcp: {mcp.test/mcp: {resources: {deny: 'file:///{path}'}}}", "only * and **"),
        ("mcp: {mcp.test/mcp: {resources: {deny: '*.pem'}}}", "whole URI"),
        ("mcp: {mcp.test/mcp: {resources: {ask: /etc/**}}}", "whole URI"),
        ("mcp: {mcp.test/mcp: {resources: {deny: 'file:///100%/*'}}}", "as %25"),
        ("server_tools: {api.test/v1: [web_fetch]}", "remove the path"),
        ("allow: [tls://git.test]\ngit: {git.test/a: }", "not decrypted"),
        ("allow: [tls://api.test]\nserver_tools: {api.test: []}", "not decrypted"),
        ("git: {%s}" % ", ".join(f"git.test/r{n}: " for n in range(257)), "over 256"),
    ],
    ids=lambda text: text[:50],
)
def test_a_rule_that_would_miss_is_an_error(run, policy, cause):
    done = run("check", policy=policy)
    assert done.returncode == 2
    assert cause in done.stderr and "p.yaml:" in done.stderr


def test_explain_refuses_an_operation_that_has_no_rules(run):
    for operation in ("search", "mutation addComment", "tool "):
        done = run("explain", "--operation", operation, MCP)
        assert (done.returncode, done.stdout) == (2, "")


def refusal(host, path, *operations, rule=None):
    record = {"time": "2026-01-02T03:04:05.000Z", "decision": "deny", "reason": "denied"}
    record |= {"method": "POST", "scheme": "https", "host": host, "port": 443, "path": path}
    return json.dumps(record | {"rule": rule, "operations": operations}) + "\n"


LOG = (
    refusal("git.test", "/acme/app.git/git-receive-pack", "push refs/heads/a,b", "delete refs/x")
    + refusal("mcp.test", "/mcp", "tool search")
    + refusal("mcp.test", "/mcp", "tool search")
    + refusal("mcp.test", "/mcp", "prompt greet")
    + refusal("mcp.test", "/mcp", "tool *")
    + refusal("mcp.test", "/mcp", 'tool a"]}\x1b')
    + refusal("mcp.test", "/mcp", "tool get_secret", rule="tool *secret* at mcp.test/mcp")
)


def read_log(binary, *flags):
    line = [binary, "log", *flags, "-"]
    return subprocess.run(line, input=LOG, capture_output=True, text=True, check=True).stdout


def test_suggested_rules_allow_what_no_rule_named_and_no_more(run, keyhole_binary):
    suggested = read_log(keyhole_binary, "--suggest")
    cases = {
        (APP, "push refs/heads/a,b"): "allow",
        (APP, "delete refs/x"): "allow",
        (APP, "delete refs/heads/a,b"): "deny",
        (MCP, "tool search"): "allow",
        (MCP, "prompt greet"): "allow",
        (MCP, "tool other"): "deny",
        (MCP, "tool get_secret"): "deny",
    }
    assert {case: decide(run, *case, policy=suggested) for case in cases} == cases
    assert suggested.count("search") == 1 and "left out" in suggested


def test_the_log_shows_each_operation_on_a_line_as_plain_text(keyhole_binary):
    lines = [line.strip() for line in read_log(keyhole_binary).splitlines()]
    assert "push refs/heads/a,b" in lines and "delete refs/x" in lines
    assert not any("\x1b" in line for line in lines)
