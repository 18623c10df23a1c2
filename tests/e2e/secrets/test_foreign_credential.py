"""A host with a secret bound takes no other credential, or it would be an upload service."""

import base64

import pytest

from lab import OTHER_HOST, http1

pytestmark = pytest.mark.leakcheck

FOREIGN = (403, "foreign-credential")
FOREIGN_FIELDS = [
    ("Authorization", "Bearer someone-elses"),
    ("Authorization", "someone-elses"),
    ("Authorization", "Basic " + base64.b64encode(b"someone:else").decode()),
    ("Authorization", "Basic not*base64"),
    ("X-Api-Key", "someone-elses"),
    ("api-key", "someone-elses"),
    ("X-Goog-Api-Key", "someone-elses"),
    ("PRIVATE-TOKEN", "someone-elses"),
]
FOREIGN_QUERIES = [
    *("key=theirs", "a=1&access_token=theirs", "%6bey=theirs", "access%5Ftoken=theirs"),
    *("X-Amz-Credential=theirs&X-Amz-Signature=00", "X-Goog-Credential=theirs&X-Goog-Signature=00"),
    "AWSAccessKeyId=theirs&Signature=00",
    *("access.token=theirs", "access+token=theirs"),
]


def test_another_key_in_a_header_is_refused_even_beside_ours(keyhole, policy, origin):
    ours = ("Authorization", f"Bearer {policy.secret().placeholder}")
    server = keyhole.serve()
    for theirs in FOREIGN_FIELDS:
        for fields in ([theirs], [ours, theirs], [theirs, ours]):
            assert server.get("/", fields).outcome == FOREIGN, fields
    assert origin.requests == []


def test_another_key_in_a_secrets_own_place_is_refused(keyhole, policy, origin):
    policy.secret(places=["header:X-Token"])
    server = keyhole.serve()
    assert server.get("/", {"X-Token": "someone-elses"}).outcome == FOREIGN
    assert server.get("/", {"Authorization": "Bearer someone-elses"}).outcome == FOREIGN
    assert origin.requests == []


def test_another_key_in_the_query_is_refused(keyhole, policy, origin):
    policy.secret()
    server = keyhole.serve()
    for query in FOREIGN_QUERIES:
        assert server.get(f"/?{query}").outcome == FOREIGN, query
    assert origin.requests == []


def test_another_key_in_a_trailer_is_refused(keyhole, policy, origin):
    policy.secret()
    client = keyhole.serve().connect()
    client.begin("POST", "/", {"Transfer-Encoding": "chunked"})
    client.send(http1.chunk(b"x") + http1.last_chunk({"X-Api-Key": "someone-elses"}))
    assert client.read_reply().outcome == FOREIGN
    assert "someone-elses" not in repr(origin.requests)


def test_parameters_that_only_resemble_credentials_pass(keyhole, policy, origin):
    policy.secret()
    target = "/key=1?monkey=1&keys=2&q=key&r=access_token%3D1"
    assert keyhole.serve().get(target).outcome == (200, None)
    assert origin.targets == [target]


def test_cookies_are_dropped_both_ways(keyhole, policy, origin):
    policy.secret()
    origin.routes["/"] = http1.reply(fields=[("Set-Cookie", "a=1"), ("set-cookie", "b=2")])
    reply = keyhole.serve().get("/", [("Cookie", "login=theirs"), ("cookie", "more=1")])
    assert (reply.status, reply.values("Set-Cookie")) == (200, [])
    assert origin.only_request.values("Cookie") == []


@pytest.mark.parametrize("case", ["not exclusive", "no secret bound"])
def test_elsewhere_credentials_and_cookies_pass(keyhole, policy, origin, case):
    policy.secret()
    if case == "not exclusive":
        policy.secret("SHARED", to=[OTHER_HOST], exclusive=False)
    else:
        policy.allow(OTHER_HOST)
    origin.routes["/"] = http1.reply(fields={"Set-Cookie": "a=1"})
    fields = [("Authorization", "Bearer someone-elses"), ("Cookie", "login=theirs")]
    reply = keyhole.serve().get("/?key=theirs", fields, OTHER_HOST)
    assert (reply.status, reply["Set-Cookie"]) == (200, "a=1")
    assert set(fields) <= set(origin.only_request.fields)
    assert origin.targets == ["/?key=theirs"]
