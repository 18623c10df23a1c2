"""A limit stops Claude Code and Codex, whose model would otherwise go on for ever."""

import pytest

from lab.agents import ClaudeCode, Codex
from lab.models import Spendthrift

pytestmark = pytest.mark.any_user

THREE_CALLS = "keyhole: tokens: 3000 in (2970 cached), 27000 out"


@pytest.mark.parametrize(
    "agent, has_websocket, limit",
    [
        (ClaudeCode, False, {"tokens": 25_000}),
        (Codex, False, {"tokens": 25_000}),
        (Codex, True, {"tokens": 25_000}),
        (Codex, True, {"requests": 3}),
    ],
)
def test_a_limit_stops_the_agent_and_its_next_run(programs, policy, agent, has_websocket, limit):
    programs.store_key(agent.KEY)
    model = Spendthrift(has_websocket)
    origin = programs.stand_in_for(agent.HOST)
    origin.routes[agent.PATH] = getattr(model, agent.PRESET)
    policy.document["limits"] = [{"rule": agent.HOST, "per": "1d", **limit}]

    first = programs.launch(agent.COMMAND, [agent.PRESET])
    assert model.calls == 3
    assert first.stderr.splitlines()[-1] == THREE_CALLS
    second = programs.launch(agent.COMMAND, [agent.PRESET])
    assert model.calls == 3 and "tokens:" not in second.stderr
    for result in (first, second):
        assert result.returncode == 1 and "per 24h" in result.stdout, result
