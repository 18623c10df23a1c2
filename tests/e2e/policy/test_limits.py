"""The `limits` key: requests and uploaded bytes per period."""

import contextlib
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import HOST, OTHER_HOST, http1, http2, wait_for, websocket, wire
from lab.approvals import Operator
from lab.tunnels import BANNER, RawServer, receive

pytestmark = pytest.mark.any_user

PASSED, LIMITED = (200, None), (429, "limit")
CHUNKED = {"Transfer-Encoding": "chunked"}


def limit(policy, *limits):
    policy.document["limits"] = [{"rule": HOST, "per": "1h", **each} for each in limits]


def reload(server):
    before = server.output.count("reloaded")
    server.keyhole.policy.write()
    server.process.send_signal(signal.SIGHUP)
    wait_for(lambda: server.output.count("reloaded") > before, "the reload")
    assert "not reloaded" not in server.output


def count_passing(client, attempts):
    outcomes = [client.get().outcome for _ in range(attempts)]
    assert set(outcomes) <= {PASSED, LIMITED}
    return outcomes.count(PASSED)


@pytest.mark.leakcheck
def test_the_count_is_exact_across_workers_and_reloads(keyhole, policy, path, origin):
    limit(policy, {"requests": 25}, {"rule": "*", "requests": 1000})
    server = keyhole.serve("--workers", "4")
    clients = [server.connect() for _ in range(8)]
    with ThreadPoolExecutor(len(clients)) as pool:
        assert sum(pool.map(lambda client: count_passing(client, 6), clients)) == 25

    reply = clients[0].get()
    assert 3000 < int(reply["Retry-After"]) <= 3600 and reply["X-Should-Retry"] == "false"
    assert f"25 requests per 1h for {HOST}; try again in".encode() in reply.body
    refused = [record for record in keyhole.records(49) if record["reason"]]
    assert [(r["decision"], r["status"], r["rule"]) for r in refused] == [("deny", 429, HOST)] * 24

    # The refusals took nothing from "*", which is now the tighter one.
    for own, overall, expected in [(28, 1000, 3), (5, 1000, 0), (1000, 30, 2)]:
        limit(policy, {"rule": "*", "requests": overall}, {"requests": own})
        reload(server)
        assert count_passing(clients[0], 5) == expected
    assert len(origin.requests) == 30


def test_one_limit_spans_proxy_and_broker_and_counts_only_what_leaves(keyhole, policy, origin):
    policy.allow(OTHER_HOST)
    policy.secret()
    limit(policy, {"rule": "*", "requests": 2})
    server = keyhole.serve()
    for _ in range(3):
        assert server.get(host="unlisted.example.com").outcome == (403, "not-allowed")
        assert server.get(fields={"X-Api-Key": "other"}).outcome == (403, "foreign-credential")
    outcomes = [server.get(host=host).outcome for host in (HOST, OTHER_HOST) * 2]
    assert outcomes == [PASSED, PASSED, LIMITED, LIMITED]

    # The broker still knows of its one request, and says how long to wait.
    limit(policy, {"rule": "*", "requests": 1})
    reload(server)
    server.kill_child("proxy")
    reply = server.get()
    assert reply.outcome == LIMITED and 3000 < int(reply["Retry-After"]) <= 3600


def test_a_request_that_the_broker_holds_keeps_its_share_until_it_leaves(keyhole, policy, origin):
    policy.allow(OTHER_HOST)
    policy.secret()
    policy.document["ask"] = [f"POST {HOST}"]
    limit(policy, {"rule": "*", "requests": 1, "per": "200ms"})
    origin.routes["/slow"] = lambda stream, request: stream.is_closed()
    server, operator = keyhole.serve(), Operator(keyhole)
    client = server.connect()
    client.begin("POST", "/slow", body=b"x")
    operator.waiting(1)
    time.sleep(0.3)
    assert server.get(host=OTHER_HOST).outcome == LIMITED

    # It ages from when it leaves, and not from when the origin answers.
    operator.settle()
    wait_for(lambda: server.get(host=OTHER_HOST).outcome == PASSED, "the period to pass")
    assert "/slow" in origin.targets


def test_waiting_as_long_as_retry_after_says_is_enough(keyhole, policy, path, origin):
    limit(policy, {"requests": 1, "per": "1s"})
    client = keyhole.serve().connect()
    reply = wait_for(lambda: (each := client.get()).outcome == LIMITED and each, "a refusal")
    assert (reply["Retry-After"], reply["X-Should-Retry"]) == ("1", None)
    time.sleep(1)
    assert client.get().outcome == PASSED


@pytest.mark.leakcheck
def test_no_form_of_upload_gets_past_bytes_up(keyhole, policy, path, origin):
    names = ["declared", "head", "chunked", "trailers", "h2", "live"]
    limit(policy, *({"rule": f"{HOST}/{name}", "bytes_up": "10kB"} for name in names))
    server = keyhole.serve()

    never = server.connect().request("POST", "/declared", body=bytes(10_000))
    assert (never.outcome, never["Retry-After"], never["X-Should-Retry"]) == (
        LIMITED,
        None,
        "false",
    )
    assert origin.requests == []
    stalled = server.connect()
    stalled.begin("POST", "/declared", {"Content-Length": "6000"})
    wait_for(lambda: origin.requests, "the head")
    assert server.connect().request("POST", "/DECLARED/", body=bytes(6000)).outcome == LIMITED
    stalled.send(bytes(6000))
    assert stalled.read_reply().outcome == PASSED
    assert server.connect().request("POST", "/declared", body=bytes(3000)).outcome == PASSED

    assert server.get("/head?" + "x" * 6000).outcome == PASSED
    assert server.get("/head", {"X-Data": "x" * 6000}).outcome == LIMITED

    for target, rest in [
        ("/chunked", http1.chunk(bytes(6000)) + http1.last_chunk()),
        ("/trailers", http1.last_chunk({"X-Data": "x" * 6000})),
    ]:
        client = server.connect()
        client.begin("POST", target, CHUNKED)
        client.send(http1.chunk(bytes(6000)) + rest)
        assert client.read_reply().outcome == LIMITED

    client = http2.connect(server)
    number = client.open(http2.request_fields("POST", "/h2"), end=False)
    client.send_data(number, bytes(12_000), end=True)
    assert client.head(number).status == 429
    assert [each.target[:5] for each in origin.completed] == ["/decl", "/decl", "/head"]

    origin.routes["/live"] = websocket.echo
    peer = websocket.connect(server.connect())
    peer.send(message := os.urandom(6000))
    assert peer.receive() == message
    peer.send(os.urandom(6000))
    with pytest.raises(http1.Truncated):
        peer.stream.read_to_end()
    [record] = wait_for(lambda: [r for r in keyhole.records() if r["path"] == "/live"], "a record")
    assert record["reason"] == "limit" and 6000 < record["bytes_up"] < 10_000
    assert record["rule"] == f"{HOST}/live"


@pytest.mark.leakcheck
def test_a_reload_ends_an_upload_only_if_its_rest_no_longer_fits(keyhole, policy, path, origin):
    limit(policy, {"bytes_up": 10_000})
    server = keyhole.serve()
    client = server.connect()
    for number, (amount, expected) in enumerate([(4500, PASSED), (6000, LIMITED)]):
        client.begin("POST", "/", {"Content-Length": "4000"})
        wait_for(lambda: len(origin.requests) > number, "the head")
        limit(policy, {"bytes_up": amount})
        reload(server)
        client.send(bytes(4000))
        assert client.read_reply().outcome == expected
        limit(policy, {"bytes_up": 10_000})
        reload(server)
    assert len(origin.completed) == 1


@pytest.mark.leakcheck
def test_a_tunnel_is_counted_even_if_it_is_older_than_its_limit(keyhole, policy):
    def connect(early=b""):
        client = server.dial()
        client.send(http1.encode(f"CONNECT {HOST}:7000 HTTP/1.1", {"Host": HOST}) + early)
        return client, client.read_head().outcome

    policy.allow(f"tcp://{HOST}:7000")
    server = keyhole.serve()
    with contextlib.closing(RawServer()) as raw:
        raw.listen(7000)
        older, _ = connect()
        assert b"".join(older.pieces(len(BANNER))) == BANNER
        limit(policy, {"bytes_up": 1000, "requests": 2})
        reload(server)

        older.send(bytes(600))
        assert receive(older.socket, 600) == bytes(600)
        assert connect(early=bytes(600))[1] == LIMITED
        older.send(bytes(600))
        with pytest.raises(ConnectionResetError):
            older.socket.recv(1)
        assert [connect()[1], connect()[1]] == [PASSED, LIMITED]
    server.stop()
    refused = [record for record in keyhole.records(4) if record["reason"] == "limit"]
    assert sorted(record["bytes_up"] for record in refused) == [0, 0, 600]


def test_nobody_is_asked_past_a_limit_and_a_no_costs_nothing(keyhole, policy, path, origin):
    policy.document["ask"] = [f"POST {HOST}"]
    limit(policy, {"requests": 1, "bytes_up": 1000})
    server, operator = keyhole.serve(), Operator(keyhole)
    client = server.connect()
    for flags, expected in [(["--deny"], (403, "not-approved")), ([], PASSED)]:
        client.begin("POST", body=bytes(600))
        [approval] = operator.waiting(1)
        assert server.connect().request("POST", body=b"x").outcome == LIMITED
        assert operator.settle(*flags)["id"] == approval["id"]
        assert client.read_reply().outcome == expected
    assert client.request("POST", body=b"x").outcome == LIMITED
    assert operator.listing() == [] and len(origin.requests) == 1


@pytest.mark.usefixtures("puppet_proxy")
class TestCompromisedProxy:
    def test_it_cannot_use_a_key_past_a_limit(self, keyhole, policy, origin):
        key = ("X-Api-Key", policy.secret().placeholder)
        limit(policy, {"requests": 2, "bytes_up": 1000})
        client = keyhole.serve().dial()
        client.send(b"wire\n")
        link = wire.Wire(client)
        assert not link.request(key, target="/" + "x" * 1000)
        assert [link.request(key) for _ in range(4)] == [True, True, False, False]
        assert len(origin.requests) == 2


def test_run_and_check_tell_the_operator(keyhole, policy, origin):
    policy.allow(HOST)
    limit(policy, {"requests": 1}, {"rule": OTHER_HOST, "requests": 1})
    result = keyhole.command("check", "-c", policy.write())
    assert f'the limit on "{OTHER_HOST}" counts nothing' in result.stderr
    assert "2 limits, 1 warning" in result.stdout

    result = keyhole.run("curl", "-s", *(f"https://{HOST}/{name}" for name in "abc"))
    assert origin.targets == ["/a"]
    advice = f'limit (and 1 more like it); to allow more, raise the limit on "{HOST}"'
    assert f"refused GET https://{HOST}/b: {advice}" in result.stderr
