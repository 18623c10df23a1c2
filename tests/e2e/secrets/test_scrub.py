"""A key that an origin echoes never reaches the client."""

import base64
import gzip
import json
import queue
import urllib.parse
import zlib

import pytest

from lab import DEADLINE, http1, wait_for

pytestmark = pytest.mark.leakcheck

CHUNKED = {"Transfer-Encoding": "chunked"}


def stars(text):
    return "*" * len(text)


def bearer(secret):
    return {"Authorization": f"Bearer {secret.placeholder}"}


def test_each_part_of_a_reply_is_scrubbed_and_each_hit_recorded(keyhole, policy, origin):
    policy.secret("QUIET")
    secret = policy.secret()
    key, mask = secret.value, stars(secret.value)
    origin.routes["/"] = (
        http1.encode("HTTP/1.1 103 Early Hints", {"Link": f"</{key}>"})
        + http1.encode(f"HTTP/1.1 401 Bad {key}", {f"X-{key}": f"a {key} b", **CHUNKED})
        + b"".join(http1.chunk(bytes([byte])) for byte in f"seen {key}".encode())
        + http1.last_chunk({"X-Seen": key})
    )
    client = keyhole.serve().connect()
    assert client.get("/", bearer(secret))["Link"] == f"</{mask}>"
    reply = client.read_reply()
    assert reply.start == f"HTTP/1.1 401 Bad {mask}"
    assert reply[f"X-{mask}"] == f"a {mask} b"
    assert reply.body.decode() == f"seen {mask}"
    assert reply.trailers == [("X-Seen", mask)]
    record = keyhole.records(1)[0]
    assert (record["scrubbed"], record["scrub_hits"]) == (["KEY"], 6)


def test_encoded_echoes_are_scrubbed_even_if_the_request_had_no_key(keyhole, policy, origin):
    key = policy.secret(value='réal "key"/with+odd\\bytes???>>>').value
    forms = [
        key.encode(),
        json.dumps(key)[1:-1].replace("/", "\\/").encode(),
        json.dumps(key.encode().decode("latin-1"))[1:-1].encode(),
        urllib.parse.quote(key).encode(),
        urllib.parse.quote_plus(key).encode(),
        base64.b64encode(key.encode()).rstrip(b"="),
        base64.urlsafe_b64encode(key.encode()).rstrip(b"="),
    ]
    origin.routes["/"] = http1.reply(b"\n".join(forms))
    assert keyhole.serve().get("/").body.decode().split("\n") == [stars(each) for each in forms]


def test_a_key_is_still_scrubbed_after_it_is_rotated(keyhole, policy, origin):
    old = policy.secret()
    server = keyhole.serve()
    assert server.get("/", bearer(old)).status == 200
    new = policy.rotate(old)

    def is_rotated():
        server.get("/", bearer(new))
        return new.value in origin.requests[-1]["Authorization"]

    wait_for(is_rotated, "the new key")
    origin.routes["/"] = http1.reply(f"{old.value} {new.value}".encode())
    assert server.get("/").body.decode() == f"{stars(old.value)} {stars(new.value)}"


def test_a_finished_line_arrives_before_the_origin_sends_more(keyhole, policy, origin):
    key = policy.secret().value
    pieces = queue.Queue()

    def events(stream, request):
        stream.send(http1.encode("HTTP/1.1 200 OK", CHUNKED))
        while piece := pieces.get(timeout=DEADLINE):
            stream.send(http1.chunk(piece.encode()))
        stream.send(http1.last_chunk())

    origin.routes["/"] = events
    client = keyhole.serve().connect()
    client.begin()
    body = client.body_pieces(client.read_head())
    # The second line must not begin with a hex digit, which might complete the first line's key.
    for sent, expected in [
        (f"data: {key[:-1]}\n", f"data: {key[:-1]}\n"),
        (f"more: {key[:9]}", "more: "),
        (f"{key[9:]}\n", f"{stars(key)}\n"),
    ]:
        pieces.put(sent)
        received = ""
        while len(received) < len(expected):
            received += next(body).decode()
        assert received == expected
    pieces.put(None)
    assert list(body) == []


def test_the_origin_is_asked_not_to_compress(keyhole, policy, origin):
    policy.secret()
    server = keyhole.serve()
    server.get("/", {"accept-encoding": "gzip, br"})
    server.get("/")
    assert [each["Accept-Encoding"] for each in origin.requests] == ["identity", "identity"]


@pytest.mark.parametrize("coding, compress", [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_a_compressed_reply_passes_unless_it_holds_a_key(keyhole, policy, origin, coding, compress):
    key = policy.secret().value
    clean = compress(b"nothing here\n" * 100_000)
    origin.routes["/clean"] = http1.reply(clean, {"Content-Encoding": coding})
    origin.routes["/echo"] = http1.reply(compress(key.encode()), {"Content-Encoding": coding})
    server = keyhole.serve()
    assert server.get("/clean").body == clean

    client = server.connect()
    client.begin("GET", "/echo")
    with pytest.raises(http1.Truncated):
        next(client.body_pieces(client.read_head()))
    assert {
        each["path"]: (each["reason"], each["scrubbed"], each["scrub_hits"])
        for each in keyhole.records(2)
    } == {"/clean": (None, [], 0), "/echo": ("secret-echoed", ["KEY"], 1)}


def test_a_reply_in_a_coding_that_cannot_be_read_is_refused(keyhole, policy, origin):
    policy.secret()
    origin.routes["/lzw"] = http1.reply(b"opaque", {"Content-Encoding": "compress"})
    origin.routes["/twice"] = http1.reply(b"opaque", [("Content-Encoding", "gzip")] * 2)
    server = keyhole.serve()
    for target in origin.routes:
        assert server.get(target).outcome == (502, "origin-malformed")
