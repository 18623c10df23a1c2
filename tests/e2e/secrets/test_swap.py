"""A placeholder becomes the real key only where, and in the form that, the policy says."""

import base64

import pytest

from lab import HOST, OTHER_HOST, http1, wait_for

pytestmark = pytest.mark.leakcheck

NOT_BOUND = (403, "secret-not-bound")


def basic(credentials):
    return "Basic " + base64.b64encode(credentials.encode()).decode()


def bearer(secret):
    return {"Authorization": f"Bearer {secret.placeholder}"}


@pytest.mark.parametrize(
    "name, form",
    [
        ("Authorization", "Bearer {}".format),
        ("authorization", "token {}".format),
        ("Authorization", "Some-Scheme {}".format),
        ("Authorization", str),
        ("Authorization", lambda key: basic(f"x-access-token:{key}")),
        ("Authorization", lambda key: basic(f"{key}:")),
        ("Authorization", lambda key: basic(f"{key}:x-oauth-basic")),
        ("X-Api-Key", str),
        ("x-api-key", str),
        ("API-KEY", str),
        ("X-Goog-Api-Key", str),
        ("Private-Token", str),
    ],
)
def test_the_origin_gets_the_real_key_in_a_credential_header(keyhole, policy, origin, name, form):
    secret = policy.secret()
    assert keyhole.serve().get("/", {name: form(secret.placeholder)}).outcome == (200, None)
    assert (name, form(secret.value)) in origin.only_request.fields
    assert keyhole.records(1)[0]["secrets"] == ["KEY"]


def test_a_request_without_the_placeholder_gets_no_key(keyhole, policy, origin):
    secret = policy.secret()
    client = keyhole.serve().connect()
    assert client.get("/with", bearer(secret)).status == 200
    assert client.get("/without").status == 200
    assert secret.value not in repr(origin.requests[1])
    assert {each["path"]: each["secrets"] for each in keyhole.records(2)} == {
        "/with": ["KEY"],
        "/without": [],
    }


def test_each_of_two_secrets_gets_its_own_value(keyhole, policy, origin):
    first, second = policy.secret("FIRST"), policy.secret("SECOND")
    assert keyhole.serve().get("/", {**bearer(first), "Api-Key": second.placeholder}).status == 200
    assert origin.only_request["Authorization"] == f"Bearer {first.value}"
    assert origin.only_request["Api-Key"] == second.value
    assert sorted(keyhole.records(1)[0]["secrets"]) == ["FIRST", "SECOND"]


def test_a_named_header_replaces_the_default_places(keyhole, policy, origin):
    secret = policy.secret(places=["header:X-Token"])
    server = keyhole.serve()
    server.get("/default", bearer(secret))
    assert secret.value not in repr(origin.requests)
    assert server.get("/named", {"x-token": secret.placeholder}).status == 200
    assert origin.requests[-1]["X-Token"] == secret.value


@pytest.mark.parametrize("exclusive", [True, False])
def test_only_a_whole_credential_is_swapped(keyhole, policy, origin, exclusive):
    secret = policy.secret(exclusive=exclusive)
    server, key = keyhole.serve(), secret.placeholder
    values = [f"Bearer {key}x", f"Bearer x{key}", f"Bearer {key} x", f"Bearer a b {key}", key * 2]
    for value in [*values, basic(f"user:{key}x"), basic(f"user:x:{key}")]:
        reply = server.get("/", {"Authorization": value})
        assert reply.status == 403 or (not exclusive and reply.status == 200), value
        if reply.status == 200:
            assert origin.requests[-1]["Authorization"] == value
    assert not any(record["secrets"] for record in keyhole.records(7))


def test_elsewhere_a_placeholder_is_plain_text(keyhole, policy, origin):
    secret = policy.secret()
    policy.allow(OTHER_HOST)
    server, key = keyhole.serve(), secret.placeholder
    target, body = f"/{key}?q={key}", f"KEY={key}\r\nAuthorization: Bearer {key}\r\n".encode()
    for host, credential in ((HOST, bearer(secret)), (OTHER_HOST, {})):
        reply = server.connect(host).request("POST", target, {"X-Note": key, **credential}, body)
        assert reply.outcome == (200, None)
        seen = origin.requests[-1]
        assert (seen.target, seen["X-Note"], seen.body) == (target, key, body)


def test_a_placeholder_in_a_trailer_is_not_swapped(keyhole, policy, origin):
    secret = policy.secret()
    client = keyhole.serve().connect()
    head = client.encode("POST", "/", {"Transfer-Encoding": "chunked"})
    client.send(head + http1.chunk(b"x") + http1.last_chunk({"X-Api-Key": secret.placeholder}))
    client.read_reply()
    assert secret.value not in repr(origin.requests)


def test_trace_never_carries_a_key(keyhole, policy, origin):
    secret = policy.secret()
    assert keyhole.serve().connect().request("TRACE", "/", bearer(secret)).outcome == NOT_BOUND
    assert origin.requests == []


def test_an_override_to_trace_never_carries_a_key(keyhole, policy, origin):
    ours = bearer(policy.secret())
    client = keyhole.serve().connect()
    for target, fields in [
        ("/", {"X-HTTP-Method-Override": "trace"}),
        ("/?a=b&_method=TR%41CK", {}),
    ]:
        assert client.request("POST", target, {**ours, **fields}).outcome == NOT_BOUND
    assert origin.requests == []
    assert client.request("POST", "/", {**ours, "X-HTTP-Method-Override": "PATCH"}).body == b"ok"


def test_a_key_that_went_out_is_never_logged_as_refused(keyhole, policy, origin):
    fields = {**bearer(policy.secret()), "Transfer-Encoding": "chunked"}
    client = keyhole.serve().connect()
    client.begin("POST", "/", fields)
    client.send(http1.chunk(b"first"))
    wait_for(lambda: origin.requests, "the request")
    client.send(b"zz\r\n")
    (record,) = keyhole.records(1)
    assert (record["decision"], record["reason"]) == ("allow", "malformed")
    assert record["secrets"] == ["KEY"]


def test_cleartext_never_carries_a_key(keyhole, policy, origin):
    secret = policy.secret()
    policy.allow(f"http://{HOST}")
    assert keyhole.serve().dial().get(f"http://{HOST}/", bearer(secret)).outcome == NOT_BOUND
    assert origin.requests == []


@pytest.mark.parametrize(
    "host, port, method, target",
    [
        (OTHER_HOST, 443, "GET", "/v1/x"),
        ("second.example.com", 443, "GET", "/v1/x"),
        (HOST, 8443, "GET", "/v1/x"),
        (HOST, 443, "POST", "/v1/x"),
        (HOST, 443, "GET", "/v2/x"),
    ],
)
def test_outside_its_rules_a_placeholder_is_refused(
    keyhole, policy, origin, host, port, method, target
):
    secret = policy.secret(to=[f"GET {HOST}/v1/**"])
    policy.secret("SECOND", to=["second.example.com"])
    policy.allow(HOST, f"{HOST}:8443", OTHER_HOST)
    server = keyhole.serve()
    for fields in (bearer(secret), {"Authorization": basic(f"user:{secret.placeholder}")}):
        assert server.connect(host, port).request(method, target, fields).outcome == NOT_BOUND
    assert origin.requests == []
    assert server.get("/v1/x", bearer(secret)).status == 200


@pytest.mark.parametrize("target", ["/v1/../admin", "/v1/%2e%2e/admin", "/v1/..%2fadmin", "/v1/\\"])
def test_an_ambiguous_path_cannot_take_a_key_elsewhere(keyhole, policy, origin, target):
    secret = policy.secret(to=[f"GET {HOST}/v1/**"])
    assert keyhole.serve().get(target, bearer(secret)).outcome == (400, "ambiguous-path")
    assert origin.requests == []


def test_an_override_header_cannot_take_a_key_elsewhere(keyhole, policy, origin):
    secret = policy.secret(to=[f"GET {HOST}/v1/**"])
    server = keyhole.serve()
    for override in ({"X-HTTP-Method-Override": "DELETE"}, {"X-Original-URL": "/admin"}):
        assert server.get("/v1/x", {**bearer(secret), **override}).outcome[1] == "ambiguous-path"
    assert origin.requests == []


@pytest.mark.parametrize("content", [None, b"", b"first line\nX-Injected: second line\n"])
def test_a_secret_that_cannot_be_used_stops_start_up(keyhole, policy, content):
    policy.secret()
    file = policy.folder / "KEY.key"
    file.unlink() if content is None else file.write_bytes(content)
    result = keyhole.command("serve", "-c", policy.write())
    assert result.returncode in (1, 2)
    assert "KEY" in result.stderr
    assert "listening on" not in result.stderr and "second line" not in result.stderr
