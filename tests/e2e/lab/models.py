"""Routes for an Origin that stream one fixed answer as the model vendors' APIs do."""

import base64
import hashlib
import itertools
import json

from lab import http1

PIECES = ("The stand-in ", "has ", "FINISHED")
ANSWER = "".join(PIECES)
# A terminal program draws other things between pieces, and leaves out letters that are already in
# their place. So this one is in capitals.
LAST_PIECE = PIECES[-1]
USAGE = {"input_tokens": 3, "output_tokens": 3}
JSON = {"Content-Type": "application/json"}
EVENTS = {"Content-Type": "text/event-stream"}
CALL = b'{"model": "m", "max_tokens": 100, "messages": []}'

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"  # RFC 6455, section 1.3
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


def text_frame(text):
    payload = text.encode()
    size = len(payload)
    length = bytes([size]) if size < 126 else bytes([126]) + size.to_bytes(2)
    return bytes([FINAL | TEXT]) + length + payload


def openai_responses_over_websocket(stream, request):
    """Leaves the client's messages in request.body."""
    digest = hashlib.sha1((request["Sec-WebSocket-Key"] + WEBSOCKET_GUID).encode()).digest()
    fields = {"Connection": "Upgrade", "Upgrade": "websocket"}
    fields["Sec-WebSocket-Accept"] = base64.b64encode(digest).decode()
    stream.send(http1.encode("HTTP/1.1 101 Switching Protocols", fields))
    while (frame := read_frame(stream))[0] != CLOSE:
        if frame[0] == TEXT:
            request.body += frame[1]
            for each in openai_events(json.loads(frame[1]).get("generate", True)):
                stream.send(text_frame(json.dumps(each)))
    stream.send(bytes([FINAL | CLOSE, 0]))
