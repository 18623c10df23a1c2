"""`ask` rules: what is held, what the operator is shown, and what an answer lets through."""

import contextlib
import json
import os
import subprocess

import pytest

from lab import DEADLINE, HOST, OTHER_HOST, http1, http2, websocket
from lab.approvals import Operator
from lab.tunnels import BANNER, SOCKS_GREETING, RawServer, client_hello, receive, socks_request

pytestmark = pytest.mark.any_user

PAY = f"https://{HOST}/pay"
OK = (200, None)
NOT_APPROVED = (403, "not-approved")
BODY_LIMIT = 1 << 20
SANDBOX_QUEUE = 32


@pytest.fixture(autouse=True)
def policy(policy):
    policy.document["ask"] = [f"{HOST}/pay/**"]
    return policy


@pytest.fixture
def operator(keyhole):
    return Operator(keyhole)


def begin(server, *request, host=HOST, **parts):
    client = server.connect(host)
    client.begin(*request, **parts)
    return client


def answers(keyhole):
    return [line for line in keyhole.audit_lines() if line.get("event") == "approval"]


@pytest.mark.leakcheck
def test_nothing_leaves_until_that_very_request_is_approved(
    keyhole, policy, proxy, operator, origin, dns
):
    keys = [["X-Api-Key", secret.placeholder] for secret in policy.secrets]
    fields = [["X-Note", "private-note"], *keys]
    client = begin(proxy, "POST", "/pay?to=private-name", fields, b"private-body")
    [approval] = operator.waiting(1)
    expected = {"sandbox": "serve", "policy": "policy", "rule": f"{HOST}/pay/**", "method": "POST"}
    expected |= {"url": f"{PAY}?to=private-name", "headers": fields, "body": "private-body"}
    expected |= {"secrets": [secret.name for secret in policy.secrets]}
    assert {key: approval[key] for key in expected} == expected
    assert dns.queries == [] and origin.connections == []

    assert operator.answer(approval) == 0
    assert client.read_reply().outcome == OK
    assert origin.only_request.body == b"private-body"
    assert origin.only_request.values("X-Api-Key") == [secret.value for secret in policy.secrets]

    client.begin("POST", "/pay?to=private-name", fields, b"private-body")
    operator.waiting(1)
    assert operator.answer(approval) == 1
    second = operator.settle("--deny")
    assert client.read_reply().outcome == NOT_APPROVED
    assert client.get("/free").outcome == OK
    assert origin.targets == ["/pay?to=private-name", "/free"]

    assert [(line["decision"], line.get("approval")) for line in keyhole.records(3)] == [
        ("allow", approval["id"]),
        ("deny", second["id"]),
        ("allow", None),
    ]
    assert [(line["outcome"], line["detail"], line["by"]["uid"]) for line in answers(keyhole)] == [
        ("once", f"{approval['id']} POST {PAY}", os.getuid()),
        ("no", f"{second['id']} POST {PAY}", os.getuid()),
    ]
    assert f"`keyhole approve`: POST {PAY}..." in proxy.output
    assert "private-" not in keyhole.audit.read_text() + proxy.output


@pytest.mark.leakcheck
def test_the_whole_request_comes_first_in_any_form(proxy, operator, origin):
    fields = {"Expect": "100-continue", "Transfer-Encoding": "chunked"}
    client = begin(proxy, "PUT", "/pay", fields)
    assert client.read_reply().status == 100
    client.send(http1.chunk(b"one "))
    assert operator.listing() == []
    client.send(http1.chunk(b"two") + http1.last_chunk({"X-Sum": "3"}))
    approval = operator.settle()
    assert (approval["body"], approval["trailers"]) == ("one two", [["X-Sum", "3"]])
    assert client.read_reply().outcome == OK
    assert (origin.only_request.body, origin.only_request.trailers) == (
        b"one two",
        [("X-Sum", "3")],
    )

    peer = http2.connect(proxy)
    held = peer.open(http2.request_fields("POST", "/pay"), end=False)
    peer.send_data(held, b"x" * BODY_LIMIT, end=True)
    assert peer.request("GET", "/free").status == 200
    assert operator.settle()["body_bytes"] == BODY_LIMIT
    assert peer.whole(held).status == 200 and len(origin.requests[-1].body) == BODY_LIMIT

    origin.routes["/pay/live"] = websocket.sending()
    client = begin(proxy, "GET", "/pay/live", websocket.OFFER)
    assert operator.settle()["method"] == "WEBSOCKET"
    assert client.read_reply().status == 101

    declared = proxy.connect().request("POST", "/pay", {"Content-Length": BODY_LIMIT + 1})
    streamed = peer.request("POST", "/pay", body=b"x" * (BODY_LIMIT + 1))
    assert declared.outcome == streamed.outcome == (400, "too-large")
    assert len(origin.requests) == 4


@pytest.mark.leakcheck
def test_an_approval_request_goes_with_its_client(keyhole, proxy, operator, origin):
    secure = begin(proxy, "POST", "/pay")
    plain = proxy.dial()
    plain.begin("POST", f"http://{HOST}/pay")
    peer = http2.connect(proxy)
    stream = peer.open(http2.request_fields("POST", "/pay"))
    approvals = operator.waiting(3)
    secure.close()
    plain.close()
    peer.reset(stream, http2.CANCEL)
    operator.waiting(0)
    assert operator.answer(approvals[0]) == 1
    assert [line["reason"] for line in keyhole.records(3)] == ["not-approved"] * 3
    assert origin.connections == []


def test_an_approval_request_goes_with_its_child(proxy, path, operator, origin):
    begin(proxy, "POST", "/pay")
    operator.waiting(1)
    proxy.kill_child("proxy" if path == "direct" else "broker")
    operator.waiting(0)
    assert origin.connections == []


def test_silence_is_a_refusal(keyhole, policy, path, dns):
    policy.document["ask_timeout"] = "50ms"
    reply = keyhole.serve().get("/pay")
    assert reply.outcome == NOT_APPROVED and b"ask_timeout" in reply.body
    assert dns.queries == []


def test_nobody_is_asked_about_what_is_refused_anyway(keyhole, policy):
    secret = policy.secret(to=[f"{HOST}/pay/bound"])
    policy.deny(f"{HOST}/pay/never")
    policy.document["ask"] += [OTHER_HOST, "10.0.0.1"]
    policy.document["graphql_read_only"] = [f"{HOST}/pay/graphql"]
    server = keyhole.serve()
    ours, mutation = {"X-Api-Key": secret.placeholder}, json.dumps({"query": "mutation { pay }"})
    for host, target, fields, reason in [
        (HOST, "/pay/never", {}, "denied"),
        (HOST, "/pay/bound", {"X-Api-Key": "a stranger's"}, "foreign-credential"),
        (HOST, "/pay/unbound", ours, "secret-not-bound"),
        (OTHER_HOST, "/", ours, "secret-not-bound"),
        (HOST, "/pay/graphql", {"Content-Type": "application/json"}, "denied"),
        ("10.0.0.1", "/", {}, "address-blocked"),
    ]:
        reply = server.connect(host).request("POST", target, fields, mutation.encode())
        assert reply.outcome == (403, reason), target


@pytest.mark.leakcheck
def test_for_this_run_covers_one_method_url_and_set_of_secrets(keyhole, policy, operator, origin):
    key = {"X-Api-Key": policy.secret().placeholder}
    server = keyhole.serve("--workers", "2")
    clients = [begin(server, "POST", "/pay?to=a", key, body) for body in (b"1", b"2")]
    approval = operator.waiting(2)[0]
    assert operator.answer(approval, "--for-run") == 0
    clients.append(begin(server, "POST", "/pay?to=a", key, b"3"))
    assert [client.read_reply().outcome for client in clients] == [OK] * 3
    assert [line["approval"] for line in keyhole.records(3)] == [approval["id"]] * 3
    assert [line["outcome"] for line in answers(keyhole)] == ["run"]

    others = [("PUT", "/pay?to=a", key), ("POST", "/pay?to=b", key), ("POST", "/pay?to=a", {})]
    for request in others:
        begin(server, *request)
    operator.waiting(len(others))
    assert len(origin.requests) == 3


def test_an_override_header_is_never_covered_for_the_run(keyhole, policy, operator, origin):
    policy.document["ask"] = [HOST]
    client = begin(keyhole.serve(), "GET", "/")
    operator.settle("--for-run")
    assert client.read_reply().outcome == OK
    client.begin("GET", "/", {"X-HTTP-Method-Override": "DELETE"})
    [approval] = operator.waiting(1)
    assert operator.answer(approval, "--for-run") == 1
    assert len(origin.requests) == 1


@pytest.mark.parametrize("room, size", [(SANDBOX_QUEUE, 1), (7, BODY_LIMIT)])
def test_the_queue_is_bounded(keyhole, operator, room, size):
    peer = http2.connect(keyhole.serve())
    for _ in range(room):
        peer.send_data(peer.open(http2.request_fields("POST", "/pay"), False), b"x" * size, True)
    assert peer.request("POST", "/pay", body=b"x" * size).outcome == (503, "overloaded")
    assert len(keyhole.records(1)) == 1


def test_a_tunnel_is_held_before_its_name_is_resolved(keyhole, policy, operator, dns):
    policy.allow(f"tcp://{HOST}:7000")
    policy.document["ask"] = [HOST, f"tls://{OTHER_HOST}"]
    server = keyhole.serve()
    with contextlib.closing(RawServer()) as raw:
        raw.listen(7000)
        clients = [server.dial() for _ in range(2)]
        for client in clients:
            client.send(http1.encode(f"CONNECT {HOST}:7000 HTTP/1.1", {"Host": HOST}) + b"early")
        operator.waiting(2)
        clients.pop().close()

        secure = server.dial()
        operator.waiting(1)
        assert secure.tunnel(f"{OTHER_HOST}:443").outcome == OK
        secure.send(client_hello(OTHER_HOST))
        approvals = operator.waiting(2)
        assert [each["url"] for each in approvals] == [f"tcp://{HOST}:7000", f"tls://{OTHER_HOST}"]
        assert operator.answer(approvals[1], "--deny") == 0
        assert receive(secure.socket).startswith(b"\x15")
        assert dns.queries == [] and raw.reached == []

        assert operator.answer(approvals[0]) == 0
        assert clients[0].read_head().status == 200
        assert clients[0].read_until(b"early") == BANNER + b"early"


def test_socks_gets_its_reply_only_after_the_answer(keyhole, policy, operator, dns):
    policy.document["ask"] = [f"tcp://{HOST}:7000"]
    server = keyhole.serve()
    with contextlib.closing(RawServer()) as raw:
        raw.listen(7000)
        for flags, code in [(["--deny"], 2), ([], 0)]:
            client = server.dial()
            client.send(SOCKS_GREETING + socks_request(HOST, 7000) + b"early")
            [approval] = operator.waiting(1)
            assert approval["url"] == f"tcp://{HOST}:7000"
            assert dns.queries == [] and raw.reached == []
            assert operator.answer(approval, *flags) == 0
            assert receive(client.socket, 12)[3] == code
        assert client.read_until(b"early") == BANNER + b"early"


@pytest.mark.parametrize("flags", [[], ["--for-run"]])
def test_an_approval_that_cannot_be_logged_lets_nothing_out(keyhole, operator, origin, flags):
    os.mkfifo(keyhole.audit)
    reader = os.open(keyhole.audit, os.O_RDONLY | os.O_NONBLOCK)
    server = keyhole.serve()
    client = begin(server, "POST", "/pay")
    [approval] = operator.waiting(1)
    os.close(reader)
    result = keyhole.command("approve", *flags, approval["id"])
    assert result.returncode == 1 and "audit log cannot be written" in result.stderr
    assert client.read_reply().outcome == (503, "audit-failed")
    assert origin.connections == []

    with open(os.open(keyhole.audit, os.O_RDONLY | os.O_NONBLOCK)) as recovered:
        server.stop()
        lines = [json.loads(line) for line in recovered]
    assert [line["outcome"] for line in lines if "outcome" in line] == ["audit-failed"]


def test_a_reload_keeps_what_it_asks_about_and_ends_what_went_unasked(
    keyhole, policy, proxy, operator, origin
):
    origin.routes["/live"] = origin.routes["/pay/live"] = websocket.echo
    unasked = begin(proxy, "GET", "/live", websocket.OFFER)
    approved = begin(proxy, "GET", "/pay/live", websocket.OFFER)
    operator.settle()
    assert unasked.read_reply().status == approved.read_reply().status == 101
    waiting, denied = begin(proxy, "POST", "/pay"), begin(proxy, "POST", "/pay/never")
    operator.waiting(2)

    policy.document["ask"].append(f"{HOST}/live")
    policy.deny(f"{HOST}/pay/never")
    policy.write()
    assert keyhole.command("reload").returncode == 0
    assert unasked.is_closed() and denied.read_reply().outcome == (403, "denied")
    operator.settle()
    assert waiting.read_reply().outcome == OK
    ended = {line["path"]: line["reason"] for line in keyhole.records(3)}
    assert ended == {"/live": "not-approved", "/pay/never": "denied", "/pay": None}


def test_run_is_silent_while_it_asks_and_then_reports_a_no(keyhole, operator, origin):
    command = keyhole.run_arguments("curl", "-s", "-o", "/dev/null", PAY, f"{PAY}/again")
    child = keyhole.start(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    operator.settle()
    operator.settle("--deny")
    [line] = child.communicate(timeout=DEADLINE)[1].splitlines()
    assert f"{PAY}/again: not-approved" in line and "`keyhole approve` was no" in line
    assert origin.targets == ["/pay"]


def test_run_says_how_to_answer_what_nobody_did(keyhole, policy):
    policy.document["ask_timeout"] = "50ms"
    assert "keep `keyhole approve` running" in keyhole.run("curl", "-s", PAY).stderr


def test_explain_and_check_know_of_asking(keyhole, policy):
    policy.secret()
    flags = ["-c", policy.write()]
    result = keyhole.command("explain", *flags, PAY)
    assert (result.returncode, result.stdout.split()[:2]) == (1, ["ask", PAY])
    answer = json.loads(keyhole.command("explain", *flags, "--json", PAY).stdout)
    assert (answer["decision"], answer["reason"], answer["secrets"]) == ("ask", None, ["KEY"])
    assert "1 ask rule," in keyhole.command("check", *flags).stdout
