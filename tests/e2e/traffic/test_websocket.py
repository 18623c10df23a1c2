"""WebSocket: the handshake, the stream that follows it, and the scrubbing of messages."""

import os
import ssl
import time

import pytest
from websockets.frames import Opcode

from lab import CHILDREN, HOST, OTHER_HOST, http1, processes, wait_for, websocket, wire
from lab.websocket import OFFER, frame

pytestmark = pytest.mark.any_user

SMUGGLED = f"GET /private HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode()


@pytest.fixture
def origin(origin):
    origin.routes["/live"] = websocket.echo
    return origin


@pytest.mark.leakcheck
def test_messages_and_closes_pass_both_ways(keyhole, proxy, path, origin):
    # An origin that prefers HTTP/2 must not be offered it for an upgrade.
    origin.context.set_alpn_protocols(["h2", "http/1.1"])
    peer = websocket.connect(proxy.connect())
    assert len(peer.connection.extensions) == (path == "direct")
    for message in (b"", b"word", os.urandom(200), os.urandom(1 << 20)):
        peer.send(message)
        assert peer.receive() == message
    assert origin.connections[0].socket.selected_alpn_protocol() != "h2"
    peer.close(1000)
    assert peer.receive() is None and peer.connection.close_rcvd.code == 1000
    assert peer.stream.read_to_end() == b""

    peer = websocket.connect(proxy.connect())
    peer.send(b"bye")
    assert peer.receive() is None and peer.connection.close_rcvd.code == 4000
    assert peer.stream.read_to_end() == b""

    origin.routes["/sink"] = websocket.sending()
    client = proxy.connect()
    assert client.get("/sink", OFFER).status == 101
    client.send(b"last words")
    client.finish()
    wait_for(lambda: origin.requests[-1].body == b"last words", "the origin to see the close")

    records = keyhole.records(3)
    assert [(record["status"], record["decision"]) for record in records] == [(101, "allow")] * 3
    assert min(records[0]["bytes_up"], records[0]["bytes_down"]) > 1 << 20


@pytest.mark.leakcheck
def test_the_key_goes_into_the_handshake_and_out_of_messages(keyhole, policy, origin):
    secret = policy.secret()
    key, stars = secret.value.encode(), b"*" * len(secret.value)
    origin.routes["/leak"] = websocket.sending(
        frame(key)
        + frame(b"bad key " + key[:9], final=False)
        + frame(b"there?", Opcode.PING)
        + frame(key[9:], Opcode.CONT)
        + frame(b"\x03\xf0" + key, Opcode.CLOSE)
    )
    fields = {"Authorization": f"Bearer {secret.placeholder}"}
    peer = websocket.connect(keyhole.serve().connect(), "/leak", fields)
    assert origin.only_request["Authorization"] == f"Bearer {secret.value}"
    assert origin.only_request["Sec-WebSocket-Extensions"] is None
    assert [peer.receive() for _ in range(3)] == [stars, b"bad key " + stars, None]
    assert peer.connection.close_rcvd.reason == stars.decode()
    peer.stream.finish()
    record = keyhole.records(1)[0]
    assert (record["secrets"], record["scrubbed"], record["scrub_hits"]) == (["KEY"], ["KEY"], 3)


@pytest.mark.leakcheck
def test_what_cannot_be_scrubbed_ends_only_its_own_connection(keyhole, policy, origin):
    policy.secret()
    server = keyhole.serve()
    bystander = websocket.connect(server.connect())
    origin.routes["/bad"] = websocket.sending(changes={"Sec-WebSocket-Extensions": "x"})
    assert server.get("/bad", OFFER).outcome == (502, "origin-malformed")
    for bad in (b"\xc1\x01x", b"\x81\x81maskx"):
        origin.routes["/bad"] = websocket.sending(frame(b"good") + bad)
        peer = websocket.connect(server.connect(), "/bad")
        assert peer.receive() == b"good"
        assert peer.stream.is_closed()
    assert [record["reason"] for record in keyhole.records(3)] == ["origin-malformed"] * 3
    bystander.send(b"still here")
    assert bystander.receive() == b"still here"


def test_grpc_messages_and_trailers_are_scrubbed(keyhole, policy, origin):
    secret = policy.secret()
    prefix = b"\0" + len(secret.value).to_bytes(4, "big")
    grpc = {"Content-Type": "application/grpc"}
    head = http1.reply(None, {**grpc, "Transfer-Encoding": "chunked"})
    start = head + http1.chunk(prefix + secret.value.encode())
    origin.routes["/call"] = start + http1.last_chunk({"grpc-message": secret.value})
    origin.routes["/packed"] = start + http1.chunk(b"\1\0\0\0\1x") + http1.last_chunk()
    client = keyhole.serve().connect()
    reply = client.request("POST", "/call", {**grpc, "grpc-accept-encoding": "gzip"}, bytes(5))
    stars = "*" * len(secret.value)
    assert (reply.body, reply.trailers) == (prefix + stars.encode(), [("grpc-message", stars)])
    assert origin.only_request["grpc-accept-encoding"] == "identity"
    with pytest.raises(http1.Truncated):
        client.request("POST", "/packed", grpc, bytes(5))
    assert keyhole.records(2)[1]["reason"] == "origin-malformed"


def test_a_rule_for_reading_permits_no_upgrade(keyhole, policy, origin):
    policy.allow(f"GET {HOST}/read", f"WEBSOCKET {HOST}/live")
    client = keyhole.serve().connect()
    assert client.get("/read", OFFER).outcome == (403, "not-allowed")
    assert client.get("/live").outcome == (403, "not-allowed")
    assert origin.requests == []
    assert client.get("/live", OFFER).status == 101


@pytest.mark.leakcheck
def test_only_a_valid_101_makes_a_stream(keyhole, policy, path, origin):
    policy.deny(f"{HOST}/private")
    server = keyhole.serve()

    def expect_http(target, fields, outcome):
        client = server.connect()
        client.send(client.encode("GET", target, fields) + SMUGGLED)
        assert client.read_reply().outcome == outcome, fields
        assert client.read_reply().outcome == (403, "denied")
        assert client.get("/after").body == b"ok"

    origin.routes["/no"] = http1.reply(status="426 Upgrade Required", fields=websocket.UPGRADE)
    expect_http("/no", OFFER, (426, None))
    expect_http("/", OFFER, (200, None))

    for changes in [
        {"Sec-WebSocket-Accept": "A" * 27 + "="},
        {"Sec-WebSocket-Accept": None},
        {"Upgrade": "h2c"},
        {"Connection": None},
        {"Transfer-Encoding": "chunked"},
    ]:
        origin.routes["/forged"] = websocket.sending(changes=changes)
        expect_http("/forged", OFFER, (502, "origin-malformed"))

    origin.routes["/eager"] = websocket.sending()
    expect_http("/eager", websocket.UPGRADE, (502, "origin-malformed"))
    for other in ("h2c", "websocket, h2c", "TLS/1.3"):
        expect_http("/eager", {**OFFER, "Upgrade": other}, (502, "origin-malformed"))
        assert origin.requests[-2]["Upgrade"] is None

    assert "/private" not in origin.targets
    assert not any(request.body for request in origin.requests)


def test_early_bytes_wait_for_the_101(proxy, origin):
    def route(stream, request):
        stream.send(http1.reply(None, status="103 Early Hints"))
        stream.send(websocket.switch(request, {"Content-Length": "1"}) + frame(b"hello"))
        request.body = stream.read_to_end()

    origin.routes["/hints"] = route
    client = proxy.connect()
    client.send(client.encode("GET", "/hints", OFFER) + b"early")
    assert client.read_head().status == 103
    assert client.read_head()["Content-Length"] is None
    assert client.read_until(b"hello") == frame(b"hello")
    client.finish()
    wait_for(lambda: origin.only_request.body == b"early", "the early bytes")


def test_a_stream_outlives_every_timeout_but_that_for_silence(keyhole, policy, origin):
    policy.secret()
    policy.allow(OTHER_HOST)
    policy.timeouts(idle="700ms", head="700ms", reply="2s")
    server = keyhole.serve()
    assert server.ca  # Fetched now, and not while a short timeout runs.
    peers = [websocket.connect(server.connect(host)) for host in (HOST, OTHER_HOST)]
    for _ in range(3):
        time.sleep(0.75)
        for peer in peers:
            peer.send(b"tick")
            assert peer.receive() == b"tick"
    assert all(peer.stream.is_closed() for peer in peers)
    assert [record["reason"] for record in keyhole.records(2)] == ["timeout"] * 2


@pytest.mark.release
def test_an_idle_websocket_costs_under_64_kibibytes(keyhole, proxy, origin):
    count, message = 200, frame(b"x" * 70_000)
    origin.routes["/idle"] = websocket.sending(message)
    pids = [proxy.pid(process) for process in ("supervisor", *CHILDREN)]

    def memory_after_opening(count):
        for _ in range(count):
            client = proxy.connect()
            assert client.get("/idle", OFFER).status == 101
            client.send(message)
            assert b"".join(client.pieces(len(message))) == message
        return sum(processes.kibibytes(pid, "VmRSS") for pid in pids)

    before = memory_after_opening(5)
    each = (memory_after_opening(count) - before) / count
    print(f"{each:.1f} KiB for each idle WebSocket")
    # From 3.5, OpenSSL keeps a post-quantum key for each connection, which adds about 9 KiB.
    assert each < 64 + (10 if ssl.OPENSSL_VERSION_INFO >= (3, 5) else 0)


@pytest.mark.usefixtures("puppet_proxy")
class TestCompromisedProxy:
    def test_it_cannot_send_data_without_the_origins_101(self, keyhole, policy, origin):
        def never_answer(stream, request):
            request.body = stream.read_to_end()

        policy.secret(to=[f"WEBSOCKET {HOST}/live"])
        origin.routes["/live"] = never_answer
        server = keyhole.serve()
        client = server.dial()
        client.send(b"wire\n")
        fields = [("Sec-WebSocket-Key", websocket.KEY)]
        link = wire.Wire(client)
        assert not link.request(*fields, target="/live", method="POST", upgrade=True)

        client.send(wire.opening(2) + wire.head(2, fields, target="/live", upgrade=True))
        wait_for(lambda: origin.requests, "the handshake")
        server.expected_restarts += 1
        client.send(wire.data(2, SMUGGLED))
        wait_for(lambda: "restarting" in server.output, "a restart")
        assert "the broker found a breach" in server.output
        origin.stop()
        assert origin.only_request.body == b"" and not origin.connections[0].pending
