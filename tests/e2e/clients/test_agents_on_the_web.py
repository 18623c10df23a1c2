"""What Claude Code and Codex do on the web by themselves, and what they have their vendors do."""

import json

import pytest

from lab import HOST, OTHER_HOST, http1, models
from lab.agents import PROMPT, ClaudeCode, Codex, Fetch, Search


def test_claude_code_searches_and_fetches_from_allowed_hosts_alone(programs, policy):
    origin = programs.stand_in_for(ClaudeCode.HOST, HOST, OTHER_HOST)
    origin.routes["/api/web/domain_info"] = http1.reply(b'{"can_fetch": true}', models.JSON)
    origin.routes["/page"] = http1.reply(b"A page about locks.", {"Content-Type": "text/plain"})
    policy.allow(HOST)
    model = ClaudeCode(
        Fetch(f"https://{HOST}/page"), Fetch(f"https://{OTHER_HOST}/page"), Search("locks")
    )

    summary = programs.run_agent(model)
    print(model.transcript, summary)
    bodies = b"".join(request.body for request in origin.requests)
    assert b"A page about locks." in bodies and b'"type":"web_search_2' in bodies
    assert [each["Host"] for each in origin.requests if each.target == "/page"] == [HOST]
    checks = [each for each in origin.targets if "domain_info" in each]
    assert checks == [f"/api/web/domain_info?domain={HOST}"]
    assert f"--allow 'GET {OTHER_HOST}/page'" in summary and "domain_info" not in summary


@pytest.mark.parametrize("tools, is_live", [([], False), (["web_search"], True)])
def test_codex_with_full_access_searches_live_only_if_it_may(programs, policy, tools, is_live):
    origin = programs.stand_in_for(Codex.HOST)
    origin.routes["/v1/alpha/search"] = http1.reply(b'{"output": "About locks."}', models.JSON)
    policy.document["server_tools"] = {Codex.HOST: tools}
    model = Codex(Search("locks"))

    programs.run_agent(model)
    (search,) = [each for each in origin.requests if each.target == "/v1/alpha/search"]
    assert json.loads(search.body)["settings"]["external_web_access"] == is_live
    assert "About locks." in model.transcript


def test_codex_shows_why_a_message_was_refused_and_stops(programs, policy):
    programs.store_key(Codex.KEY)
    origin = programs.stand_in_for(Codex.HOST)
    origin.routes[Codex.PATH] = models.openai_responses_over_websocket
    policy.document["server_tools"] = {Codex.HOST: {"deny": ["web_search"]}}

    # This model has the search among the tools of each turn.
    command = ("codex", "exec", "--skip-git-repo-check", "--model=gpt-5.5", PROMPT)
    output = programs.run(*command, preset="openai", succeeds=False)
    assert "a deny rule covers server-tool web_search" in output
    assert "Reconnecting" not in output
    assert not any(request.body for request in origin.requests)


def test_codex_stops_at_a_limit_on_the_calls_in_its_websocket(programs, policy):
    programs.store_key(Codex.KEY)
    origin = programs.stand_in_for(Codex.HOST)
    origin.routes[Codex.PATH] = models.openai_responses_over_websocket
    policy.document["limits"] = [{"rule": Codex.HOST, "requests": 1, "per": "1d"}]

    # Its first call only warms the cache up.
    command = ("codex", "exec", "--skip-git-repo-check", PROMPT)
    output = programs.run(*command, preset="openai", succeeds=False)
    assert "keyhole refused this message (limit)" in output and "Reconnecting" not in output
    assert origin.only_request.body.count(b'"type":"response.create"') == 1
