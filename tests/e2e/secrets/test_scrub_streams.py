"""Echoes in replies that take time: wrapped over lines, loaded late, or slow to decode."""

import base64
import gzip
import json
import queue
import re

import pytest

from lab import DEADLINE, HOST, OTHER_HOST, http1, reloading, wait_for
from lab.codings import CODINGS, zstd

pytestmark = pytest.mark.leakcheck


class Feed:
    """A reply that has begun, and that the test writes piece by piece."""

    def __init__(self, origin, server):
        self.pieces = queue.Queue()
        origin.routes["/feed"] = self.serve
        client = server.connect()
        client.begin("GET", "/feed")
        self.body = client.body_pieces(client.read_head())

    def serve(self, stream, request):
        stream.send(http1.encode("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"}))
        while piece := self.pieces.get(timeout=DEADLINE):
            stream.send(http1.chunk(piece.encode()))
        stream.send(http1.last_chunk())

    def echo(self, text):
        self.pieces.put(text)
        received = ""
        while len(received) < len(text):
            received += next(self.body).decode()
        return received

    def finish(self):
        self.pieces.put(None)
        assert list(self.body) == []


def test_hex_and_wrapped_echoes_are_scrubbed_however_they_are_split(keyhole, policy, origin):
    key = policy.secret().value
    forms = [key, key.encode().hex(), key.encode().hex().upper()]
    forms.append(base64.b64encode(key.encode()).decode())
    wraps = ["\n", "\r\n", "\n    ", "\\n", "%0A"]
    parts = [re.findall(".{1,16}", form) for form in forms]
    lines = [wrap.join(each) for each in parts for wrap in ["", *wraps]]
    masks = [wrap.join("*" * len(line) for line in each) for each in parts for wrap in ["", *wraps]]
    head = http1.encode("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"})
    body = b"".join(http1.chunk(bytes([byte])) for byte in ", ".join(lines).encode())
    origin.routes["/"] = head + body + http1.last_chunk()
    assert keyhole.serve().get("/").body.decode() == ", ".join(masks)


def test_a_line_is_released_when_the_origin_falls_silent_and_still_counts(keyhole, policy, origin):
    key = policy.secret().value
    feed = Feed(origin, keyhole.serve())
    assert feed.echo(f"all {key}\n") == f"all {'*' * len(key)}\n"
    assert feed.echo(f"part {key[:5]}\n") == f"part {key[:5]}\n"
    assert feed.echo(f"{key[5:]}\n\n") == f"{'*' * len(key[5:])}\n\n"
    feed.finish()
    assert keyhole.records(1)[0]["scrub_hits"] == 2


def test_values_that_are_loaded_during_a_reply_are_scrubbed_from_it(keyhole, policy, origin):
    first = policy.secret()
    server = keyhole.serve()
    feed = Feed(origin, server)

    def check(secret, host=HOST):
        def is_loaded():
            server.get("/", reloading.key(secret), host)
            return origin.requests[-1]["X-Api-Key"] == secret.value

        wait_for(is_loaded, "the new key")
        text = f"{first.value} {secret.value}\n\n"
        assert feed.echo(text) == re.sub(r"\S", "*", text)

    check(policy.rotate(first))
    added = policy.secret("ADDED", [OTHER_HOST])
    policy.document["secrets"] = dict(reversed(policy.document["secrets"].items()))
    reloading.reload(server)
    check(added, OTHER_HOST)
    for _ in range(3):
        latest = policy.rotate(first)
        reloading.reload(server)
        check(latest)
    feed.finish()
    record = wait_for(lambda: [each for each in keyhole.records() if each["path"] == "/feed"], "it")
    assert record[0]["scrubbed"] == ["KEY"]


@pytest.mark.parametrize("coding", CODINGS)
def test_a_reply_that_takes_many_turns_to_decode_keeps_its_end(keyhole, policy, origin, coding):
    key = policy.secret().value
    text = json.dumps(list(range(100_000))).encode() + b" " * 4_000_000
    clean, echo = CODINGS[coding](text), CODINGS[coding](text + key.encode())
    fields = {"Content-Encoding": coding, "Transfer-Encoding": "chunked"}
    head = http1.encode("HTTP/1.1 200 OK", fields)
    origin.reply_and_close("/clean", head + http1.chunk(clean) + http1.last_chunk({"X-End": "1"}))
    origin.routes["/echo"] = head + http1.chunk(echo) + http1.last_chunk()
    server = keyhole.serve()
    reply = server.get("/clean")
    assert (reply.body, reply.trailers) == (clean, [("X-End", "1")])
    with pytest.raises(http1.Truncated):
        server.get("/echo")
    assert {each["reason"] for each in keyhole.records(2)} == {None, "secret-echoed"}


@pytest.mark.parametrize("coding", ["gzip", "zstd"])
def test_others_are_served_while_a_huge_reply_is_decoded(keyhole, policy, origin, coding):
    policy.secret()
    member = CODINGS[coding](bytes(1 << 24))
    origin.routes["/huge"] = http1.reply(member * 2000, {"Content-Encoding": coding})
    origin.routes["/"] = http1.reply(gzip.compress(bytes(1 << 20)), {"Content-Encoding": "gzip"})
    server = keyhole.serve()
    clients = [server.connect() for _ in range(8)]
    for client in clients:
        client.begin("GET", "/huge")
    for client in clients:
        assert client.read_head().status == 200
    assert server.get("/").status == 200
    assert [each["path"] for each in keyhole.records(1)] == ["/"]


def test_the_windows_of_decoders_count_as_memory(keyhole, policy, origin):
    policy.secret()
    frame = b"\x28\xb5\x2f\xfd\x00\x68" + b"\x18\x00\x00ok."  # 8 MiB of window, and a raw block.
    fields = {"Content-Encoding": "zstd", "Transfer-Encoding": "chunked"}
    origin.routes["/open"] = http1.encode("HTTP/1.1 200 OK", fields) + http1.chunk(frame)
    origin.routes["/"] = http1.reply(zstd(bytes(1 << 21)), {"Content-Encoding": "zstd"})
    server = keyhole.serve("--memory", "64MiB")
    clients = [server.connect() for _ in range(4)]
    for client in clients:
        client.begin("GET", "/open")
    assert keyhole.records(1)[0]["reason"] == "overloaded"
    origin.drop_connections()
    keyhole.records(len(clients))
    assert server.get("/").status == 200
