"""Routes for an Origin that stream one fixed answer as the model vendors' APIs do."""

import itertools
import json

from lab import http1, websocket

PIECES = ("The stand-in ", "has ", "FINISHED")
ANSWER = "".join(PIECES)
# A terminal program draws other things between pieces, and leaves out letters that are already in
# their place. So this one is in capitals.
LAST_PIECE = PIECES[-1]
USAGE = {"input_tokens": 3, "output_tokens": 3}
JSON = {"Content-Type": "application/json"}
EVENTS = {"Content-Type": "text/event-stream"}
CALL = b'{"model": "m", "max_tokens": 100, "messages": []}'

FINAL, TEXT, CLOSE = 0x80, 0x1, 0x8


def event(kind, **members):
    return {"type": kind, **members}


def anthropic_events():
    message = event("message", id="msg_1", role="assistant", model="m", content=[], usage=USAGE)
    yield event("message_start", message=message)
    yield event("content_block_start", index=0, content_block=event("text", text=""))
    for piece in PIECES:
        yield event("content_block_delta", index=0, delta=event("text_delta", text=piece))
    yield event("content_block_stop", index=0)
    yield event("message_delta", delta={"stop_reason": "end_turn"}, usage=USAGE)
    yield event("message_stop")


def openai_events(generate=True):
    item = event("message", id="msg_1", role="assistant", content=[])
    yield event("response.created", response={"id": "resp_1"})
    if generate:
        yield event("response.output_item.added", output_index=0, item=item)
        for piece in PIECES:
            yield event("response.output_text.delta", item_id="msg_1", delta=piece)
        whole = {**item, "content": [event("output_text", text=ANSWER)]}
        yield event("response.output_item.done", output_index=0, item=whole)
    usage = {**USAGE, "total_tokens": sum(USAGE.values())}
    yield event("response.completed", response={"id": "resp_1", "usage": usage})


def send_events(stream, request, events):
    stream.read_body(request)
    stream_events(stream, events)


def encode_event(each):
    return f"event: {each['type']}\ndata: {json.dumps(each)}\n\n".encode()


def stream_events(stream, events):
    stream.send(http1.encode("HTTP/1.1 200 OK", {**EVENTS, "Transfer-Encoding": "chunked"}))
    for each in events:
        stream.send(http1.chunk(encode_event(each)))
    stream.send(http1.last_chunk())


def anthropic_messages(stream, request):
    send_events(stream, request, anthropic_events())


def openai_responses_over_http(stream, request):
    if request["Upgrade"]:
        stream.send(http1.reply(b"", status="426 Upgrade Required"))
    else:
        send_events(stream, request, openai_events())


def read_frame(stream):
    """The opcode and payload of a client's frame (RFC 6455, section 5.2)."""

    def read(count):
        return b"".join(stream.pieces(count))

    first, second = read(2)
    length = second & 0x7F
    if length >= 126:
        length = int.from_bytes(read(2 if length == 126 else 8))
    mask = itertools.cycle(read(4))
    return first & 0x0F, bytes(byte ^ next(mask) for byte in read(length))


def answer_messages(stream, request, events_for):
    """Accepts a WebSocket, and sends events_for(message). Leaves the messages in request.body."""
    stream.send(websocket.switch(request))
    while (frame := read_frame(stream))[0] != CLOSE:
        if frame[0] == TEXT:
            request.body += frame[1]
            for each in events_for(json.loads(frame[1])):
                stream.send(websocket.frame(json.dumps(each).encode()))
    stream.send(bytes([FINAL | CLOSE, 0]))


def openai_responses_over_websocket(stream, request):
    answer_messages(stream, request, lambda message: openai_events(message.get("generate", True)))


class Spendthrift:
    """A model that never finishes: each turn calls a tool, and reports that it used TOKENS."""

    TOKENS = 10_000

    def __init__(self, has_websocket=True):
        self.has_websocket = has_websocket
        self.calls = 0

    def count(self):
        """A bound, in case nothing else stops the agent."""
        self.calls += 1
        assert self.calls < 20
        return f"call_{self.calls}"

    def anthropic(self, stream, request):
        id = self.count()
        usage = {"input_tokens": 10, "cache_read_input_tokens": 990, "output_tokens": 1}
        message = event("message", id=id, role="assistant", model="m", content=[], usage=usage)
        block = event("tool_use", id=id, name="Bash", input={})
        arguments = event("input_json_delta", partial_json=json.dumps({"command": "true"}))
        usage = {"output_tokens": self.TOKENS - 1000}
        events = [
            event("message_start", message=message),
            event("content_block_start", index=0, content_block=block),
            event("content_block_delta", index=0, delta=arguments),
            event("content_block_stop", index=0),
            event("message_delta", delta={"stop_reason": "tool_use"}, usage=usage),
            event("message_stop"),
        ]
        send_events(stream, request, events)

    def openai(self, stream, request):
        if not request["Upgrade"]:
            send_events(stream, request, self.openai_events({}))
        elif self.has_websocket:
            answer_messages(stream, request, self.openai_events)
        else:
            stream.send(http1.reply(b"", status="426 Upgrade Required"))

    def openai_events(self, message):
        id = self.count()
        yield event("response.created", response={"id": id})
        if message.get("generate", True):
            item = event("custom_tool_call", call_id=id, name="exec", input="text('more')")
            yield event("response.output_item.done", output_index=0, item=item)
        usage = {"input_tokens": 1000, "input_tokens_details": {"cached_tokens": 990}}
        usage |= {"output_tokens": self.TOKENS - 1000, "total_tokens": self.TOKENS}
        yield event("response.completed", response={"id": id, "usage": usage})
