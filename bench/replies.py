"""Reply bodies. The scrubber's speed depends on what it reads, so none is a best case."""

import base64
import json
import random

from .workloads import KIB

_WORDS = """the a of to and in is that it for with as this you can we should test task check
    request returns error value file skip risk-free key (see `main.c`) "quoted" 100% line.\n"""


def make_reply(size: int) -> bytes:
    return _message(size) if size <= 16 * KIB else _encoded(size)


def _message(size: int) -> bytes:
    """What a model's API answers: identifiers, numbers and prose with escapes."""
    chance = random.Random(size)
    message = {
        "id": "msg_" + base64.urlsafe_b64encode(chance.randbytes(18)).decode(),
        "type": "message",
        "role": "assistant",
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 2095, "output_tokens": 503},
        "text": "",
    }
    text = ""
    while len(json.dumps({**message, "text": text})) <= size:
        message["text"] = text
        text += chance.choice(_WORDS.split(" ")) + " "
    return json.dumps(message).ljust(size).encode()


def _encoded(size: int) -> bytes:
    """Random text in the key's own alphabet, which gives the scrubber no easy way to skip it."""
    return base64.urlsafe_b64encode(random.Random(size).randbytes(size))[:size]
