"""Claude Code and Codex, unmodified and with a fresh home, under their presets."""

import pytest

from lab import models

PROMPT = "Say what a keyhole is for."
CLAUDE = ("claude", "--print", PROMPT)
CODEX = ("codex", "exec", "--skip-git-repo-check", PROMPT)


def requests_to(origin, path):
    return [each for each in origin.requests if each.target.partition("?")[0] == path]


@pytest.mark.parametrize(
    "name, field, scheme",
    [
        ("ANTHROPIC_API_KEY", "X-Api-Key", ""),
        ("CLAUDE_CODE_OAUTH_TOKEN", "Authorization", "Bearer "),
    ],
)
def test_claude_code_completes_a_streamed_turn(programs, name, field, scheme):
    key = programs.store_key(name)
    origin = programs.stand_in_for("api.anthropic.com")
    origin.routes["/v1/messages"] = models.anthropic_messages

    assert models.ANSWER in programs.run(*CLAUDE, preset="anthropic")
    turns = requests_to(origin, "/v1/messages")
    assert {turn[field] for turn in turns} == {scheme + key}
    assert any(PROMPT.encode() in turn.body for turn in turns)


def test_claude_code_passes_the_connection_check_of_its_first_interactive_run(programs):
    programs.store_key("ANTHROPIC_API_KEY")
    origin = programs.stand_in_for("api.anthropic.com", "platform.claude.com")

    presets = ["anthropic", "github"]
    programs.run_on_terminal("claude", presets=presets, until="Choose the", flags=["--no-settings"])
    assert "/v1/oauth/hello" in origin.targets


def test_claude_code_completes_an_interactive_turn(programs):
    key = programs.store_key("CLAUDE_CODE_OAUTH_TOKEN")
    origin = programs.stand_in_for("api.anthropic.com")
    origin.routes["/v1/messages"] = models.anthropic_messages

    programs.run_on_terminal(
        "claude", PROMPT, presets=["anthropic", "github"], until=models.LAST_PIECE
    )
    assert requests_to(origin, "/v1/messages")[0]["Authorization"] == f"Bearer {key}"


def test_claude_code_shows_a_refusal(programs, policy):
    programs.store_key("ANTHROPIC_API_KEY")
    origin = programs.stand_in_for("api.anthropic.com")
    policy.deny("api.anthropic.com/v1/messages")

    output = programs.run(*CLAUDE, preset="anthropic", succeeds=False)
    assert "keyhole" in output and "denied" in output
    assert requests_to(origin, "/v1/messages") == []


def test_codex_completes_a_streamed_turn_over_a_websocket(programs):
    key = programs.store_key("OPENAI_API_KEY")
    origin = programs.stand_in_for("api.openai.com")
    origin.routes["/v1/responses"] = models.openai_responses_over_websocket

    assert models.ANSWER in programs.run(*CODEX, preset="openai")
    turns = requests_to(origin, "/v1/responses")
    assert {(turn.method, turn["Authorization"]) for turn in turns} == {("GET", f"Bearer {key}")}
    assert any(PROMPT.encode() in turn.body for turn in turns)


def test_codex_falls_back_to_http_when_the_origin_declines_the_websocket(programs):
    key = programs.store_key("OPENAI_API_KEY")
    origin = programs.stand_in_for("api.openai.com")
    origin.routes["/v1/responses"] = models.openai_responses_over_http

    assert models.ANSWER in programs.run(*CODEX, preset="openai")
    turns = requests_to(origin, "/v1/responses")
    assert (turns[0].method, turns[-1].method) == ("GET", "POST")
    assert {turn["Authorization"] for turn in turns} == {f"Bearer {key}"}


def test_codex_shows_a_refusal(programs, policy):
    programs.store_key("OPENAI_API_KEY")
    origin = programs.stand_in_for("api.openai.com")
    policy.deny("api.openai.com/v1/responses")

    output = programs.run(*CODEX, preset="openai", succeeds=False)
    assert any("keyhole" in line and "denied" in line for line in output.splitlines()), output
    assert requests_to(origin, "/v1/responses") == []
