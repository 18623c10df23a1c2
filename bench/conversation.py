"""A coding agent's request to a model, late in a long conversation, and the streamed reply."""

import base64
import json
import random
import sysconfig
from pathlib import Path

USAGE = {"input_tokens": 900_000, "output_tokens": 600}


def make_request(size: int) -> bytes:
    """Its texts are pieces of Python's library, with the escapes of real code. Tools come last."""
    chance = random.Random(size)
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    text = "".join(each.read_text(encoding="utf-8") for each in sources)

    def excerpt(mean: int) -> str:
        start = chance.randrange(len(text))
        end = start + int(chance.expovariate(1 / mean))
        return text[start:end] + " → ✓"

    messages: list[object] = []
    length = 0
    while length < size:
        call = "toolu_" + chance.randbytes(12).hex()
        signature = base64.b64encode(chance.randbytes(300)).decode()
        arguments = {"file_path": f"/work/{chance.choice(sources).name}", "limit": 200}
        said = [
            {"type": "thinking", "thinking": excerpt(400), "signature": signature},
            {"type": "text", "text": excerpt(150)},
            {"type": "tool_use", "id": call, "name": "Read", "input": arguments},
        ]
        result = [{"type": "tool_result", "tool_use_id": call, "content": excerpt(3000)}]
        turn = [{"role": "assistant", "content": said}, {"role": "user", "content": result}]
        messages += turn
        length += len(_encode(turn))

    schema = {"type": "object", "properties": {"file_path": {"type": "string"}}}
    tools = [
        {"name": f"Tool{number}", "description": excerpt(1000), "input_schema": schema}
        for number in range(20)
    ]
    settings = {"model": "large", "max_tokens": 32000, "stream": True}
    return _encode({**settings, "messages": messages, "tools": tools})


def make_events(count: int) -> list[bytes]:
    usage = {**USAGE, "output_tokens": 1}
    delta = {"type": "text_delta", "text": " the next few words"}
    events: list[dict[str, object]] = [
        {"type": "message_start", "message": {"id": "msg_01", "content": [], "usage": usage}},
        *[{"type": "content_block_delta", "index": 0, "delta": delta}] * (count - 3),
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": USAGE},
        {"type": "message_stop"},
    ]
    return [f"event: {each['type']}\ndata: ".encode() + _encode(each) + b"\n\n" for each in events]


def _encode(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()
