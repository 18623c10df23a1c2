"""`keyhole run -- AGENT` in a new folder reaches the model with no question from the agent."""

import json

import pytest

from lab import models
from lab.first_run import Dialogue
from lab.policy import Secret, random_value
from lab.programs import flags_and_path

PROMPT = "Say what a keyhole is for."
INSTRUCTION = "Answer as a locksmith would."
SKILL = "---\nname: picking\ndescription: Opens stubborn locks.\n---\nPick it.\n"


def gemini_turn(stream, request):
    stream.read_body(request)
    content = {"role": "model", "parts": [{"text": models.ANSWER}]}
    answer = json.dumps({"candidates": [{"content": content, "finishReason": "STOP"}]})
    stream.send(models.http1.reply(f"data: {answer}\n\n".encode(), fields=models.EVENTS))


CLAUDE = (
    ["claude", PROMPT],
    ("ANTHROPIC_API_KEY", "api.anthropic.com", "/v1/messages", models.anthropic_messages),
    {"CLAUDE.md": INSTRUCTION, "settings.json": '{"model": "my-model"}'},
)
CODEX = (
    ["codex", PROMPT],
    ("OPENAI_API_KEY", "api.openai.com", "/v1/responses", models.openai_responses_over_websocket),
    {"AGENTS.md": INSTRUCTION, "config.toml": 'model = "my-model"'},
)
GEMINI_PATH = "/v1beta/models/my-model:streamGenerateContent"
GEMINI = (
    ["gemini", "--prompt-interactive", PROMPT],
    ("GEMINI_API_KEY", "generativelanguage.googleapis.com", GEMINI_PATH, gemini_turn),
    {"GEMINI.md": INSTRUCTION, "settings.json": '{"model": {"name": "my-model"}}'},
)


@pytest.mark.parametrize(
    "command, service, files",
    [CLAUDE, CODEX, pytest.param(*GEMINI, marks=pytest.mark.heavy)],
    ids=["claude", "codex", "gemini"],
)
def test_first_run_needs_one_answer_and_a_key(programs, keyhole, project, command, service, files):
    name, host, path, route = service
    origin = programs.stand_in_for(host, "platform.claude.com")
    origin.routes[path] = route
    project.init()
    for file, text in {**files, "skills/picking/SKILL.md": SKILL}.items():
        (keyhole.home / f".{command[0]}" / file).parent.mkdir(parents=True, exist_ok=True)
        (keyhole.home / f".{command[0]}" / file).write_text(text)
    # The default policy allows nothing. It only leads keyhole to the lab's resolver and CA.
    keyhole.policy.upstream["ca_file"] = str(keyhole.policy.folder / "origin-ca.pem")
    (keyhole.home / ".config/keyhole").mkdir(parents=True)
    keyhole.policy.write().rename(keyhole.home / ".config/keyhole/policy.yaml")
    keyhole.policy.secrets.append(key := Secret(name, random_value(), None))

    flags, search = flags_and_path(command[0], [])
    with Dialogue(keyhole, *flags, "--", *command, env={"PATH": search}) as run:
        run.answer("[Y/n]", "")
        run.answer("(hidden):", key.value)
        run.until(models.LAST_PIECE)

    turns = [each for each in origin.requests if each.target.startswith(path) and each.body]
    sent = "".join(each.target + each.body.decode() for each in turns)
    wanted = (PROMPT, INSTRUCTION, "picking", "my-model")
    assert [text for text in wanted if text not in sent] == []
    fields = ("X-Api-Key", "Authorization", "X-Goog-Api-Key")
    assert any(key.value in (turns[0][field] or "") for field in fields)
