"""Origins that reset, stop reading or break the layers below HTTP, and a client that drips."""

import itertools
import os
import select
import threading

import pytest

from lab import DEADLINE, HOST, http1, http2, namespace, wait_for
from lab.faults import CUT, OK, fetch

pytestmark = pytest.mark.any_user

GARBAGE = bytes(range(256))
MALFORMED = (502, "origin-malformed")
BROKEN = (502, "connect-failed")
ELSEWHERE = "11.0.0.99"
UPLOAD = 256 << 20
BLOCK = bytes(1 << 16)


def spoil_tls(stream):
    os.write(stream.socket.fileno(), GARBAGE)


def test_an_origin_that_resets_or_spoils_tls_fails_only_its_request(keyhole, proxy, origin):
    faults = [http1.Stream.reset, spoil_tls]
    whole = http1.reply(b"whole")
    for sent, fault in itertools.product([b"", whole[:10], whole[:-1]], faults):
        origin.routes["/bad"] = lambda stream, _: (stream.send(sent), fault(stream))
        assert fetch(proxy, "/bad") in (CUT, MALFORMED, BROKEN), (sent, fault)
        assert fetch(proxy) == OK
    proxy.stop()
    assert [each["reason"] is None for each in keyhole.records()] == [False, True] * 6


def test_an_origin_that_breaks_the_handshake_or_http2_gets_a_reason(proxy, dns, authority):
    dns.zone[HOST] = [ELSEWHERE]
    client = proxy.dial()
    with namespace.bind(ELSEWHERE, 443) as listener:
        listener.listen()
        listener.settimeout(DEADLINE)
        for fault in (http1.Stream.reset, spoil_tls):
            client.begin("GET", f"https://{HOST}/")
            stream = http1.Stream(listener.accept()[0])
            stream.need_more()
            fault(stream)
            assert client.read_reply().outcome == BROKEN
            stream.close()

    origin = http2.Http2Origin(authority.server_context())
    origin.listen(ELSEWHERE, 443)
    try:
        client.begin("GET", f"https://{HOST}/")
        peer = origin.next_peer()
        peer.whole(1)
        peer.stream.send(http2.frame(http2.HEADERS, http2.END_HEADERS, 1, b"\xff" * 16))
        assert client.read_reply().outcome == MALFORMED
    finally:
        origin.stop()


def test_an_origin_that_stops_reading_holds_back_its_client_and_no_other(proxy, origin):
    release = threading.Event()
    origin.routes["/deaf"] = lambda stream, _: (release.wait(DEADLINE), stream.reset())
    client = proxy.dial()
    client.begin("POST", f"https://{HOST}/deaf", {"Content-Length": UPLOAD})
    wait_for(lambda: origin.requests, "the head")
    sent = 0
    while sent < UPLOAD and select.select([], [client.socket], [], 0.2)[1]:
        sent += client.socket.send(BLOCK)
    assert sent < UPLOAD // 4
    assert fetch(proxy) == OK
    release.set()
    assert client.read_reply().outcome == BROKEN


def test_dripping_does_not_extend_the_time_for_a_head(keyhole, policy):
    policy.timeouts(head="300ms")
    client = keyhole.serve().dial()
    client.send(b"GET https://unlisted.example.com/")
    for _ in range(DEADLINE * 50):
        if select.select([client.socket], [], [], 0.02)[0]:
            break
        client.send(b"x")
    else:
        pytest.fail("the connection outlived its timeout")
    assert client.is_closed() or client.read_reply().outcome == (504, "timeout")
