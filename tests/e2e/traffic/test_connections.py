"""Pooled origin connections, and peers that stall or vanish."""

import concurrent.futures
import os
import socket
import threading

import pytest

from lab import DEADLINE, HOST, OTHER_HOST, http1, wait_for

pytestmark = pytest.mark.leakcheck

MEBIBYTE = bytes(1 << 20)


def connections_used(origin):
    return [request.connection for request in origin.requests]


def close_without_reply_once(origin, path):
    def drop(stream, request):
        stream.read_body(request)
        del origin.routes[path]
        stream.close()

    origin.routes[path] = drop


class LongReply:
    """A route that sends up to 256 MiB, and notes when the peer has stopped reading or gone."""

    def __init__(self):
        self.stalled, self.ended = threading.Event(), threading.Event()

    def __call__(self, stream, request):
        stream.send(http1.encode("HTTP/1.1 200 OK", {"Content-Length": 256 * len(MEBIBYTE)}))
        stream.socket.settimeout(0.1)
        try:
            for _ in range(256 * 64):
                self.send_block(stream)
        finally:
            self.ended.set()

    def send_block(self, stream):
        while True:
            try:
                return stream.socket.send(MEBIBYTE[:16384])
            except TimeoutError:
                self.stalled.set()


def test_clients_share_one_pooled_connection(proxy, origin):
    for _ in range(3):
        client = proxy.connect()
        assert [client.get().body for _ in range(3)] == [b"ok"] * 3
    assert connections_used(origin) == [0] * 9


def test_two_hosts_at_one_address_share_no_connection(keyhole, policy, origin):
    policy.allow(HOST, OTHER_HOST)
    server = keyhole.serve()
    assert [server.get(host=host).status for host in (HOST, OTHER_HOST)] == [200, 200]
    assert connections_used(origin) == [0, 1]


@pytest.mark.parametrize(
    "first",
    [http1.reply(fields={"Connection": "close"}), http1.reply() + http1.reply(b"unasked")],
    ids=["close", "surplus"],
)
def test_a_spoilt_connection_is_not_reused(proxy, origin, first):
    origin.routes["/first"] = first
    assert [proxy.get(target).body for target in ("/first", "/second")] == [b"ok", b"ok"]
    assert connections_used(origin) == [0, 1]


def test_a_pooled_connection_that_the_origin_closed_is_replaced(proxy, origin):
    origin.reply_and_close("/first", http1.reply())
    assert proxy.get("/first").status == 200
    wait_for(lambda: origin.connections[0].socket.fileno() < 0, "the origin to close")
    assert proxy.connect().request("POST", "/second", body=b"x").outcome == (200, None)


def test_a_get_that_meets_a_stale_connection_is_retried(proxy, origin):
    assert proxy.get("/warm").status == 200
    close_without_reply_once(origin, "/stale")
    assert proxy.get("/stale").outcome == (200, None)
    assert origin.targets == ["/warm", "/stale", "/stale"]


def test_a_post_that_was_sent_is_never_retried(proxy, origin):
    assert proxy.get("/warm").status == 200
    close_without_reply_once(origin, "/stale")
    assert proxy.connect().request("POST", "/stale", body=b"pay").status == 502
    assert origin.targets == ["/warm", "/stale"]


def test_a_stalled_download_holds_back_its_origin_and_nobody_else(proxy, origin):
    origin.routes["/long"] = download = LongReply()
    stalled = proxy.connect()
    stalled.begin("GET", "/long")
    assert download.stalled.wait(DEADLINE)
    origin.routes["/other"] = http1.reply(MEBIBYTE)
    assert proxy.get("/other").body == MEBIBYTE
    assert not download.ended.is_set()
    assert stalled.read_head().status == 200
    assert sum(map(len, stalled.pieces(16 << 20))) == 16 << 20


def test_a_client_that_vanishes_mid_download_frees_the_origin(keyhole, proxy, origin):
    origin.routes["/long"] = download = LongReply()
    client = proxy.connect()
    client.begin("GET", "/long")
    assert client.read_head().status == 200
    client.reset()
    assert download.ended.wait(DEADLINE)
    assert proxy.get().body == b"ok"
    assert len(keyhole.records(2)) == 2


def test_a_client_that_vanishes_while_it_waits_frees_the_origin(proxy, origin):
    origin.routes["/silent"] = lambda stream, request: None
    client = proxy.connect()
    client.begin("GET", "/silent")
    wait_for(lambda: origin.requests, "the request")
    client.reset()
    wait_for(lambda: origin.connections[0].socket.fileno() < 0, "the origin's connection to end")


@pytest.mark.parametrize("leave", [http1.Stream.close, http1.Stream.reset])
@pytest.mark.parametrize(
    "framing", [{"Content-Length": 100}, {"Transfer-Encoding": "chunked"}], ids=["length", "chunks"]
)
def test_half_an_upload_never_looks_whole_to_the_origin(proxy, origin, framing, leave):
    client = proxy.connect()
    client.begin("POST", "/half", framing)
    client.send(http1.chunk(b"half"))
    wait_for(lambda: origin.requests, "the request")
    leave(client)
    wait_for(lambda: origin.connections[0].socket.fileno() < 0, "the origin's connection to end")
    assert origin.completed == []
    assert proxy.get().body == b"ok"


def test_a_cleartext_client_that_has_gone_is_not_waited_for(keyhole, policy, origin):
    policy.allow(f"http://{HOST}")
    policy.timeouts(head="300ms")
    origin.routes["/silent"] = lambda stream, request: None
    client = keyhole.serve().dial()
    client.begin("GET", f"http://{HOST}/silent")
    wait_for(lambda: origin.requests, "the request")
    client.close()
    assert keyhole.records(1)[0]["reason"] == "timeout"


def test_clients_may_vanish_at_any_point(proxy, origin):
    bystander = proxy.connect()
    opening = http1.encode(f"CONNECT {HOST}:443 HTTP/1.1", {"Host": f"{HOST}:443"})
    opening += b"\x16\x03\x01\x02\x00\x01"
    request = bystander.encode("POST", "/", body=b"body")
    for start, data in ((proxy.dial, opening), (proxy.connect, request)):
        for length in (0, 1, 20, len(data) - 7, len(data) - 1, len(data)):
            for leave in (http1.Stream.close, http1.Stream.reset):
                client = start()
                client.send(data[:length])
                leave(client)
    assert bystander.get().body == b"ok"


def test_a_client_that_has_half_closed_still_gets_its_reply(proxy, origin):
    client = proxy.dial()
    client.begin("GET", f"https://{HOST}/")
    client.socket.shutdown(socket.SHUT_WR)
    assert client.read_reply().body == b"ok"


@pytest.mark.parametrize("workers", ["1", "2"])
def test_concurrent_clients_each_get_their_own_replies(keyhole, path, origin, workers):
    origin.routes["/"] = lambda stream, request: stream.send(
        http1.reply(stream.read_body(request).body)
    )
    server = keyhole.serve("--workers", workers)

    def converse(client):
        for size in (10, 70_000, 1000) * 3:
            body = os.urandom(size)
            assert client.request("POST", "/", body=body).body == body

    with concurrent.futures.ThreadPoolExecutor(12) as pool:
        list(pool.map(converse, [server.connect() for _ in range(12)]))
    assert len({record["id"] for record in keyhole.records(108)}) == 108
