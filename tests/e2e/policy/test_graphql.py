"""graphql_read_only and graphql_mutations. tests/unit/config has the odd documents."""

import gzip
import json

import pytest

from lab import HOST, OTHER_HOST, http1, wire
from lab.approvals import Operator

pytestmark = pytest.mark.leakcheck

OK = (200, None)
DENIED = (403, "denied")
JSON = {"Content-Type": "application/json; charset=utf-8"}
CHUNKED = {"Transfer-Encoding": "chunked"}
BODY_LIMIT = 512 * 1024


def body_of(document, **members):
    return json.dumps({"query": document, **members}).encode()


QUERY = body_of("{ viewer { login } }")
MUTATION = body_of("mutation { erase }")


@pytest.fixture
def policy(policy):
    policy.document["graphql_read_only"] = [f"{HOST}/graphql"]
    policy.document["graphql_mutations"] = {HOST: ["open"], OTHER_HOST: ["erase"]}
    return policy


def post(server, body, fields=JSON, target="/graphql", method="POST"):
    return server.connect().request(method, target, fields, body)


def send_in_chunks(client, body):
    client.send(b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in (body[:9], body[9:], b"")))


def test_queries_and_listed_mutations_arrive_unchanged(keyhole, proxy, origin):
    bodies = [
        QUERY,
        body_of("query Q($a: T) { b }", variables={"a": 10**30}, operationName="Q"),
        body_of("mutation { open }"),
        QUERY.ljust(BODY_LIMIT),
    ]
    client = proxy.connect()
    for body in bodies:
        assert client.request("POST", "/graphql", JSON, body).outcome == OK
    client.begin("POST", "/graphql", {**JSON, **CHUNKED, "Expect": "100-continue"})
    assert client.read_head().status == 100
    send_in_chunks(client, QUERY)
    assert client.read_reply("POST").outcome == OK
    assert post(proxy, MUTATION, target="/elsewhere").outcome == OK
    assert [request.body for request in origin.requests] == [*bodies, QUERY, MUTATION]
    assert {record["rule"] for record in keyhole.records(6)} == {HOST}


def test_nothing_that_could_be_another_mutation_leaves(keyhole, proxy, origin):
    reply = post(proxy, MUTATION)
    assert reply.outcome == DENIED
    assert b"graphql_mutations does not list erase" in reply.body
    (record,) = keyhole.records(1)
    assert (record["decision"], record["rule"]) == ("deny", f"{HOST}/graphql")

    for body in [
        MUTATION.replace(b"m", b"\\u006d"),
        body_of("subscription { a }"),
        body_of("mutation { ...F }"),
        body_of("{"),
        body_of(["{ a }"]),
        body_of("{ a }", Query="mutation { erase }"),
        body_of("{ a }", extensions={"persistedQuery": {"sha256Hash": "00"}}),
        b'{"query": "mutation { erase }", "query": "{ a }"}',
        b'{"id": "stored"}',
        b"[%b]" % QUERY,
        QUERY + MUTATION,
        gzip.compress(MUTATION),
        b"",
    ]:
        assert post(proxy, body).outcome == DENIED, body
    for fields in [
        {},
        {"Content-Type": "application/x-www-form-urlencoded"},
        {"Content-Type": "application/json; charset=utf-7"},
        {**JSON, "content-type": "application/graphql"},
        {**JSON, "Content_Type": "multipart/form-data"},
        {**JSON, "Content-Encoding": "br"},
    ]:
        assert post(proxy, QUERY, fields).outcome == DENIED, fields
    assert post(proxy, QUERY, target="/graphql?query=mutation{erase}").outcome == DENIED
    assert post(proxy, QUERY, method="PUT").outcome == DENIED
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
    assert proxy.get("/graphql", upgrade).outcome == DENIED

    for target in ["/GraphQL", "/graphql/", "//graphql", "/%67raphql", "/graphql;a"]:
        assert post(proxy, MUTATION, target=target).outcome == DENIED, target
    ambiguous = (400, "ambiguous-path")
    assert post(proxy, MUTATION, target="/a/../graphql").outcome in (DENIED, ambiguous)
    assert post(proxy, MUTATION, {**JSON, "X-Original-URL": "/graphql"}, "/a").outcome == ambiguous

    client = proxy.connect()
    client.begin("POST", "/graphql", {**JSON, **CHUNKED})
    send_in_chunks(client, QUERY.ljust(BODY_LIMIT + 1))
    assert client.read_reply("POST").outcome[1] == "too-large"
    assert origin.connections == []


def test_a_body_that_also_takes_a_key_is_judged(keyhole, policy, origin):
    secret = policy.secret(places=["json:/variables/key"])
    server = keyhole.serve()
    variables = {"key": secret.placeholder}
    assert post(server, body_of("mutation { erase }", variables=variables)).outcome == DENIED
    assert post(server, body_of("{ a }", variables=variables)).outcome == OK
    assert json.loads(origin.only_request.body)["variables"] == {"key": secret.value}


@pytest.mark.parametrize("rule", ["acct-*/key-*/graphql", "acct-one/key-two/graphql", "**/key-*/*"])
def test_an_endpoint_is_known_whatever_keys_its_path_will_get(keyhole, policy, origin, rule):
    account = policy.secret("ACCOUNT", places=["path:1"], value="acct-one", exclusive=False)
    key = policy.secret(places=["path:2"], value="key-two", exclusive=False)
    policy.document["graphql_read_only"] = [f"{HOST}/{rule}"]
    policy.secrets.clear()  # The log names the rule, which may spell out the values.
    server = keyhole.serve()
    target = f"/{account.placeholder}/{key.placeholder}/graphql"
    escaped = target.replace(key.placeholder, f"%{ord(key.placeholder[0]):x}{key.placeholder[1:]}")
    for each in (target, escaped):
        assert post(server, MUTATION, target=each).outcome == DENIED, each
    assert post(server, QUERY, target=target).outcome == OK
    assert server.get("/public/other/graphql").outcome == OK
    assert origin.targets == ["/acct-one/key-two/graphql", "/public/other/graphql"]


def test_a_request_that_waits_for_a_helper_is_judged(keyhole, policy, origin):
    secret = policy.secret(source="command", ttl="1ms")
    server = keyhole.serve()
    fields = {**JSON, "X-Api-Key": secret.placeholder}
    assert post(server, MUTATION, fields).outcome == DENIED
    assert post(server, QUERY.ljust(BODY_LIMIT), fields).outcome == OK
    assert origin.only_request["X-Api-Key"] == secret.value


def test_later_checks_see_what_arrived_while_the_body_was_read(keyhole, policy, path, origin):
    policy.document["limits"] = [{"rule": HOST, "bytes_up": 5000, "per": "1h"}]
    server = keyhole.serve()
    cases = [(QUERY.ljust(6000), {}, "limit"), (QUERY, {"X-Data": "x" * 6000}, "limit")]
    if path == "brokered":
        cases.append((QUERY, {"X-Api-Key": "somebody-elses"}, "foreign-credential"))
    for body, trailers, reason in cases:
        client = server.connect()
        client.begin("POST", "/graphql", {**JSON, **CHUNKED})
        client.send(http1.chunk(body) + http1.last_chunk(trailers))
        assert client.read_reply("POST").outcome[1] == reason
    assert origin.connections == []


def test_a_reload_while_the_body_is_read_counts_the_request_once(keyhole, policy, path, origin):
    policy.document["limits"] = [{"rule": HOST, "requests": 1, "per": "1h"}]
    client = keyhole.serve().connect()
    client.begin("POST", "/graphql", {**JSON, **CHUNKED, "Expect": "100-continue"})
    assert client.read_head().status == 100
    policy.allow(OTHER_HOST)
    policy.write()
    assert keyhole.command("reload").returncode == 0
    send_in_chunks(client, QUERY)
    assert client.read_reply("POST").outcome == OK
    assert client.request("POST", "/graphql", JSON, QUERY).outcome == (429, "limit")


@pytest.mark.usefixtures("puppet_proxy")
class TestCompromisedProxy:
    def test_the_broker_judges_the_body_itself(self, keyhole, policy, origin):
        fields = [*JSON.items(), ("X-Api-Key", policy.secret().placeholder)]
        client = keyhole.serve().dial()
        client.send(b"wire\n")
        link = wire.Wire(client)
        for number, body in enumerate([MUTATION, QUERY], 1):
            head = wire.head(number, fields, "POST", target="/graphql", length=len(body))
            client.send(wire.opening(number) + head + wire.data(number, body) + wire.finish(number))
            while link.read_frame()[0] != wire.CLOSE:
                pass
        assert origin.only_request.body == QUERY


def test_it_allows_nothing_by_itself(keyhole):
    result = keyhole.command(
        "explain", "-c", keyhole.policy.write(), "--json", f"https://{HOST}/graphql"
    )
    assert json.loads(result.stdout)["reason"] == "not-allowed"


@pytest.mark.parametrize(
    "key, value, cause",
    [
        ("graphql_read_only", [f"POST {HOST}/graphql"], "has no method or query"),
        ("graphql_read_only", [f"{HOST}/graphql?a=b"], "has no method or query"),
        ("allow", [f"tls://{HOST}"], f"{HOST}/graphql"),
        ("graphql_mutations", {"*.example.com": ["open"]}, "host by host"),
        ("graphql_mutations", {HOST: ["open*"]}, "not a mutation's name"),
    ],
)
def test_a_setting_that_would_mislead_is_an_error(keyhole, policy, key, value, cause):
    policy.document[key] = value
    result = keyhole.command("check", "-c", policy.write())
    assert result.returncode == 2
    assert cause in result.stderr


def test_a_query_that_is_approved_for_the_run_covers_no_mutation(keyhole, policy, origin):
    del policy.document["graphql_read_only"]
    policy.document["ask"] = [HOST]
    server, operator = keyhole.serve(), Operator(keyhole)
    unread = body_of("{ a }", extensions={})
    for body, operation in ((QUERY, "graphql query"), (unread, "graphql unread ")):
        client = server.connect()
        client.begin("POST", "/graphql", JSON, body)
        assert operator.settle("--for-run")["operations"][0].startswith(operation)
        assert client.read_reply("POST").outcome == OK
    assert post(server, body_of("{ other }")).outcome == OK

    others = [
        (JSON, MUTATION),
        (JSON, b"[%b]" % MUTATION),
        (JSON, body_of("mutation { erase }", extensions={})),
        ({"Content-Type": "application/x-www-form-urlencoded"}, QUERY),
    ]
    for fields, body in others:
        server.connect().begin("POST", "/graphql", fields, body)
    assert ["mutation erase"] in [each["operations"] for each in operator.waiting(len(others))]
    assert len(origin.requests) == 3
