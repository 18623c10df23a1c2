"""The logins of Codex, gh and Claude Code, unmodified, against stand-ins for their services."""

import json
import os
import re

import pytest

from lab import DEADLINE, HOST, http1, models
from lab.github import API, json_reply
from lab.logins import ACCOUNT, AUTH_HOST, CLIENT, CODE, Issuer
from lab.logins import come_back, log_in_with_curl, login_arguments, stored_login
from lab.mcp import CLIENT as SDK_CLIENT
from lab.mcp import SDK, SdkServer
from lab.programs import flags_and_path, read_screen_until

pytestmark = pytest.mark.any_user

CODEX = ("codex", "exec", "--skip-git-repo-check", "Say what a keyhole is for.")
RESPONSES = "/backend-api/codex/responses"


def log_in(programs, issuer, program, preset, *more, in_browser=True):
    """On a terminal, as a user would. Returns all that was shown, there and in the browser."""
    flags, path = flags_and_path(program, [])
    terminal, device = os.openpty()
    child = programs.keyhole.start(
        *login_arguments(programs.keyhole, preset, *flags, *more),
        env={"PATH": path, "TERM": "dumb"},
        preexec_fn=lambda: os.login_tty(device),
    )
    output = read_screen_until(terminal, "authorize?") if in_browser else ""
    if in_browser:
        while not (url := re.search(r"https://\S+/authorize\?[!-~]+(?=[^!-~])", output)):
            output += os.read(terminal, 65536).decode()
        output += come_back(url[0])
    output += read_screen_until(terminal, "only placeholders")
    assert child.wait(DEADLINE) == 0, output
    os.close(device)
    os.close(terminal)
    programs.keyhole.check_output(output)
    issuer.check(output)
    return output


@pytest.fixture
def openai(programs):
    origin = programs.stand_in_for("auth.openai.com", "chatgpt.com")
    routes = origin.routes
    routes["/backend-api/codex/models"] = http1.reply(status="404 Not Found")
    account = {"id": ACCOUNT, "account_routing_override": "NO_CONSTRAINT"}
    account["workspace_backend_origin"] = "https://chatgpt.com"
    routes["/backend-api/wham/accounts/check"] = json_reply({"accounts": [account]})
    code = {"device_auth_id": "device-1", "user_code": "ABCD-1234", "interval": "0"}
    routes["/api/accounts/deviceauth/usercode"] = json_reply(code)
    grant = {"authorization_code": CODE, "code_challenge": "a", "code_verifier": "b"}
    routes["/api/accounts/deviceauth/token"] = json_reply(grant)
    return Issuer(origin)


def test_codex_logs_in_by_browser_and_cannot_end_the_login(programs, keyhole, policy, openai):
    (keyhole.home / ".codex").mkdir()
    os.mkfifo(keyhole.home / ".codex/auth.json")  # Reading the host's login would never end.
    assert "Successfully logged in" in log_in(programs, openai, "codex", "openai")
    openai.guard(RESPONSES, models.openai_responses_over_websocket)

    policy.allow("auth.openai.com")
    flags, path = flags_and_path("codex", ["openai"])
    # With an old date in its file, Codex tries to refresh.
    script = """
        cat ~/.codex/auth.json; codex login status; sed -i s/2200/2000/ ~/.codex/auth.json
        "$@" </dev/null && codex logout"""
    result = keyhole.run("sh", "-c", script, "sh", *CODEX, flags=flags, env={"PATH": path})
    assert result.returncode == 0 and models.ANSWER in result.stdout, result
    assert "using ChatGPT" in result.stderr and "keyhole: tokens: " in result.stderr
    assert "keyhole: using the stored KEYHOLE_LOGIN_OPENAI\n" in result.stderr
    openai.check(result.stdout + result.stderr)
    requests = openai.origin.requests
    assert {each["ChatGPT-Account-Id"] for each in requests if each.target == RESPONSES} == {
        ACCOUNT
    }
    revocations = [each for each in requests if each.target == "/oauth/revoke"]
    assert revocations
    openai.check("".join(f"{each.fields}{each.body}" for each in revocations))
    assert stored_login(keyhole)[1]["refresh_token"] == openai.refresh_token
    assert {each["refresh_token"] for each in openai.refreshes} == {"kept-by-keyhole"}
    assert not openai.is_revoked


@pytest.mark.heavy
def test_codex_logs_in_by_code_and_gets_past_a_rejected_token_over_http(programs, openai):
    assert "ABCD-1234" in log_in(programs, openai, "codex", "openai", "--device", in_browser=False)
    openai.guard(RESPONSES, models.openai_responses_over_http)
    openai.access_token = "withdrawn"

    result = programs.launch(CODEX, ["openai"])
    assert models.ANSWER in result.stdout, result
    assert "keyhole: tokens: 3 in, 3 out" in result.stderr and "--allow" not in result.stderr
    assert len(openai.refreshes) == 1 and not openai.is_revoked
    turn = [each for each in openai.origin.requests if each.target == RESPONSES][-1]
    assert turn.method == "POST" and CODEX[-1] in json.dumps(json.loads(turn.body))
    (record,) = (each for each in programs.keyhole.records() if each.get("tokens"))
    assert record["bytes_up"] < len(turn.body)  # Codex had compressed it.


@pytest.mark.heavy
def test_interactive_codex_starts_signed_in(programs, keyhole, openai):
    log_in_with_curl(keyhole, "openai", "https://auth.openai.com/oauth/token")
    openai.guard(RESPONSES, models.openai_responses_over_websocket)
    programs.run_on_terminal("codex", CODEX[-1], presets=["openai"], until=models.LAST_PIECE)


def test_gh_logs_in_by_code(programs):
    origin = programs.stand_in_for("github.com", API)
    issuer = Issuer(origin)
    form = b"device_code=d&user_code=ABCD-1234&interval=1&expires_in=900"
    form += b"&verification_uri=https://github.com/login/device"
    origin.routes["/login/device/code"] = http1.reply(
        form, {"Content-Type": "application/x-www-form-urlencoded"}
    )
    issuer.guard("/graphql", json_reply({"data": {"viewer": {"login": "octo"}}}))
    issuer.guard("/user", json_reply({"login": "octo"}))
    output = log_in(programs, issuer, "gh", "github", in_browser=False)
    assert "ABCD-1234" in output and "octo" in output

    assert "octo" in programs.run("gh", "api", "user", preset="github")
    assert "keyhole-placeholder-" in programs.run("gh", "auth", "token", preset="github")


@pytest.mark.parametrize("program", ["claude", pytest.param("codex", marks=pytest.mark.heavy)])
def test_an_mcp_login_is_discovered_and_then_serves_any_client(programs, keyhole, program):
    origin = programs.stand_in_for(HOST, AUTH_HOST)
    server = SdkServer(origin, keyhole.folder)
    try:
        issuer = Issuer(origin)
        issuer.serve_discovery("/previous", server.relay)
        url = f"https://{HOST}/previous"
        log_in(programs, issuer, program, f"mcp={url}")
        login = stored_login(keyhole)[1]
        assert (login["token_url"], login["client_id"]) == (f"https://{AUTH_HOST}/token", CLIENT)

        if program == "claude":
            script = f"claude mcp add --transport http tracker {url} && claude mcp list"
            flags, path = flags_and_path(program, [f"mcp={url}"])
            result = keyhole.run("sh", "-c", script, flags=flags, env={"PATH": path})
            assert "Connected" in result.stdout, result
        else:
            programs.write("client.cjs", SDK_CLIENT.read_text())
            flags = ["--share", SDK, "--preset", f"mcp={url}"]
            result = keyhole.run("node", "client.cjs", SDK, url, flags=flags)
            assert "ran get_issue" in result.stdout, result
    finally:
        server.process.kill()
        server.process.wait()
