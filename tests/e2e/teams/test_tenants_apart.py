"""What tenants must not share, whether they come with a ticket or by an interface."""

import pytest

from lab import HOST, OTHER_HOST, wait_for
from lab.approvals import Operator
from lab.reloading import key
from lab.tickets import basic, connect, issue

pytestmark = pytest.mark.any_user

OK, OVERLOADED = (200, None), (503, "overloaded")


def test_an_approval_logs_its_policy_and_no_ticket(keyhole, policy, origin):
    policy.allow(HOST)
    policy.document["ask"] = [f"https://{HOST}"]
    ticket = issue(keyhole)
    server = keyhole.serve("--tickets")
    client = connect(server, ticket)
    client.begin("GET", f"/a/{ticket}", {"X-Copy": ticket})
    Operator(keyhole).settle("--deny")
    assert client.read_reply().status == 403
    server.stop()
    [event] = [each for each in keyhole.audit_lines() if each.get("event") == "approval"]
    assert (event["sandbox"], event["policy"]) == ("alice", "policy")
    assert event["detail"].endswith(f"GET https://{HOST}/a/")
    assert ticket[-40:] not in keyhole.audit.read_text() + server.output


def test_one_name_under_two_policies_shares_no_approval_and_no_queue(team, keyhole, origin):
    for policy in map(team.policy, "ab"):
        policy.allow(HOST)
        policy.document["ask"] = [f"https://{HOST}"]
    first, second = (issue(keyhole, "alice", name) for name in "ab")
    server, operator = team.serve("--tickets"), Operator(keyhole)
    client = connect(server, first)
    client.begin()
    operator.settle("--for-run")
    assert client.read_reply().outcome == OK

    waiting = [connect(server, first) for _ in range(32)]
    for each in waiting:
        each.begin(target="/other")
    operator.waiting(32)
    assert client.get("/other").outcome == OVERLOADED
    namesake = connect(server, second)
    namesake.begin()
    assert [each["policy"] for each in operator.waiting(33)].count("b") == 1


def test_tickets_and_gateways_work_together_and_stay_apart(team, red, keyhole, origin):
    own, vault = red.policy.secret(), team.policy("vault").secret()
    team.policies["vault"].allow(OTHER_HOST)
    ticket, namesake = issue(keyhole, "alice", "vault"), issue(keyhole, red.interface, "red")
    server = team.serve("--tickets")
    assert connect(server, ticket).get("/", key(vault)).outcome == OK
    assert red.connect().get("/", {**key(own), **basic(ticket)}).outcome == OK
    assert red.connect(OTHER_HOST).get("/", basic(ticket)).outcome == (403, "not-allowed")
    assert [each["X-Api-Key"] for each in origin.requests] == [vault.value, own.value]
    assert "proxy-authorization" not in repr(origin.requests).lower()
    reply = server.dial().get(f"http://{HOST}/", basic(namesake))
    assert reply.status == 407 and b"gateway" in reply.body


def test_a_tenant_gets_half_of_the_memory_for_held_bodies(team, red, blue, keyhole, origin):
    for tenant in (red, blue):
        tenant.policy.allow(f"http://{HOST}")
        tenant.policy.document["ask"] = [f"http://{HOST}"]
    team.serve("--workers", "1")
    size = 1024 * 1024  # The most that is held for approval; a child process holds 192 of them.
    for _ in range(130):
        client = red.dial()
        client.begin("POST", "/", {"Content-Length": size})
        client.send(bytes(size - 1))
    wait_for(lambda: keyhole.records(), "the refusal")
    assert {(each["policy"], each["reason"]) for each in keyhole.records()} == {
        ("red", "overloaded")
    }
    client = blue.dial()
    client.begin("POST", "/", {"Content-Length": size})
    client.send(bytes(size))
    Operator(keyhole).settle()
    assert client.read_reply("POST").outcome == OK


def test_a_connection_that_one_holder_has_logged_in_is_not_anothers(keyhole, policy, origin):
    policy.allow(HOST)
    tickets = [issue(keyhole, name) for name in ("alice", "bob")]
    server = keyhole.serve("--tickets", "--workers", "1")
    alice, bob = (connect(server, each) for each in tickets)
    for scheme, is_shared in [("NTLM", False), ("negotiate", False), ("Bearer", True)]:
        assert alice.get("/", {"Authorization": f"{scheme} YWxpY2U="}).outcome == OK
        assert bob.get().outcome == OK
        first, second = origin.requests[-2:]
        assert (first.connection == second.connection) == is_shared, scheme
