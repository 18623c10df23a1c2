"""HTTP/1.1 messages cross both paths with their meaning intact."""

import random

import pytest

from lab import HOST, OTHER_HOST, http1

pytestmark = pytest.mark.leakcheck

CHUNKED = {"Transfer-Encoding": "chunked"}
CHUNKED_HEAD = http1.encode("HTTP/1.1 200 OK", CHUNKED)


def echo(stream, request):
    stream.send(CHUNKED_HEAD)
    for piece in stream.body_pieces(request):
        stream.send(http1.chunk(piece))
    stream.send(http1.last_chunk())


def test_bodies_of_any_size_cross_unchanged(proxy, origin):
    client = proxy.connect()
    for size in (0, 1, 16383, 16384, 16385, 65536, 3_000_001):
        body = random.Random(size).randbytes(size)
        origin.routes["/"] = http1.reply(body[::-1])
        assert client.request("POST", "/", body=body).body == body[::-1]
        assert (origin.requests[-1]["Content-Length"], origin.requests[-1].body) == (
            str(size),
            body,
        )


def test_ordinary_odd_targets_are_untouched(proxy, origin):
    targets = ["/@acme%2fpkg", "/kind%2Fa%20b", "/1.0.0+x/", "/a%20b//../c", "/?q=[a]|{b}^", "/?"]
    client = proxy.connect()
    assert [client.get(target).status for target in targets] == [200] * len(targets)
    assert client.request("OPTIONS", "*").status == 200
    assert origin.targets == [*targets, "*"]


def test_field_order_and_case_are_kept(proxy, origin):
    fields = [("zEBRA", "1"), ("Apple", "a,  b"), ("zebra", "2"), ("X-Empty", ""), ("X-8", "\xe9")]
    sent = [*fields[:2], ("hOST", HOST), *fields[2:]]
    origin.routes["/"] = http1.reply(fields=fields, status="299 Quite Fine")
    client = proxy.connect()
    client.send(http1.encode("GET / HTTP/1.1", sent))
    reply = client.read_reply()
    assert reply.start == "HTTP/1.1 299 Quite Fine"
    assert reply.fields == [*fields, ("Content-Length", "2")]
    # The broker asks its hosts for no compression.
    assert [each for each in origin.only_request.fields if each[0] != "Accept-Encoding"] == sent


def test_hop_by_hop_fields_stop_at_the_proxy(proxy, origin):
    hop = {"Connection": "X-Hop", "X-Hop": "1", "Keep-Alive": "timeout=5"}
    more = {"Proxy-Authorization": "Basic eDp5", "Proxy-Connection": "keep-alive", "Upgrade": "h2c"}
    origin.routes["/"] = http1.reply(fields=hop)
    reply = proxy.get("/", {**hop, **more})
    assert reply.status == 200
    assert [name for name in hop if reply[name]] == []
    assert [name for name in {**hop, **more} if origin.only_request[name]] == []


def test_connection_cannot_strip_the_framing_or_the_host(proxy, origin):
    inner = http1.encode("GET /smuggled HTTP/1.1", {"Host": HOST})
    reply = proxy.connect().request("POST", "/", {"Connection": "Content-Length, Host"}, inner)
    seen = [(request["Host"], request.body) for request in origin.requests]
    assert (reply.status, seen) in [(200, [(HOST, inner)]), (400, [])]


def test_chunks_and_trailers_cross_both_ways(proxy, origin):
    origin.routes["/"] = CHUNKED_HEAD + b"2;x=y\r\ndo\r\n" + http1.chunk(b"wn")
    origin.routes["/"] += http1.last_chunk({"X-Down": "2"})
    client = proxy.connect()
    client.begin("POST", "/", CHUNKED)
    client.send(b"1;a=b\r\nu\r\n" + http1.chunk(b"p") + http1.last_chunk({"X-Up": "1"}))
    reply = client.read_reply()
    assert (reply.body, reply.trailers) == (b"down", [("X-Down", "2")])
    assert (origin.only_request.body, origin.only_request.trailers) == (b"up", [("X-Up", "1")])


def test_a_request_may_arrive_a_byte_at_a_time(proxy, origin):
    client = proxy.connect()
    for byte in client.encode("POST", "/", CHUNKED) + http1.chunk(b"abc") + http1.last_chunk():
        client.send(bytes([byte]))
    assert client.read_reply().status == 200
    assert origin.only_request.body == b"abc"


def test_both_directions_stream_at_once(proxy, origin):
    origin.routes["/"] = echo
    client = proxy.connect()
    client.begin("POST", "/", CHUNKED)
    pieces = client.body_pieces(client.read_head())
    for line in (b"first\n", b"second\n"):
        client.send(http1.chunk(line))
        assert next(pieces) == line
    client.send(http1.last_chunk())
    assert list(pieces) == []


def test_pipelined_requests_are_each_judged_and_answered_in_order(keyhole, path, origin):
    keyhole.policy.deny(f"{HOST}/denied")
    origin.routes.update({"/1": http1.reply(b"one"), "/3": http1.reply(b"three")})
    client = keyhole.serve().connect()
    client.send(b"".join(client.encode("GET", target) for target in ("/1", "/denied", "/3")))
    assert client.read_reply().body == b"one"
    assert client.read_reply().outcome == (403, "denied")
    assert client.read_reply().body == b"three"
    assert origin.targets == ["/1", "/3"]


def test_the_body_of_a_refused_request_is_not_taken_for_a_request(keyhole, path, origin):
    keyhole.policy.deny(f"{HOST}/denied")
    client = keyhole.serve().connect()
    client.begin("POST", "/denied", body=client.encode("GET", "/smuggled"))
    client.begin("GET", "/denied", {"Connection": "close"})
    assert client.read_reply().outcome == (403, "denied")
    assert b"200 OK" not in client.read_to_end()
    assert origin.requests == []


def test_a_refusal_reaches_a_client_that_is_still_uploading(keyhole, origin):
    reply = keyhole.serve().connect().request("POST", "/", body=bytes(500_000))
    assert reply.outcome == (403, "not-allowed")


def test_a_refusal_of_head_has_no_body(keyhole, origin):
    client = keyhole.serve().connect()
    assert client.request("HEAD", "/", {"Connection": "close"}).outcome == (403, "not-allowed")
    assert client.read_to_end() == b""


def test_interim_replies_are_relayed(proxy, origin):
    hints = http1.encode("HTTP/1.1 103 Early Hints", {"Link": "</a>"})
    origin.routes["/"] = http1.encode("HTTP/1.1 102 Processing") + hints + http1.reply()
    client = proxy.connect()
    assert client.get().status == 102
    assert client.read_reply()["Link"] == "</a>"
    assert client.read_reply().body == b"ok"


def test_expect_gets_exactly_100_continue(proxy, origin):
    def invite(stream, request):
        stream.send(http1.encode("HTTP/1.1 100 Continue"))
        stream.send(http1.reply(stream.read_body(request).body))

    origin.routes["/"] = invite
    client = proxy.connect()
    client.begin("PUT", "/", {"Expect": "100-continue", "Content-Length": 3})
    assert client.read_reply().start == "HTTP/1.1 100 Continue"
    client.send(b"abc")
    assert client.read_reply().body == b"abc"


def test_a_refused_expect_is_not_invited_to_send(keyhole, origin):
    client = keyhole.serve().connect()
    client.begin("PUT", "/", {"Expect": "100-continue", "Content-Length": 3})
    assert client.read_reply().outcome == (403, "not-allowed")


@pytest.mark.parametrize(
    "method, status, fields",
    [
        ("HEAD", 200, {"Content-Length": "1234"}),
        ("HEAD", 200, CHUNKED),
        ("GET", 204, {}),
        ("GET", 304, {"Content-Length": "1234"}),
    ],
)
def test_a_reply_without_a_body_leaves_the_connection_usable(proxy, origin, method, status, fields):
    origin.routes["/empty"] = http1.encode(f"HTTP/1.1 {status} Fine", fields)
    client = proxy.connect()
    reply = client.request(method, "/empty")
    assert (reply.status, reply["Content-Length"]) == (status, fields.get("Content-Length"))
    following = client.get()
    assert (following.start, following.body) == ("HTTP/1.1 200 OK", b"ok")


def test_an_http_1_0_client_gets_neither_chunks_nor_interim_replies(proxy, origin):
    origin.routes["/"] = http1.encode("HTTP/1.1 103 Early Hints") + CHUNKED_HEAD
    origin.routes["/"] += http1.chunk(b"plain") + http1.last_chunk()
    client = proxy.connect()
    client.send(http1.encode("GET / HTTP/1.0"))
    head = client.read_head()
    assert (head.status, head["Transfer-Encoding"], client.read_to_end()) == (200, None, b"plain")
    assert origin.only_request["Host"] == HOST


def test_an_http_1_0_client_may_ask_for_keep_alive(proxy, origin):
    client = proxy.connect()
    for _ in range(2):
        client.send(http1.encode("GET / HTTP/1.0", {"Host": HOST, "Connection": "keep-alive"}))
        reply = client.read_reply()
        assert (reply.body, reply["Connection"]) == (b"ok", "keep-alive")


def test_a_client_that_asks_for_close_gets_an_orderly_one(proxy, origin):
    client = proxy.connect()
    assert client.get("/", {"Connection": "close"}).body == b"ok"
    assert client.read_to_end() == b""


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_a_reply_that_the_close_ends_arrives_whole(proxy, origin, version):
    origin.reply_and_close("/", http1.encode(f"HTTP/{version} 200 OK") + b"x" * 100_000)
    assert proxy.get().body == b"x" * 100_000


def test_an_early_reply_reaches_a_client_that_has_not_finished(proxy, origin):
    def turn_down(stream, request):
        stream.send(http1.reply(b"too much", status="413 Content Too Large"))
        stream.read_body(request)

    origin.routes["/big"] = turn_down
    client = proxy.connect()
    client.begin("POST", "/big", {"Content-Length": 1_000_000})
    client.send(bytes(1000))
    reply = client.read_reply()
    assert (reply.outcome, reply.body) == ((413, None), b"too much")
    assert proxy.get().body == b"ok"
    assert origin.requests[0].connection != origin.requests[1].connection


def test_redirects_go_back_to_the_client(keyhole, path, origin):
    keyhole.policy.allow(OTHER_HOST)
    location = f"https://{OTHER_HOST}/there"
    origin.routes["/"] = http1.reply(fields={"Location": location}, status="307 Elsewhere")
    reply = keyhole.serve().get()
    assert (reply.status, reply["Location"], origin.targets) == (307, location, ["/"])
