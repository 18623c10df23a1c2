"""What tenants must not share, whether they come with a ticket or by an interface."""

from lab import HOST, OTHER_HOST, wait_for
from lab.approvals import Operator
from lab.reloading import key
from lab.tickets import basic, connect, issue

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
