"""What a model call reserves of a `tokens` limit. test_spend.py covers the usage in replies."""

import json
import signal
import struct

import pytest

from lab import HOST, OTHER_HOST, http1, models, wait_for, websocket
from lab.models import CALL, JSON, event

pytestmark = pytest.mark.any_user

PASSED, LIMITED = (200, None), (429, "limit")
ESTIMATE = len(CALL) + 100
UNSTATED_OUTPUT = 128_000
CREATE = json.dumps(event("response.create", max_output_tokens=50)).encode()


def limit(policy, rule=HOST, is_read=True, **amounts):
    """keyhole reads the requests to a host under server_tools, and only the head of any other."""
    policy.document["limits"] = [{"rule": rule, "per": "1h", **amounts}]
    if is_read:
        policy.document["server_tools"] = {HOST: []}


def spent(keyhole):
    """By the one counter, whichever process has it. docs/formats.md has the layout."""
    records = [each.read_bytes()[2048:][-2048:] for each in (keyhole.state / "counts").iterdir()]
    return sum(sum(struct.unpack("!256Q", each)[5:126:2]) for each in records if each)


def usage(tokens):
    return {"input_tokens": tokens - 1, "output_tokens": 1}


def using(tokens):
    return http1.reply(json.dumps({"usage": usage(tokens)}).encode(), JSON)


def stall(stream, request):
    stream.read_body(request)
    stream.send(http1.encode("HTTP/1.1 200 OK", {**models.EVENTS, "Transfer-Encoding": "chunked"}))
    stream.is_closed()


def call(server, target="/v1/messages", host=HOST):
    return server.connect(host).request("POST", target, JSON, CALL)


def begin_call(server, target="/v1/responses"):
    client = server.connect()
    client.begin("POST", target, JSON, CALL)
    assert client.read_head().outcome == PASSED
    return client


def test_a_failed_call_is_free_unless_the_model_may_be_at_work(keyhole, policy, origin):
    policy.secret()
    limit(policy, tokens="1k")
    server = keyhole.serve()
    for status in (429, 500, 503, 529, 504):
        origin.routes["/v1/messages"] = http1.reply(b"{}", JSON, f"{status} Failed")
        assert call(server).outcome == (status, None)
    keyhole.records(5)
    assert spent(keyhole) == ESTIMATE


@pytest.mark.leakcheck
def test_parallel_calls_wait_and_hanging_up_costs_the_estimate(keyhole, policy, path, origin):
    limit(policy, tokens=2 * ESTIMATE)
    origin.routes["/v1/responses"] = stall
    server = keyhole.serve()
    clients = [begin_call(server) for _ in range(2)]
    reply = call(server)
    assert (reply.outcome, reply["Retry-After"], reply["X-Should-Retry"]) == (LIMITED, "5", None)
    assert b"calls that are still open" in reply.body and spent(keyhole) == 0

    for client in clients:
        client.close()
    wait_for(lambda: spent(keyhole) == 2 * ESTIMATE, "the charge")
    assert call(server)["X-Should-Retry"] == "false" and len(origin.requests) == 2


def test_calls_to_an_unknown_gateway_are_judged_by_their_heads(keyhole, policy, origin):
    policy.allow(HOST, OTHER_HOST, "closed.example.com:1")
    limit(policy, "*", is_read=False, tokens=UNSTATED_OUTPUT + 1000)
    origin.routes["/odd"] = using(1000)
    server = keyhole.serve()
    assert call(server, "/upload", OTHER_HOST).outcome == PASSED
    unsent = server.connect("closed.example.com", 1).request("POST", "/v1/messages", JSON, CALL)
    assert unsent.status == 502
    assert call(server, "/odd").outcome == PASSED and spent(keyhole) == 1000

    # A whole reply with no usage, as a chat stream is unless the client asks for it.
    assert call(server, "/v1/chat/completions").outcome == PASSED
    wait_for(lambda: spent(keyhole) == 1000 + len(CALL) + UNSTATED_OUTPUT, "the charge")
    assert [call(server, each).outcome for each in ("/odd", "/v1/messages")] == [LIMITED] * 2


def test_a_call_that_is_open_at_a_reload_is_still_charged(keyhole, policy, path, origin):
    def reload(count):
        policy.write()
        server.process.send_signal(signal.SIGHUP)
        wait_for(lambda: server.output.count("reloaded") == count, "the reload")

    origin.routes["/v1/responses"] = stall
    policy.document["server_tools"] = {HOST: []}
    server = keyhole.serve()
    older = begin_call(server)
    limit(policy, tokens=1000)
    reload(1)
    assert older.is_closed()

    client = begin_call(server)
    limit(policy, tokens=10)
    reload(2)
    assert call(server)["Retry-After"] == "5"
    client.close()
    wait_for(lambda: spent(keyhole) == ESTIMATE, "the charge")


def answer_calls(stream, request):
    """Each uses 10 tokens. One that continues a response is never answered."""

    def events_for(message):
        is_answered = not message.get("previous_response_id")
        response = {"id": "resp_1", "usage": usage(10)}
        return [event("response.completed", response=response)] * is_answered

    models.answer_messages(stream, request, events_for)


def send(peer, message=CREATE):
    peer.connection.send_text(message)
    peer.flush()


def count_answers(server):
    peer = websocket.connect(server.connect(), "/v1/responses")
    for count in range(9):
        send(peer)
        try:
            if b"response.completed" not in (peer.receive() or b""):
                break
        except (http1.Truncated, ConnectionError):
            break
    return count


@pytest.mark.leakcheck
@pytest.mark.parametrize(
    "amount, is_read", [({"requests": 3}, True), ({"tokens": 25}, True), ({"tokens": 25}, False)]
)
def test_each_call_on_a_websocket_counts_as_a_post(keyhole, policy, origin, amount, is_read):
    policy.secret()
    limit(policy, f"POST {HOST}/v1/responses", is_read, **amount)
    origin.routes["/v1/responses"] = answer_calls
    server = keyhole.serve()
    assert count_answers(server) == 3 and origin.only_request.body == CREATE * 3
    handshake = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    handshake["Sec-WebSocket-Key"] = "A" * 22 + "=="
    assert server.get("/v1/responses", handshake).outcome == LIMITED


def test_speech_that_the_model_answers_unasked_stops_at_the_limit(keyhole, policy, origin):
    policy.allow(HOST)
    limit(policy, tokens=25)
    done = event("response.done", response={"usage": usage(10)})
    origin.routes["/v1/realtime"] = lambda *both: models.answer_messages(*both, lambda _: [done])
    peer = websocket.connect(keyhole.serve().connect(), "/v1/realtime")
    speech = json.dumps(event("input_audio_buffer.append", audio="AAAA")).encode()
    answers = []
    for message in (CREATE, speech, speech, speech):
        send(peer, message)
        answers.append(json.loads(peer.receive()))
    assert answers[:3] == [done] * 3 and answers[3]["error"]["code"] == "limit"
    assert origin.only_request.body == CREATE + speech * 2


def test_input_that_the_vendor_keeps_is_part_of_the_estimate(keyhole, policy, origin):
    policy.secret()
    limit(policy, tokens="9M")
    origin.routes["/v1/responses"] = answer_calls
    server = keyhole.serve()
    expected = 0
    # Only the size of the response that has just ended on this WebSocket is known.
    for members, stored in [
        (b'"previous_response_id": "resp_1"', 10),
        (b'"previous_response_id": "resp_10"', 10**6),
        (b'"previous_response_id": "resp_2", "previous_response_id": "resp_1"', 10**6),
        (b'"previous_response_id": "resp_1", "input": [{"file_id": "file-1"}]', 10**6),
    ]:
        peer = websocket.connect(server.connect(), "/v1/responses")
        send(peer)
        assert b"response.completed" in peer.receive()
        continued = CREATE.replace(b"}", b", " + members + b"}")
        send(peer, continued)
        wait_for(lambda: origin.requests[-1].body.endswith(continued), "the second call")
        peer.stream.close()
        expected += 10 + len(continued) + 50 + stored
        wait_for(lambda: spent(keyhole) == expected, f"the charge for {members}")

    for members, stored in [
        ({"previous_response_id": None}, 0),
        ({"previous_response_id": "resp_1"}, 10**6),
        ({"conversation": {"id": "conv_1"}}, 10**6),
        ({"cachedContent": "cachedContents/a"}, 10**6),
        ({"input": [{"content": [{"type": "input_file", "file_id": "file-1"}]}]}, 10**6),
    ]:
        body = json.dumps({"max_tokens": 50, **members}).encode()
        assert server.connect().request("POST", "/v1/messages", JSON, body).outcome == PASSED
        expected += len(body) + 50 + stored
        wait_for(lambda: spent(keyhole) == expected, f"the charge for {members}")
