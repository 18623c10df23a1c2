"""Keys that go into a query, a path, a form or JSON. tests/unit/request has the odd spellings."""

import gzip
import json
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from lab import HOST, http1, wait_for

pytestmark = pytest.mark.leakcheck

OK = (200, None)
FOREIGN = (403, "foreign-credential")
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
JSON = {"Content-Type": "application/json; charset=utf-8"}
CHUNKED = {"Transfer-Encoding": "chunked"}
PLACES = ["query:token", "path:2", "form:token", "json:/auth/key"]
BODY_LIMIT = 1024 * 1024


@pytest.fixture
def secret(policy):
    """Its value needs escaping in every place, and is longer than its placeholder."""
    secret = policy.secret(places=PLACES)
    secret.value += '/+&="\\ %41?#é'
    (policy.folder / "KEY.key").write_bytes(secret.value.encode())
    return secret


def document(key, **more):
    return json.dumps({"auth": {"key": key}, **more}).encode()


def requests_with(key):
    """One for each of PLACES."""
    return [
        ("GET", f"/?a=b&token={key}", {}, None),
        ("GET", f"/hooks/{key}/send?a=b", {}, None),
        ("POST", "/", FORM, f"token={key}&a=b".encode()),
        ("POST", "/", JSON, document(key)),
    ]


def test_the_origin_decodes_the_real_key_from_each_place(keyhole, secret, origin):
    client = keyhole.serve().connect()
    for request in requests_with(secret.placeholder):
        assert client.request(*request).outcome == OK
    in_query, in_path, in_form, in_json = origin.requests
    parameters = {"a": ["b"], "token": [secret.value]}
    assert parse_qs(urlsplit(in_query.target).query) == parameters
    segments = urlsplit(in_path.target).path.split("/")
    assert [unquote(segment) for segment in segments] == ["", "hooks", secret.value, "send"]
    assert parse_qs(in_form.body.decode()) == parameters
    assert json.loads(in_json.body) == {"auth": {"key": secret.value}}
    records = keyhole.records(4)
    assert [record["secrets"] for record in records] == [["KEY"]] * 4
    assert secret.value[:20] not in repr(records)


def test_another_key_in_each_place_is_refused(keyhole, secret, origin):
    server = keyhole.serve()
    for request in requests_with("someone-elses"):
        assert server.connect().request(*request).outcome == FOREIGN, request
    assert origin.requests == []


def test_outside_its_rules_a_placeholder_in_a_place_is_plain_text(keyhole, policy, origin):
    secret = policy.secret(to=[f"PUT {HOST}"], places=PLACES)
    policy.allow(HOST)
    client = keyhole.serve().connect()
    for method, target, fields, body in requests_with(secret.placeholder):
        assert client.request(method, target, fields, body).outcome == OK
        assert (origin.requests[-1].target, origin.requests[-1].body) == (target, body or b"")


def test_a_request_that_asks_for_an_echo_gets_no_key(keyhole, secret, origin):
    server, target = keyhole.serve(), f"/hooks/{secret.placeholder}?token={secret.placeholder}"
    server.connect().request("TRACE", target)
    server.connect().request("POST", target, {"X-HTTP-Method-Override": "TRACE"})
    assert origin.targets == [target, target]


@pytest.mark.parametrize("trailers", [[], [("X-Note", "last")]])
def test_a_placeholder_split_over_chunks_is_swapped(keyhole, secret, origin, trailers):
    client = keyhole.serve().connect()
    client.begin("POST", "/", {**JSON, **CHUNKED})
    for byte in document(secret.placeholder):
        client.send(http1.chunk(bytes([byte])))
    client.send(http1.last_chunk(trailers))
    assert client.read_reply().outcome == OK
    assert json.loads(origin.only_request.body) == {"auth": {"key": secret.value}}
    assert origin.only_request.trailers == trailers


def test_a_client_that_waits_for_100_continue_gets_it(keyhole, secret, origin):
    client, body = keyhole.serve().connect(), document(secret.placeholder)
    client.begin("POST", "/", {**JSON, "Expect": "100-continue", "Content-Length": len(body)})
    assert client.read_head().status == 100
    client.send(body)
    assert client.read_reply().outcome == OK
    assert json.loads(origin.only_request.body) == {"auth": {"key": secret.value}}


def test_a_held_body_is_capped(keyhole, secret, origin):
    server = keyhole.serve()
    padding = "x" * (BODY_LIMIT - len(document(secret.placeholder, text="")))
    body = document(secret.placeholder, text=padding)
    assert server.connect().request("POST", "/", JSON, body).outcome == OK
    assert server.connect().request("POST", "/", JSON, body + b" ").outcome == (400, "too-large")
    client = server.connect()
    client.begin("POST", "/", {**JSON, **CHUNKED})
    client.send(http1.chunk(body + b" ") + http1.last_chunk())
    assert client.read_reply().outcome == (400, "too-large")
    assert json.loads(origin.only_request.body) == {"auth": {"key": secret.value}, "text": padding}


def test_a_body_that_holds_no_place_streams(keyhole, policy, origin):
    policy.secret(places=["form:token"])
    client = keyhole.serve().connect()
    client.begin("POST", "/", {**JSON, **CHUNKED})
    client.send(http1.chunk(b"["))
    wait_for(lambda: origin.requests, "the head, before the body has ended")
    client.send(http1.chunk(b" " * BODY_LIMIT + b"]") + http1.last_chunk())
    assert client.read_reply().outcome == OK
    assert len(origin.only_request.body) == BODY_LIMIT + 2


@pytest.mark.parametrize("exclusive", [True, False])
def test_an_unreadable_body_passes_only_on_a_shared_host(keyhole, policy, origin, exclusive):
    ours = document(policy.secret(places=PLACES, exclusive=exclusive).placeholder)
    server = keyhole.serve()
    cases = [
        ({**JSON, "Content-Encoding": "gzip"}, gzip.compress(ours)),
        (JSON, ours.decode().encode("utf-16")),
        (JSON, ours + b"\0" + document("someone-elses")),
        (JSON, b"[" * 100_000),
    ]
    for fields, body in cases:
        reply = server.connect().request("POST", "/", fields, body)
        assert reply.outcome == (FOREIGN if exclusive else OK)
    expected = [] if exclusive else [body for _, body in cases]
    assert [request.body for request in origin.requests] == expected
