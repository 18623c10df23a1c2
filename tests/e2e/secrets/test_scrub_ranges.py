"""A key cannot be fetched in the pieces of a Range, and ranges still give the right bytes."""

import random
import re

import pytest

from lab import HOST, ORIGIN_IPV4, ORIGIN_IPV6, aws, http1, http2
from lab.codings import CODINGS

pytestmark = pytest.mark.leakcheck

TEXT = random.Random(1).randbytes(150_000).hex(" ", 4).encode()
PARTIAL = "206 Partial Content"


def stored(body, fields=(), most=None, chunked=False):
    """A route that serves ranges as an object store does, of at most `most` bytes."""

    def serve(stream, request):
        stream.read_body(request)
        match = re.fullmatch(r"bytes=(\d*)-(\d*)", request["x-ms-range"] or request["Range"] or "")
        if not match or request["If-Range"] == '"stale"':
            return stream.send(http1.reply(body, fields))
        first = int(match[1]) if match[1] else max(0, len(body) - int(match[2]))
        part = body[first : int(match[2]) + 1 if all(match.groups()) else None][:most]  # noqa: E203
        if not part:
            return stream.send(http1.reply(b"", {"Content-Range": f"bytes */{len(body)}"}, "416 X"))
        head = {**dict(fields), "Content-Range": f"bytes {first}-{first+len(part)-1}/{len(body)}"}
        if not chunked:
            return stream.send(http1.reply(part, head, PARTIAL))
        head = http1.encode(f"HTTP/1.1 {PARTIAL}", {**head, "Transfer-Encoding": "chunked"})
        stream.send(head + http1.chunk(part) + http1.last_chunk())

    return serve


def check_ranges(client, body):
    size = len(body)
    for asked, first, end in [
        ("0-0", 0, 1),
        ("10-99", 10, 100),
        ("70000-70009", 70000, 70010),
        ("70000-", 70000, size),
        ("0-", 0, size),
        ("-5", size - 5, size),
        (f"-{size + 1}", 0, size),
        (f"{size - 1}-{2**63 - 1}", size - 1, size),
    ]:
        reply = client.get("/", {"Range": f"bytes={asked}"})
        assert (reply.status, reply["Content-Range"]) == (206, f"bytes {first}-{end - 1}/{size}")
        assert reply.body == body[first:end], asked
    for first in (size, size + 10**6):
        reply = client.get("/", {"Range": f"bytes={first}-"})
        assert (reply.status, reply["Content-Range"], reply.body) == (416, f"bytes */{size}", b"")
    for fields in ({"Range": "bytes=1-2,5-6"}, {"Range": "bytes=9-", "If-Range": '"stale"'}):
        reply = client.get("/", fields)
        assert (reply.status, reply.body) == (200, body)


@pytest.mark.parametrize("chunked", [False, True])
def test_a_range_has_the_bytes_that_were_asked_for(keyhole, policy, origin, chunked):
    policy.secret()
    origin.routes["/"] = stored(TEXT, chunked=chunked)
    check_ranges(keyhole.serve().connect(), TEXT)


@pytest.mark.parametrize("coding", CODINGS)
def test_a_range_of_a_compressed_object_has_its_stored_bytes(keyhole, policy, origin, coding):
    policy.secret()
    body = CODINGS[coding](TEXT)
    origin.routes["/"] = stored(body, {"Content-Encoding": coding})
    check_ranges(keyhole.serve().connect(), body)


@pytest.mark.parametrize("name", ["Range", "x-ms-range"])
def test_the_pieces_of_a_key_are_overwritten(keyhole, policy, origin, name):
    key = policy.secret().value.encode()
    origin.routes["/"] = stored(TEXT[:9000] + key + TEXT[:9000])
    client = keyhole.serve().connect()
    pieces = [client.get("/", {name: f"bytes={at}-{at + 4}"}).body for at in range(8995, 9050, 5)]
    assert b"".join(pieces) == TEXT[8995:9000] + b"*" * len(key) + TEXT[:5]


def test_a_range_over_a_compressed_key_is_cut_off(keyhole, policy, origin):
    key = policy.secret().value.encode()
    body = CODINGS["gzip"](TEXT + key + TEXT, 0)
    origin.routes["/"] = stored(body, {"Content-Encoding": "gzip"})
    client = keyhole.serve().connect()
    client.begin("GET", "/", {"Range": f"bytes={body.index(key) + 1}-{body.index(key) + 9}"})
    with pytest.raises(http1.Truncated):
        next(client.body_pieces(client.read_head()))
    assert keyhole.records(1)[0]["reason"] == "secret-echoed"


def test_an_origin_that_sends_less_leaves_a_margin_too(keyhole, policy, origin):
    key = policy.secret().value.encode()
    origin.routes["/"] = stored(TEXT[:9990] + key + TEXT[:20000], most=10000)
    client = keyhole.serve().connect()
    body = b""
    while (reply := client.get("/", {"Range": f"bytes={len(body)}-"})).status == 206:
        body += reply.body
    assert (reply.status, body) == (416, TEXT[:9990] + b"*" * len(key) + TEXT[:20000])


def test_a_part_without_margins_is_refused_and_other_units_pass(keyhole, policy, origin):
    policy.secret()
    server = keyhole.serve()
    for asked, answer, status in [
        ("bytes=9000-9001", "bytes 9000-9001/20000", 502),
        ("bytes=0-1", "bytes 0-1/20000", 502),
        ("bytes=0-1", "bytes 0-19999/20000", 502),
        ("bytes=0-1", "nonsense", 502),
        ("0-1", "bytes 0-1/20000", 502),
        ("items=0-1", "items 0-1/20000", 206),
    ]:
        origin.routes["/"] = http1.reply(b"ok", {"Content-Range": answer}, PARTIAL)
        assert server.get("/", {"Range": asked}).status == status, (asked, answer)


def test_the_range_of_an_upload_is_left_alone(keyhole, policy, origin):
    policy.secret()
    keyhole.serve().connect().request("PUT", "/", {"x-ms-range": "bytes=0-1"}, b"ok")
    assert origin.only_request["x-ms-range"] == "bytes=0-1"


def test_both_requests_for_a_compressed_range_are_signed(keyhole, policy, origin):
    key = aws.add_secret(policy, temporary=True)
    body = CODINGS["gzip"](TEXT)
    origin.routes["/"] = stored(body, {"Content-Encoding": "gzip"})
    fields = aws.sign(key.placeholder, fields={"Range": "bytes=50000-50009"})
    assert keyhole.serve().get("/", fields).body == body[50000:50010]
    assert [aws.find_fault(each, key) for each in origin.requests] == [None, None]


def test_curl_resumes_a_download(keyhole, policy, origin):
    policy.secret()
    origin.routes["/"] = stored(TEXT)
    (keyhole.work / "file").write_bytes(TEXT[:100_000])
    result = keyhole.run("curl", "-fsS", "-C", "-", "-o", "file", f"https://{HOST}/")
    assert result.returncode == 0, result.stderr
    assert (keyhole.work / "file").read_bytes() == TEXT


def test_a_compressed_range_works_over_http2(keyhole, policy, authority):
    policy.secret()
    body = CODINGS["zstd"](TEXT + bytes(1 << 22))
    origin = http2.Http2Origin(authority.server_context())
    for address in (ORIGIN_IPV4, ORIGIN_IPV6):
        origin.listen(address, 443)
    try:
        client = http2.connect(keyhole.serve())
        asked = client.open(http2.request_fields(fields=[("range", "bytes=-10")]))
        peer = origin.next_peer()
        for number, first, wanted in [(1, len(body) - 4106, "bytes=-4106"), (3, 0, "bytes=0-")]:
            assert peer.whole(number)["range"] == wanted
            part = ("content-range", f"bytes {first}-{len(body) - 1}/{len(body)}")
            peer.send_fields(number, [(":status", "206"), ("content-encoding", "zstd"), part])
        peer.send_data(3, body, end=True)
        reply = client.whole(asked)
        assert (reply.status, reply.body, reply.ended) == (206, body[-10:], True)
    finally:
        origin.stop()


def test_no_digest_is_asked_of_a_widened_range(keyhole, policy, origin):
    policy.secret()
    origin.routes["/"] = stored(TEXT)
    digests = {f"x-ms-range-get-content-{kind}": "true" for kind in ("md5", "crc64")}
    assert keyhole.serve().get("/", {"x-ms-range": "bytes=0-9", **digests}).body == TEXT[:10]
    assert not any(origin.only_request[name] for name in digests)


def test_a_request_may_end_after_it_was_sent_again(keyhole, policy, authority):
    policy.secret()
    body = CODINGS["gzip"](TEXT[:20_000])
    origin = http2.Http2Origin(authority.server_context())
    for address in (ORIGIN_IPV4, ORIGIN_IPV6):
        origin.listen(address, 443)

    def answer(number, first):
        part = ("content-range", f"bytes {first}-{len(body) - 1}/{len(body)}")
        peer.send_fields(number, [(":status", "206"), ("content-encoding", "gzip"), part])

    try:
        client = http2.connect(keyhole.serve())
        fields = http2.request_fields(fields=[("range", "bytes=-10"), ("content-length", "0")])
        asked = client.open(fields, end=False)
        peer = origin.next_peer()
        peer.whole(1)
        answer(1, len(body) - 4106)
        peer.whole(3)
        client.send_fields(asked, [("late", "trailer")], end=True)
        # Once a later request has arrived, the broker has seen that end.
        client.open(http2.request_fields())
        peer.whole(5)
        answer(3, 0)
        peer.send_data(3, body, end=True)
        reply = client.whole(asked)
        assert (reply.status, reply.body, reply.ended) == (206, body[-10:], True)
    finally:
        origin.stop()
