"""Tokens are read from a model's replies, and shown in the log, the metrics and a run's end."""

import json
import queue

import pytest
from websockets.frames import Opcode

from lab import DEADLINE, HOST, OTHER_HOST, http1, models, wait_for, websocket
from lab.models import CALL, JSON, event
from lab.monitoring import Monitor

pytestmark = pytest.mark.any_user

USAGE = {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 60}, "output_tokens": 9}
TOKENS = {"input": 100, "output": 9, "cached": 60}
COMPLETED = event("response.completed", response={"usage": USAGE})
WHOLE = json.dumps({"usage": USAGE}).encode()


def times(count):
    return {kind: count * tokens for kind, tokens in TOKENS.items()}


def scrape_tokens(monitor):
    samples = monitor.scrape()
    return {kind: samples[f'tokens_total{{policy="policy",kind="{kind}"}}'] for kind in TOKENS}


def summarize(keyhole):
    lines = keyhole.command("log", "--summary", "--json", keyhole.audit).stdout.splitlines()
    return {each["host"]: (each["requests"], each.get("tokens")) for each in map(json.loads, lines)}


@pytest.fixture
def metered(policy):
    """A limit makes any host's replies count, and this one is never reached."""
    policy.document["limits"] = [{"rule": HOST, "tokens": 10**9, "per": "1d"}]


@pytest.mark.leakcheck
def test_only_what_a_call_reports_is_counted(keyhole, policy, path, origin, metered):
    policy.allow(OTHER_HOST)
    gemini = {"usageMetadata": {"promptTokenCount": 100, "cachedContentTokenCount": 60}}
    gemini["usageMetadata"]["totalTokenCount"] = 109
    large = json.dumps({"output": '\\"}' * 500_000, "usage": USAGE}).encode()
    counted = {
        "/whole": http1.reply(WHOLE, JSON),
        "/large": http1.reply(large, {"Content-Type": "Application/JSON; charset=utf-8"}),
        "/events": http1.reply(models.encode_event(COMPLETED), models.EVENTS),
        "/no-last-event": http1.reply(f"data: {json.dumps(gemini)}\r\n\r\n".encode() * 2),
        "/after-hints": http1.encode("HTTP/1.1 103 Early Hints") + http1.reply(WHOLE, JSON),
    }
    ignored = {
        "/transcript": http1.reply(WHOLE, {"Content-Type": "text/plain"}),
        "/range": http1.reply(WHOLE, JSON, "206 Partial Content"),
        "/v1/responses/resp_1/cancel": http1.reply(WHOLE, JSON),
        "/v1/chat/completions/chatcmpl-1": http1.reply(WHOLE, JSON),
    }
    origin.routes.update(counted | ignored)
    monitor = Monitor()
    server = keyhole.serve(*monitor.flags)
    client = server.connect()
    for target, sent in origin.routes.items():
        reply = client.request("POST", target, {**JSON, "Accept-Encoding": "gzip"}, CALL)
        reply = client.read_reply() if reply.status == 103 else reply
        assert reply.body and sent.endswith(b"\r\n\r\n" + reply.body)
        assert origin.requests[-1]["Accept-Encoding"] == "identity"
    assert client.get("/whole").body == WHOLE
    other = server.connect(OTHER_HOST).request("POST", "/whole", {"Accept-Encoding": "br"}, CALL)
    assert other.body == WHOLE and origin.requests[-1]["Accept-Encoding"] == "br"

    records = [each for each in keyhole.records(11) if "tokens" in each]
    assert [(each["path"], each["tokens"]) for each in records] == [(t, TOKENS) for t in counted]
    assert scrape_tokens(monitor) == times(5)
    assert summarize(keyhole) == {HOST: (10, times(5)), OTHER_HOST: (1, None)}
    rows = keyhole.command("log", keyhole.audit).stdout
    assert rows.count("tokens: 100 in (60 cached), 9 out\n") == rows.count("tokens:") == 5
    table = keyhole.command("log", "--summary", keyhole.audit).stdout.splitlines()
    assert table[1].startswith(HOST) and table[2] == "  tokens: 500 in (300 cached), 45 out"


def test_a_stream_is_not_held_back_and_counts_if_cut_short(keyhole, path, origin, metered):
    start = event("message_start", message={"usage": {"input_tokens": 7, "output_tokens": 1}})
    whole = models.encode_event(start)
    pieces = queue.Queue()

    def answer(stream, request):
        stream.read_body(request)
        stream.send(http1.encode("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"}))
        while piece := pieces.get(timeout=DEADLINE):
            stream.send(http1.chunk(piece))

    origin.routes["/"] = answer
    client = keyhole.serve().connect()
    client.begin("POST", "/", JSON, CALL)
    body = client.body_pieces(client.read_head())
    for piece in whole.partition(b'"input_tokens"'):
        pieces.put(piece)
        while piece:
            assert piece.startswith(arrived := next(body))
            piece = piece.removeprefix(arrived)
    client.close()
    assert keyhole.records(1)[0]["tokens"] == {"input": 7, "output": 1, "cached": 0}
    pieces.put(None)


def test_a_websockets_tokens_count_at_once_and_outlive_a_crash(keyhole, path, origin, metered):
    created = event("response.created", response={"status": "in_progress", "usage": USAGE})
    text = json.dumps(COMPLETED).encode()
    response = websocket.frame(json.dumps(created).encode())
    response += websocket.frame(text[:60], final=False) + websocket.frame(b"}}", Opcode.PING)
    response += websocket.frame(text[60:], Opcode.CONT)
    origin.routes["/v1/responses"] = websocket.sending(response * 3)
    monitor = Monitor()
    server = keyhole.serve(*monitor.flags)

    def listen(responses_before):
        peer = websocket.connect(server.connect(), "/v1/responses")
        assert [json.loads(peer.receive()) for _ in range(6)] == [created, COMPLETED] * 3
        wait_for(lambda: scrape_tokens(monitor) == times(responses_before + 3), "the tokens")
        return peer

    listen(0).stream.close()
    assert keyhole.records(1)[0]["tokens"] == times(3)
    assert origin.requests[0]["Sec-WebSocket-Extensions"] is None
    peer = listen(3)
    server.kill_child("proxy" if path == "direct" else "broker")
    peer.stream.close()
    server.stop()
    assert summarize(keyhole) == {HOST: (2, times(6))}
