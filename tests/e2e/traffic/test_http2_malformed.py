"""HTTP/2 that is wrong, or too much of it, ends only its own stream or connection."""

import contextlib

import pytest

from lab import HOST, http1, http2
from lab.http2 import (
    CONTINUATION,
    DATA,
    END_HEADERS,
    END_STREAM,
    HEADERS,
    PING,
    PUSH_PROMISE,
    RST_STREAM,
    SETTINGS,
    WINDOW_UPDATE,
    block_frames,
    frame,
    literal,
    request_fields,
)

pytestmark = pytest.mark.leakcheck

SECOND = f"GET /smuggled HTTP/1.1\r\nHost: {HOST}\r\n\r\n"
GET = literal(request_fields())


def get(*fields):
    return request_fields(fields=fields)


def post(*fields):
    return request_fields("POST", fields=fields)


def trailers(*fields):
    return HEADERS, END_STREAM | END_HEADERS, literal(fields)


BAD_HEADS = {
    "line break in a value": get(("x", f"a\r\n\r\n{SECOND}")),
    "line feed in a value": get(("x", "a\nb: c")),
    "null in a value": get(("x", "a\0b")),
    "folded value": get(("x", " a")),
    "line break in a name": get(("x: a\r\ny", "b")),
    "colon in a name": get(("transfer-encoding:chunked", "x")),
    "space in a name": get(("transfer-encoding ", "chunked")),
    "upper case": get(("Transfer-Encoding", "chunked")),
    "empty name": get(("", "x")),
    "transfer-encoding": post(("transfer-encoding", "chunked")),
    "connection": get(("connection", "host")),
    "upgrade": get(("upgrade", "websocket")),
    "te": get(("te", "gzip")),
    "length without a body": post(("content-length", "50")),
    "two lengths": post(("content-length", "0"), ("content-length", "5")),
    "signed length": post(("content-length", "+0")),
    "two hosts": get(("host", HOST), ("host", "b.example.com")),
    "space in the method": request_fields("GET /smuggled HTTP/1.1\r\nx:"),
    "space in the path": request_fields(target="/smuggled HTTP/1.1"),
    "line break in the path": request_fields(target=f"/ HTTP/1.1\r\n\r\n{SECOND}"),
    "high byte in the path": request_fields(target="/\x85"),
    "absolute path": request_fields(target="https://b.example.com/"),
    "two paths": get((":path", "/smuggled")),
    "keep-alive": get(("keep-alive", "1")),
    "proxy-connection": get(("proxy-connection", "close")),
    "unknown pseudo-field": [(":x", "y"), *get()],
    "status in a request": [(":status", "200"), *get()],
    "pseudo-field after a field": [("x", "y"), *get()],
    "no path": [field for field in get() if field[0] != ":path"],
    "no method": [field for field in get() if field[0] != ":method"],
    "asterisk without OPTIONS": request_fields(target="*"),
    "empty authority": request_fields(authority="", fields=[("host", HOST)]),
    "line break in the authority": request_fields(authority=f"{HOST}\r\nx: y"),
    "cleartext scheme": request_fields(scheme="http"),
    "URL for a scheme": request_fields(scheme="https://b.example.com/?"),
    "CONNECT": [(":method", "CONNECT"), (":authority", f"{HOST}:443")],
    "extended CONNECT": request_fields("CONNECT", fields=[(":protocol", "websocket")]),
}
BAD_BODIES = {
    "longer": [post(("content-length", "1")), (DATA, END_STREAM, b"x" + SECOND.encode())],
    "shorter": [post(("content-length", "50")), (DATA, END_STREAM, b"x")],
    "shorter, with trailers": [post(("content-length", "50")), trailers(("x", "y"))],
    "line break in a trailer": [post(), trailers(("x", f"a\r\n\r\n{SECOND}"))],
    "trailers that end nothing": [post(), (HEADERS, END_HEADERS, literal([("x", "y")]))],
    "host in a trailer": [post(), trailers(("host", "b.example.com"))],
    "path in a trailer": [post(), trailers((":path", "/smuggled"))],
}
BAD_FRAMES = {
    "data on stream 0": frame(DATA, 0, 0, b"x"),
    "a server's stream": frame(HEADERS, END_HEADERS, 2, GET),
    "no such table entry": frame(HEADERS, END_HEADERS, 1, b"\xff\x7f"),
    "stray continuation": frame(CONTINUATION, END_HEADERS, 1, GET),
    "interrupted block": frame(HEADERS, 0, 1, GET) + frame(PING, 0, 0, bytes(8)),
    "short ping": frame(PING, 0, 0, b"x"),
    "short settings": frame(SETTINGS, 0, 0, b"x"),
    "window overflow": frame(WINDOW_UPDATE, 0, 0, b"\x7f\xff\xff\xff"),
    "push": frame(PUSH_PROMISE, END_HEADERS, 1, (2).to_bytes(4) + GET),
    "long frame": frame(HEADERS, END_HEADERS, 1, bytes(20000)),
    "endless block": frame(HEADERS, 0, 1, GET) + frame(CONTINUATION, 0, 1) * 100,
}


@pytest.fixture
def server(keyhole, policy, origin):
    policy.allow(HOST)
    return keyhole.serve()


def test_no_field_or_length_smuggles_a_request_into_an_http1_origin(proxy, origin, keyhole):
    client = http2.connect(proxy)
    cases = {**{name: [head] for name, head in BAD_HEADS.items()}, **BAD_BODIES}
    for count, (name, request) in enumerate(cases.items(), 1):
        reply = client.send_raw(*request)
        assert reply.reset or reply.outcome == (400, "malformed"), name
        assert keyhole.records(count)[-1]["reason"] == "malformed", name
        assert name in BAD_BODIES or origin.requests == [], name

    # A body that only looks like a request stays a body.
    assert client.request("POST", "/last", body=f"0\r\n\r\n{SECOND}".encode()).status == 200
    assert [request.target for request in origin.completed] == ["/last"]


def test_a_malformed_frame_ends_its_connection_alone_with_a_record(server, origin, keyhole):
    bystander = http2.connect(server)
    for count, (name, data) in enumerate(BAD_FRAMES.items(), 1):
        client = http2.connect(server)
        client.stream.send(data)
        client.read_to_end()
        assert client.h2.goaway.error_code != 0, name
        assert keyhole.records(count)[-1]["reason"] == "malformed", name
    assert origin.requests == []
    assert bystander.request().status == 200


def test_a_head_that_is_too_large_ends_its_stream_alone(server, origin):
    client = http2.connect(server)
    for fields in ([("x", "a" * 35000)] * 2, [("x", "a")] * 2000):
        assert client.send_raw(get(*fields)).outcome == (431, "too-large")
    # HPACK makes these 8 MB out of 6 KB, so keyhole stops reading them.
    assert client.request(fields=[("x", "a" * 4000)] * 2000).reset
    assert origin.requests == []
    assert client.request().status == 200


def test_a_flood_ends_its_connection_alone(server):
    def streams(block, ending):
        for number in range(1, 6000, 2):
            yield block_frames(number, block, 0) + (
                ending and frame(ending[0], 0, number, ending[1])
            )

    refused = literal(request_fields(authority="b.example.com"))
    floods = {
        "rapid reset": b"".join(streams(refused, (RST_STREAM, http2.CANCEL.to_bytes(4)))),
        "streams without end": b"".join(streams(refused, b"")),
        # Only replies that wait count, so these must be more than the kernel's buffers hold.
        "pings": frame(PING, 0, 0, bytes(8)) * 500_000,
        "settings": frame(SETTINGS, 0, 0) * 1_000_000,
    }
    bystander = http2.connect(server)
    for name, data in floods.items():
        client = http2.connect(server)
        client.ping()
        with contextlib.suppress(OSError):
            client.stream.send(data)
        with contextlib.suppress(http1.Truncated):
            client.stream.read_to_end()
        assert bystander.request().status == 200, name


def test_resets_that_a_client_provokes_count_as_a_flood_too(server):
    """nghttp2's own limit counts only the resets that it receives."""
    client = http2.connect(server)
    for _ in range(30):
        with contextlib.suppress(OSError, http1.Truncated):
            numbers = [client.open(get(("connection", "x"))) for _ in range(50)]
            client.whole(numbers[-1])
        if client.h2.goaway:
            break
    assert client.h2.goaway and client.h2.goaway.error_code != 0
