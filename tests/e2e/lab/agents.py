"""Stand-in models that lead a real agent through a script of tool calls, one per turn."""

import dataclasses
import json

from lab import http1, models
from lab.models import USAGE, event

PROMPT = "Do as the script says."


@dataclasses.dataclass
class Shell:
    command: str


@dataclasses.dataclass
class Edit:
    """Replaces one whole line with the agent's own tool for that. `path` is absolute."""

    path: object
    old: str
    new: str


@dataclasses.dataclass
class Fetch:
    """Claude Code's WebFetch."""

    url: str


@dataclasses.dataclass
class Search:
    """The agent's own tool for searching the web."""

    query: str


def text_of(content):
    """A tool's result is a string, or a list of blocks."""
    return content if isinstance(content, str) else "".join(each["text"] for each in content)


class Model:
    """A step of the script is one of the above, or a function for the host to run at that point.

    `calls` are the tool calls made so far, and `results` has their texts, by the call's id.
    """

    def __init__(self, *script):
        self.steps = list(script)
        self.pending = []
        self.calls = []
        self.results = {}

    def next_call(self):
        """The id and the call, or None at the end. A call is repeated until it has a result."""
        if len(self.results) == len(self.calls):
            while self.steps and not self.pending:
                step = self.steps.pop(0)
                if callable(step):
                    step()
                else:
                    self.pending = self.calls_for(step)
            if not self.pending:
                return None
            self.calls.append(self.pending.pop(0))
        return f"call_{len(self.calls)}", self.calls[-1]

    @property
    def transcript(self):
        pairs = zip(self.calls, self.results.values())
        return "".join(f"> {call}\n{result}\n" for call, result in pairs)


class ClaudeCode(Model):
    COMMAND = ("claude", "--print", "--dangerously-skip-permissions", PROMPT)
    PRESET, KEY = "anthropic", "ANTHROPIC_API_KEY"
    HOST, PATH = "api.anthropic.com", "/v1/messages"

    def calls_for(self, step):
        if isinstance(step, Shell):
            return [("Bash", {"command": step.command})]
        if isinstance(step, Fetch):
            return [("WebFetch", {"url": step.url, "prompt": "Sum it up."})]
        if isinstance(step, Search):
            return [("WebSearch", {"query": step.query})]
        file = {"file_path": str(step.path)}  # It edits no file that it has not read.
        return [("Read", file), ("Edit", {**file, "old_string": step.old, "new_string": step.new})]

    def answer(self, stream, request):
        turn = json.loads(stream.read_body(request).body)
        for message in turn["messages"]:
            for block in message["content"] if isinstance(message["content"], list) else ():
                if block["type"] == "tool_result":
                    self.results[block["tool_use_id"]] = text_of(block.get("content", ""))
        # Its side questions, such as for a title or a search, come without tools of its own.
        is_main = any("input_schema" in tool for tool in turn.get("tools", ()))
        call = self.next_call() if is_main else None
        models.stream_events(stream, self.events(*call) if call else models.anthropic_events())

    def events(self, id, call):
        name, arguments = call
        message = event("message", id=f"msg_{id}", role="assistant", model="m", content=[])
        yield event("message_start", message={**message, "usage": USAGE})
        block = event("tool_use", id=id, name=name, input={})
        yield event("content_block_start", index=0, content_block=block)
        delta = event("input_json_delta", partial_json=json.dumps(arguments))
        yield event("content_block_delta", index=0, delta=delta)
        yield event("content_block_stop", index=0)
        yield event("message_delta", delta={"stop_reason": "tool_use"}, usage=USAGE)
        yield event("message_stop")


class Codex(Model):
    """Its default model has one tool, `exec`, whose JavaScript calls the others."""

    COMMAND = ("codex", "exec", "--dangerously-bypass-approvals-and-sandbox", PROMPT)
    PRESET, KEY = "openai", "OPENAI_API_KEY"
    HOST, PATH = "api.openai.com", "/v1/responses"

    def calls_for(self, step):
        if isinstance(step, Shell):
            arguments = json.dumps({"cmd": step.command, "yield_time_ms": 30000})
            return [f"text((await tools.exec_command({arguments})).output)"]
        if isinstance(step, Search):
            return [
                f"text(await tools.web__run({json.dumps({'search_query': [{'q': step.query}]})}))"
            ]
        change = f"*** Update File: {step.path}\n@@\n-{step.old}\n+{step.new}\n"
        patch = json.dumps(f"*** Begin Patch\n{change}*** End Patch\n")
        return [f"text(await tools.apply_patch({patch}))"]

    def answer(self, stream, request):
        if request["Upgrade"]:
            stream.send(http1.reply(b"", status="426 Upgrade Required"))
            return
        for item in json.loads(stream.read_body(request).body)["input"]:
            if item.get("type") == "custom_tool_call_output":
                self.results[item["call_id"]] = text_of(item["output"])
        call = self.next_call()
        models.stream_events(stream, self.events(*call) if call else models.openai_events())

    def events(self, id, call):
        response = {"id": f"resp_{id}"}
        yield event("response.created", response=response)
        item = event("custom_tool_call", call_id=id, name="exec", input=call)
        yield event("response.output_item.done", output_index=0, item=item)
        yield event("response.completed", response=response)
