"""Malformed HTTP from either side gets its refusal, and disturbs no other connection."""

import pytest

from lab import HOST, http1

pytestmark = pytest.mark.leakcheck

GET = f"GET / HTTP/1.1\r\nHost: {HOST}\r\n"
POST = f"POST / HTTP/1.1\r\nHost: {HOST}\r\n"
OK = "HTTP/1.1 200 OK\r\n"
CHUNKED = "Transfer-Encoding: chunked\r\n"

REQUEST_HEADS = {
    "not HTTP": "\x00\x01\x02 hello\r\n\r\n",
    "HTTP/0.9": "GET /\r\n\r\n",
    "HTTP/2.0": f"GET / HTTP/2.0\r\nHost: {HOST}\r\n\r\n",
    "RTSP": f"GET / RTSP/1.0\r\nHost: {HOST}\r\n\r\n",
    "space in the target": f"GET /a b HTTP/1.1\r\nHost: {HOST}\r\n\r\n",
    "bare LF after the start line": f"GET / HTTP/1.1\nHost: {HOST}\r\n\r\n",
    "bare LF after a field": GET + "A: 1\nB: 2\r\n\r\n",
    "bare LF after the head": GET + "\n",
    "bare CR": GET + "A: 1\rB: 2\r\n\r\n",
    "folded line": GET + "A: 1\r\n 2\r\n\r\n",
    "empty name": GET + ": 1\r\n\r\n",
    "space before the colon": GET + "A : 1\r\n\r\n",
    "NUL in a value": GET + "A: 1\x002\r\n\r\n",
    "no Host": "GET / HTTP/1.1\r\n\r\n",
    "two Hosts": GET + f"Host: {HOST}\r\n\r\n",
    "two lengths": POST + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    "signed length": POST + "Content-Length: +1\r\n\r\na",
    "huge length": POST + "Content-Length: 99999999999999999999\r\n\r\n",
    "length and chunks": POST + "Content-Length: 5\r\n" + CHUNKED + "\r\n0\r\n\r\n",
    "length and empty coding": POST + "Transfer-Encoding: \r\nContent-Length: 1\r\n\r\na",
    "unknown coding": POST + "Transfer-Encoding: xchunked\r\n\r\n0\r\n\r\n",
    "chunks in HTTP/1.0": f"POST / HTTP/1.0\r\nHost: {HOST}\r\n{CHUNKED}\r\n0\r\n\r\n",
}
CHUNKED_BODIES = {
    "size not in hex": "zz\r\nab\r\n0\r\n\r\n",
    "size overflows": "10000000000000002\r\nab\r\n0\r\n\r\n",
    "data too long": "1\r\nabc\r\n0\r\n\r\n",
    "bare LF after the size": "2\nab\r\n0\r\n\r\n",
    "length in the trailers": "2\r\nab\r\n0\r\nContent-Length: 5\r\n\r\n",
}
REPLY_HEADS = {
    "not HTTP": "SSH-2.0-OpenSSH\r\n\r\n",
    "HTTP/2.0": "HTTP/2.0 200 OK\r\nContent-Length: 0\r\n\r\n",
    "two-digit status": "HTTP/1.1 20 OK\r\nContent-Length: 0\r\n\r\n",
    "bare LF": "HTTP/1.1 200 OK\nContent-Length: 0\n\n",
    "folded line": OK + "A: 1\r\n 2\r\nContent-Length: 0\r\n\r\n",
    "NUL in a value": OK + "A: 1\x002\r\nContent-Length: 0\r\n\r\n",
    "two lengths": OK + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    "length and chunks": OK + "Content-Length: 5\r\n" + CHUNKED + "\r\n0\r\n\r\n",
    "too large": OK + "A: " + "a" * 70_000 + "\r\nContent-Length: 0\r\n\r\n",
    "unasked upgrade": "HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n",
    "half a head": OK + "Content-Le",
}


def outcome_or_cut(client):
    try:
        return client.read_reply().outcome
    except http1.Truncated:
        return "cut"


def test_a_malformed_head_is_refused_and_ends_its_connection(proxy, origin):
    bystander = proxy.connect()
    for case, head in REQUEST_HEADS.items():
        client = proxy.connect()
        client.send(head.encode())
        assert outcome_or_cut(client) == (400, "malformed"), case
        assert client.is_closed(), case
    assert origin.requests == []
    assert bystander.get().body == b"ok"


def test_a_malformed_target_or_host_is_refused(proxy, origin):
    for target, host in (("a", HOST), ("*", HOST), ("/", f"{HOST}/x"), ("/", "")):
        client = proxy.connect()
        client.host = host
        assert client.get(target).outcome == (400, "malformed"), (target, host)
    assert origin.requests == []


def test_a_malformed_chunk_is_refused_and_never_completes_the_request(proxy, origin):
    for case, body in CHUNKED_BODIES.items():
        client = proxy.connect()
        client.send(f"{POST}{CHUNKED}\r\n{body}".encode())
        assert outcome_or_cut(client) == (400, "malformed"), case
        assert client.is_closed(), case
    assert origin.completed == []


def test_heads_are_capped_at_64_kib(proxy, origin):
    assert proxy.get("/" + "a" * 70_000).outcome == (414, "too-large")
    assert proxy.get("/", {"A": "a" * 70_000}).outcome == (431, "too-large")
    assert proxy.get("/", [("A", "a")] * 5000).outcome == (431, "too-large")
    assert origin.requests == []
    assert proxy.get("/", {"A": "a" * 60_000}).outcome == (200, None)


def test_a_malformed_connect_is_refused_directly(keyhole, policy, dns):
    policy.allow("*")
    server = keyhole.serve()
    ports = [f"{HOST}{port}" for port in ("", ":", ":0", ":65979", ":443/x", ":+443")]
    hosts = [
        f"{host}:443" for host in ("", "a..example.com", "a%2eexample.com", "[::1", "\xe9.com")
    ]
    for authority in ports + hosts:
        assert server.dial().tunnel(authority).outcome == (400, "malformed"), authority
    assert dns.queries == []


def test_a_target_that_names_no_web_origin_is_refused(proxy, origin):
    for target in (f"ftp://{HOST}/", "https:///x", f"https://{HOST}\\@x/"):
        assert proxy.dial().get(target).status == 400, target
    assert origin.connections == []


@pytest.mark.parametrize(
    "data",
    [b"\x16\x03\x01\x00\x05hello", b"\x16\x03\x01\xff\xff" + bytes(64), b"SSH-2.0\r\n"],
    ids=["not a hello", "record too long", "SSH"],
)
def test_bytes_that_are_neither_tls_nor_http_end_a_tunnel(keyhole, origin, data):
    client = keyhole.serve("--allow", HOST).dial()
    assert client.tunnel(f"{HOST}:443").status == 200
    client.send(data)
    while not client.is_closed():
        client.pending.clear()
    assert origin.connections == []


def test_a_malformed_reply_is_refused(proxy, origin):
    for case, head in REPLY_HEADS.items():
        origin.reply_and_close("/bad", head.encode())
        client = proxy.connect()
        client.begin("GET", "/bad")
        assert outcome_or_cut(client) == (502, "origin-malformed"), case
    assert proxy.get().body == b"ok"


def test_a_reply_with_a_malformed_chunk_never_looks_whole(proxy, origin):
    for case, body in CHUNKED_BODIES.items():
        origin.routes["/"] = f"{OK}{CHUNKED}\r\n{body}".encode()
        client = proxy.connect()
        client.begin()
        assert outcome_or_cut(client) in ("cut", (502, "origin-malformed")), case


@pytest.mark.parametrize("version", ["1.1", "1.0"])
@pytest.mark.parametrize("transport", ["TLS", "cleartext"])
def test_a_truncated_reply_looks_truncated(proxy, origin, transport, version):
    # The last is ended by the close, and only TLS's missing close_notify shows that it was cut.
    for rest in ("Content-Length: 9\r\n\r\nhalf", CHUNKED + "\r\n4\r\nhalf\r\n", "\r\nhalf"):
        origin.routes["/"] = (OK + rest).encode()
        client = proxy.connect() if transport == "TLS" else proxy.dial()
        client.send(http1.encode(f"GET https://{HOST}/ HTTP/{version}", {"Host": HOST}))
        head = client.read_head()
        assert head.status == 200
        origin.drop_connections()
        with pytest.raises(http1.Truncated):
            client.read_body(head)
