"""The official SDK's client and Claude Code, against the SDK's server in two revisions of MCP."""

import json

import pytest

from lab.mcp import CLIENT, REVISIONS, SDK, ClaudeCodeWithMcp, SdkServer

pytestmark = pytest.mark.any_user

HOST = "mcp.example.com"
RULES = {
    "allow": ["get_*"],
    "ask": ["create_issue"],
    "deny": ["get_secret"],
    "prompts": ["greet"],
    "resources": ["file:///app/**"],
}
REFUSED = "keyhole refused this request"


@pytest.fixture(params=["direct", "brokered"])
def secret(request, policy):
    return policy.secret(to=[HOST]) if request.param == "brokered" else None


@pytest.fixture
def server(programs, keyhole, policy, secret):
    policy.document["mcp"] = {f"{HOST}/{name}": RULES for name in REVISIONS}
    origin = programs.stand_in_for(HOST, ClaudeCodeWithMcp.HOST)
    instance = SdkServer(origin, keyhole.folder)
    yield instance
    instance.process.kill()
    instance.process.wait()
    keys = {each["Authorization"] for each in origin.requests if each["Host"] == HOST}
    assert keys == {secret and f"Bearer {secret.value}"}


def test_the_sdk_sees_and_uses_only_what_the_rules_permit(keyhole, programs, server):
    programs.write("client.cjs", CLIENT.read_text())
    urls = [f"https://{HOST}/{name}" for name in REVISIONS]
    result = keyhole.run("node", "client.cjs", SDK, *urls, flags=["--share", SDK])
    assert result.returncode == 0, result.stderr

    refusal = f"-31403 {REFUSED} (denied): "
    expected = {
        "tools": ["get_issue", "create_issue"],
        "prompts": ["greet"],
        "resources": ["file:///app/notes"],
        "templates": ["file:///app/{name}"],
        "get_issue": "ran get_issue",
        "get_secret": refusal + "a deny rule covers tool get_secret at ENDPOINT",
        "delete_project": refusal + "no rule under mcp allows tool delete_project",
        "greet": "ran greet",
        "confess": refusal + "no rule under mcp allows prompt confess",
        "file:///app/é": "ran file:///app/%C3%A9",
        "file:///app/%2e%2e/etc/passwd": refusal + "servers differ on what this URI means",
        "watch": refusal + "no rule under mcp allows resource file:///etc/passwd",
    }
    for line, name in zip(result.stdout.splitlines(), REVISIONS, strict=True):
        seen = json.loads(line.replace(f"{HOST}/{name}", "ENDPOINT"))
        assert seen == {"revision": REVISIONS[name], **expected}
    assert server.stop() == ["get_issue", "greet", "file:///app/%C3%A9"] * 2


def test_claude_code_is_offered_only_permitted_tools_and_reads_a_refusal(
    programs, policy, server, secret
):
    policy.document["ask_timeout"] = "1s"
    headers = {"Authorization": "Bearer ${KEY}"} if secret else {}
    servers = {
        name: {"type": "http", "url": f"https://{HOST}/{name}", "headers": headers}
        for name in REVISIONS
    }
    tools = [f"mcp__{name}__{tool}" for name in REVISIONS for tool in ("get_issue", "create_issue")]
    model = ClaudeCodeWithMcp(servers, *((tool, {}) for tool in tools))

    programs.run_agent(model)
    assert {each for each in model.offered if each.startswith("mcp__")} == set(tools)
    results = list(model.results.values())
    assert all("ran get_issue" in each for each in results[::2]), results
    assert all(f"{REFUSED} (not-approved): nobody answered" in each for each in results[1::2])
    assert server.stop() == ["get_issue"] * 2
    calls = [each for each in programs.origin.requests if each["Host"] == HOST]
    calls = [each for each in calls if b'"tools/call"' in each.body]
    assert [each["MCP-Protocol-Version"] for each in calls] == list(REVISIONS.values())
