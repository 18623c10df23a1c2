"""Claude Code and Codex wait while an open call has reserved the tokens that are left."""

import threading

import pytest

from lab import http1, models, wait_for

pytestmark = pytest.mark.any_user

PROMPT = "Say what a keyhole is for."
CLAUDE = ("claude", "--print", PROMPT)
CODEX = ("codex", "exec", "--skip-git-repo-check", PROMPT)


@pytest.mark.parametrize(
    "command, preset, path, route",
    [
        (CLAUDE, "anthropic", "/v1/messages", models.anthropic_messages),
        (CODEX, "openai", "/v1/responses", models.openai_responses_over_websocket),
    ],
    ids=["claude", "codex"],
)
def test_an_agent_tries_again(programs, keyhole, policy, command, preset, path, route):
    def was_limited():
        return any(each["reason"] == "limit" for each in keyhole.records())

    def refuse_once_the_agent_has_waited(stream, request):
        stream.read_body(request)
        origin.routes[path] = route
        while not was_limited() and not has_ended.wait(0.1):
            pass
        stream.send(http1.reply(b"", status="400 Bad Request"))

    has_ended = threading.Event()
    host = f"api.{preset}.com"
    programs.store_key(f"{preset.upper()}_API_KEY")
    origin = programs.stand_in_for(host)
    origin.routes[path] = refuse_once_the_agent_has_waited
    policy.document["limits"] = [{"rule": host, "tokens": 1000, "per": "1d"}]
    other = keyhole.serve("--preset", preset).connect(host)
    other.begin("POST", path, models.JSON, b'{"model": "m"}')
    wait_for(lambda: origin.routes[path] is route, "the other call")
    try:
        assert models.ANSWER in programs.run(*command, preset=preset) and was_limited()
    finally:
        has_ended.set()
