"""Keys in Basic and in multipart forms, keys in a path, and JSON of many values."""

import base64
import json

import pytest

from lab import HOST, http1, processes

OK = (200, None)
DENIED = (403, "denied")
FOREIGN = (403, "foreign-credential")
JSON = {"Content-Type": "application/json"}
MULTIPART = {"Content-Type": "multipart/form-data; boundary=edge"}
THEIRS = "sk_live_Zx81LmQp0aTr5VbN7cYd2EfG"


def basic(name, password):
    return {"Authorization": "Basic " + base64.b64encode(f"{name}:{password}".encode()).decode()}


def form(**parts):
    part = '--edge\r\nContent-Disposition: form-data; name="{}"\r\n\r\n{}\r\n'
    return ("".join(part.format(*each) for each in parts.items()) + "--edge--\r\n").encode()


def test_another_key_beside_ours_in_basic_is_refused(keyhole, policy, origin):
    key, server = policy.secret().placeholder, keyhole.serve()
    for halves in [(THEIRS, key), (key, THEIRS)]:
        reply = server.get("/", basic(*halves))
        assert reply.outcome == FOREIGN and b"secrets.KEY.users" in reply.body
    assert origin.requests == []
    for name in ["x-access-token", "jane.doe@example.com", key]:
        assert server.get("/", basic(name, key)).outcome == OK


def test_users_lists_all_that_may_stand_beside_a_key(keyhole, policy, origin):
    secret, server = policy.secret(users=[THEIRS]), keyhole.serve()
    assert server.get("/", basic("jane", secret.placeholder)).outcome == FOREIGN
    assert server.get("/", basic(THEIRS, secret.placeholder)).outcome == OK
    assert origin.only_request["Authorization"] == basic(THEIRS, secret.value)["Authorization"]


@pytest.mark.leakcheck
def test_another_key_in_a_multipart_form_is_refused(keyhole, policy, origin):
    policy.secret(places=["form:token"])
    server = keyhole.serve()
    assert server.connect().request("POST", "/", MULTIPART, form(token=THEIRS)).outcome == FOREIGN
    assert origin.requests == []

    long = form(file="x" * (3 << 20), note="a")
    assert server.connect().request("POST", "/", MULTIPART, long).outcome == OK
    assert origin.only_request.body == long

    client = server.connect()
    client.begin("POST", "/", {**MULTIPART, "Transfer-Encoding": "chunked"})
    client.send(http1.chunk(form(file="x", token=THEIRS)) + http1.last_chunk())
    assert client.read_reply().outcome == FOREIGN
    assert not any(THEIRS.encode() in (request.body or b"") for request in origin.requests)


@pytest.mark.parametrize("place", ["form:token", "query:token", "header:Authorization"])
def test_mixed_and_related_are_checked_where_a_key_is_a_parameter(keyhole, policy, origin, place):
    policy.secret(places=[place])
    server = keyhole.serve()
    upload = b"--==1==\nContent-Type: application/json\nMIME-Version: 1.0\n\n{}\n--==1==--\n"
    for kind in ("mixed", "related"):
        fields = {"Content-Type": f"multipart/{kind}; boundary=edge"}
        reply = server.connect().request("POST", "/", fields, form(token=THEIRS))
        assert reply.outcome == (OK if place.startswith("header") else FOREIGN)
        fields = {"Content-Type": f'multipart/{kind}; boundary="==1=="'}
        assert server.connect().request("POST", "/", fields, upload).outcome == OK


def test_a_shared_host_takes_other_keys_in_both(keyhole, policy, origin):
    key = policy.secret(places=["header:Authorization", "form:token"], exclusive=False).placeholder
    fields = {**MULTIPART, **basic(THEIRS, key)}
    assert keyhole.serve().connect().request("POST", "/", fields, form(token=THEIRS)).outcome == OK


@pytest.mark.parametrize("segment", ["{placeholder}", "key-*"])
def test_a_graphql_endpoint_with_a_key_in_its_path_is_read_only(keyhole, policy, origin, segment):
    secret = policy.secret(places=["path:1"])
    secret.value = "key-0123456789-in-a-path"
    (policy.folder / "KEY.key").write_text(secret.value)
    segment = segment.format(placeholder=secret.placeholder)
    policy.document["graphql_read_only"] = [f"{HOST}/{segment}/graphql"]
    server, target = keyhole.serve(), f"/{secret.placeholder}/graphql"
    for document, outcome in [("mutation { erase }", DENIED), ("{ a }", OK)]:
        body = json.dumps({"query": document}).encode()
        assert server.connect().request("POST", target, JSON, body).outcome == outcome
    assert origin.targets == [f"/{secret.value}/graphql"]


def test_a_key_goes_only_into_valid_json(keyhole, policy, origin):
    secret, server = policy.secret(places=["json:/key"]), keyhole.serve()

    def post(value):
        body = b'{"key":"%b","x":%b}' % (secret.placeholder.encode(), value)
        return server.connect().request("POST", "/", JSON, body).outcome

    for value in [rb'"\q"', b'"\x01"', b'"\n"', rb'"\u12"', rb'"\u123g"', b'"\xff"', b"01", b"1."]:
        assert post(value) == FOREIGN, value
    assert origin.requests == []
    assert post(r'"\"\\\/\b\f\n\r\t\u0000\uD83d é"'.encode()) == OK
    assert json.loads(origin.only_request.body)["key"] == secret.value


def test_json_of_many_values_takes_little_memory(keyhole, policy, origin):
    secret = policy.secret(places=["json:/variables/key"])
    policy.document["graphql_read_only"] = [f"{HOST}/graphql"]
    server = keyhole.serve()

    def post(target, count):
        variables = {"list": [{}] * count, "key": secret.placeholder}
        body = json.dumps({"query": "{ a }", "variables": variables}, separators=(",", ":"))
        assert server.connect().request("POST", target, JSON, body.encode()).outcome == OK
        assert json.loads(origin.requests[-1].body)["variables"]["key"] == secret.value
        return int(processes.status(server.pid("broker"))["VmHWM"].split()[0])

    before = post("/", 1)
    post("/graphql", 170_000)
    assert post("/", 349_000) - before < 30 * 1024
