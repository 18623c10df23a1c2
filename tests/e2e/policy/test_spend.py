"""A `tokens` limit holds, however a client makes its calls and whenever it hangs up."""

import json
import threading

import pytest

from lab import DEADLINE, HOST, http1, http2, models, websocket
from lab.models import JSON, event

pytestmark = pytest.mark.any_user

PASSED, LIMITED = (200, None), (429, "limit")
CANCEL = 8  # RFC 9113, section 7
MESSAGES, RESPONSES = "/v1/messages", "/v1/responses"
# Three such calls leave a little of the limit, if each is charged what it might have used.
LIMIT, MOST = 10_000, 3_000
CALL = json.dumps({"model": "m", "max_tokens": MOST, "messages": []}).encode()
CREATE = json.dumps(event("response.create", max_output_tokens=MOST)).encode()


@pytest.fixture
def server(keyhole, policy, path):
    policy.document["limits"] = [{"rule": HOST, "tokens": LIMIT, "per": "1d"}]
    policy.document["server_tools"] = {HOST: []}
    return keyhole.serve("--workers", "2")


def usage(count):
    return {"input_tokens": 10, "output_tokens": count - 10}


def using(count):
    return http1.reply(json.dumps({"usage": usage(count)}).encode(), JSON)


def completed(count):
    return event("response.completed", response={"usage": usage(count)})


def stalling(*events):
    """A route that sends these events, and never ends the stream."""

    def route(stream, request):
        stream.read_body(request)
        stream.send(http1.encode("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"}))
        stream.send(http1.chunk(b"".join(map(models.encode_event, events))))
        stream.read_to_end()

    return route


def call(server, target=MESSAGES):
    return server.connect().request("POST", target, JSON, CALL)


def hang_up(server, records):
    """Makes a call, reads what there is of the answer and leaves. Returns the reply's outcome."""
    client = server.connect()
    client.begin("POST", MESSAGES, JSON, CALL)
    head = client.read_head()
    if head.status == 200:
        client.read_until(b"\n\n")
    client.close()
    server.keyhole.records(records)
    return head.outcome


@pytest.mark.leakcheck
def test_calls_are_charged_what_they_report(server, origin):
    origin.routes[MESSAGES + "/count_tokens"] = http1.reply(b'{"input_tokens": 50000}', JSON)
    origin.routes[RESPONSES + "/resp_1"] = using(LIMIT)
    origin.routes[RESPONSES] = http1.reply(b"{}", JSON, "400 Bad Request")
    for _ in range(5):
        assert call(server, MESSAGES + "/count_tokens").outcome == PASSED
        assert server.get(RESPONSES + "/resp_1").outcome == PASSED
        assert call(server, RESPONSES).outcome == (400, None)

    origin.routes[MESSAGES] = stalling(completed(1000))
    assert [hang_up(server, 16 + number) for number in range(5)] == [PASSED] * 5
    origin.routes[MESSAGES] = using(1000)
    assert [call(server).outcome for _ in range(6)] == [PASSED] * 5 + [LIMITED]
    assert call(server)["X-Should-Retry"] == "false"


@pytest.mark.parametrize("reported, passing", [(10, 4), (6000, 2)])
def test_hanging_up_costs_all_that_the_call_might_have_used(server, origin, reported, passing):
    start = event("message_start", message={"usage": usage(reported)})
    origin.routes[MESSAGES] = stalling(start)
    outcomes = [hang_up(server, 1 + number) for number in range(passing + 1)]
    assert outcomes == [PASSED] * passing + [LIMITED]


def test_a_reply_that_cannot_be_read_costs_the_same(server, origin):
    body = json.dumps({"usage": usage(10)}).encode()
    echo = json.dumps({"metadata": {"usage": usage(10)}}).encode()
    for number, reply in enumerate(
        [
            http1.reply(echo, JSON),
            http1.reply(body, {"Content-Type": "text/plain"}),
            http1.reply(b'data: {"choices": []}\n\ndata: [DONE]\n\n', models.EVENTS),
            http1.reply(b'{"status": "queued", "usage": {"total_tokens": 0}}', JSON),
        ]
    ):
        origin.routes[MESSAGES] = reply
        assert call(server).outcome == PASSED
        server.keyhole.records(number + 1)
    assert call(server).outcome == LIMITED


def test_parallel_calls_get_no_more_than_calls_in_turn(server, origin):
    may_answer = threading.Event()

    def answer(stream, request):
        stream.read_body(request)
        head, mark, body = using(MOST).partition(b"\r\n\r\n")
        stream.send(head + mark)
        assert may_answer.wait(DEADLINE)
        stream.send(body)

    origin.routes[MESSAGES] = answer
    clients = [server.connect() for _ in range(12)]
    for client in clients:
        client.begin("POST", MESSAGES, JSON, CALL)
    heads = [client.read_head() for client in clients]
    may_answer.set()
    assert sorted(head.outcome for head in heads) == [PASSED] * 4 + [LIMITED] * 8
    for client, head in zip(clients, heads):
        client.read_body(head)
    assert call(server)["X-Should-Retry"] == "false" and len(origin.requests) == 4


def test_resetting_http2_streams_before_any_reply_costs_the_same(server, origin2):
    client = http2.connect(server)
    fields = [("content-type", "application/json")]

    def begin():
        number = client.open(http2.request_fields("POST", MESSAGES, fields), end=False)
        client.send_data(number, CALL, end=True)
        return number

    begin()
    upstream = origin2.next_peer()
    assert upstream.whole(1)["accept-encoding"] == "identity"
    upstream.reply(1, json.dumps({"usage": usage(2000)}).encode(), fields)
    assert client.whole(1).status == 200
    for count, number in enumerate((3, 5, 7), 2):
        assert begin() == number
        assert upstream.whole(number).body == CALL
        client.reset(number, CANCEL)
        server.keyhole.records(count)
    refusal = client.whole(begin())
    assert (refusal.status, refusal["x-should-retry"]) == (429, "false")


def open_socket(server, origin, events_for):
    origin.routes[RESPONSES] = lambda *both: models.answer_messages(*both, events_for)
    return websocket.connect(server.connect(), RESPONSES)


def ask(peer, message=CREATE):
    """Sends a message, and returns the next event."""
    peer.connection.send_text(message)
    peer.flush()
    return json.loads(peer.receive())


def read_limit(answer):
    """The status and the headers, by which Codex decides whether to try again."""
    assert (answer["type"], answer["error"]["code"]) == ("error", "limit")
    return answer["status"], answer.get("headers")


def test_each_response_on_a_websocket_ends_one_call(server, origin):
    refusal = event("error", status=429, error={"message": "slow down"})
    answers = iter([refusal] * 5 + [completed(2000)] * 5)
    peer = open_socket(server, origin, lambda _: [next(answers)])
    assert [ask(peer) for _ in range(10)] == [refusal] * 5 + [completed(2000)] * 5
    assert read_limit(ask(peer)) == (400, None) and origin.only_request.body == CREATE * 10
    assert call(server).outcome == LIMITED


def test_no_message_frees_an_open_call_of_its_charge(server, origin):
    """The origin never ends a large call. It ends a small one at once, and rejects a cancel."""
    small = json.dumps(event("response.create", max_output_tokens=16)).encode()
    cancel = json.dumps(event("response.cancel")).encode()
    created, rejected = event("response.created"), event("error", error={"message": "no such id"})
    answers = {CREATE: created, small: completed(16), cancel: rejected}
    for number in range(3):
        peer = open_socket(server, origin, lambda each: [answers[json.dumps(each).encode()]])
        assert {message: ask(peer, message) for message in answers} == answers
        peer.stream.close()
        server.keyhole.records(number + 1)
    peer = open_socket(server, origin, lambda _: [created])
    assert ask(peer) == created and read_limit(ask(peer)) == (429, {"retry-after": "5"})
