"""What is left to an agent that has taken the proxy over. tests/puppet.c plays that proxy."""

import contextlib
import errno
import signal
import socket
import struct

import pytest

from lab import HOST, ORIGIN_IPV4, OTHER_HOST, wait_for, wire
from lab.approvals import Operator
from lab.puppet import Puppet
from lab.tunnels import receive

pytestmark = pytest.mark.any_user


@pytest.fixture(autouse=True)
def taken_over(keyhole):
    keyhole.use_puppet("proxy")


@pytest.fixture
def secret(policy):
    policy.allow(OTHER_HOST, f"http://{HOST}", f"{HOST}:8443", f"{HOST}/public")
    return policy.secret(to=[f"GET,POST,TRACE {HOST}/v1/**"])


def attempt(server, order):
    """The errno of a call, or None if the kernel killed the proxy for it."""
    answer = Puppet(server.dial).order(order)
    return answer[0] if answer else None


def take_wire(server):
    client = server.dial()
    client.send(b"wire\n")
    return wire.Wire(client)


def await_restart(server, cause):
    server.expected_restarts += 1
    wait_for(lambda: server.output.count("restarting") == server.expected_restarts, "a restart")
    assert cause in server.output


def test_it_can_open_no_file_and_no_socket(keyhole, policy, secret):
    server = keyhole.serve()
    for path in ("/etc/passwd", policy.folder / "KEY.key", f"/proc/{server.pid('broker')}/mem"):
        assert attempt(server, f"open {path}") == errno.EACCES
    assert attempt(server, f"socket {socket.AF_UNIX.value}") == errno.EACCES
    assert attempt(server, f"socket {socket.AF_INET.value}") == errno.EACCES


@pytest.mark.parametrize(
    "order", ["exec /bin/true", "read {}", "trace {}", "pidfd {}", "signal {}"]
)
def test_it_dies_if_it_runs_a_program_or_touches_the_broker(keyhole, secret, order):
    server = keyhole.serve()
    assert attempt(server, order.format(server.pid("broker"))) is None
    await_restart(server, f"signal {signal.SIGSYS.value}")


def test_it_cannot_get_a_key_or_send_one_elsewhere(keyhole, secret, origin, dns):
    origin.listen(ORIGIN_IPV4, 8443)
    link = take_wire(keyhole.serve())
    key = ("X-Api-Key", secret.placeholder)
    for parts in [
        {"authority": OTHER_HOST},
        {"authority": "unlisted.example.com"},
        {"authority": f"{HOST}:8443"},
        {"authority": f"{HOST}@{OTHER_HOST}"},
        {"authority": f"{HOST}\r\nHost: {OTHER_HOST}"},
        {"authority": ""},
        {"secure": False},
        {"method": "DELETE"},
        {"method": "TRACE"},
        {"method": "CONNECT"},
        {"target": "/public"},
        {"target": "/v1/../public"},
        {"target": f"https://{OTHER_HOST}/v1/x"},
        {"target": "/v1/x HTTP/1.1\r\n\r\nGET /public"},
    ]:
        assert not link.request(key, **{"target": "/v1/x", **parts}), parts
    for field in [("Transfer-Encoding", "chunked"), ("X", "a\r\n\r\nGET /public HTTP/1.1")]:
        assert not link.request(key, field, target="/v1/x"), field
    # Not even without a key does the broker talk to a host that has none bound.
    assert not link.request(authority=OTHER_HOST)
    assert origin.connections == [] and dns.queries == []

    assert link.request(key, ("Host", OTHER_HOST), target="/v1/x")
    request = origin.only_request
    assert (request["Host"], request["X-Api-Key"]) == (HOST, secret.value)
    assert secret.value.encode() not in link.received
    assert [record["secrets"] for record in keyhole.records(18) if record["secrets"]] == [["KEY"]]


def test_it_can_blame_a_cut_upload_only_on_a_limit_of_that_exchange(
    keyhole, policy, secret, origin
):
    own, unrelated = f"{HOST}/v1/**", OTHER_HOST
    policy.document["limits"] = [
        {"rule": rule, "per": "1h", "bytes_up": "1MB"} for rule in (own, unrelated)
    ]
    link = take_wire(keyhole.serve())
    cases = [(own, own), (unrelated, None), ("invented.example.com", None), (own[:-1], None)]
    for number, (named, logged) in enumerate(cases, 1):
        head = wire.head(number, method="POST", target="/v1/x", length=wire.UNKNOWN_LENGTH)
        link.stream.send(wire.opening(number) + head + wire.data(number, "part"))
        link.stream.send(wire.close(number, wire.REFUSAL_LIMIT, named))
        record = keyhole.records(number)[-1]
        assert (record["reason"], record["rule"]) == ("limit", logged), named


def question(number, sandbox="serve", secrets="", body="", host=HOST):
    """As ipc/approval_request.c writes one."""
    texts = [sandbox, "policy", HOST, "GET", f"https://{host}/v1/x", "", "", secrets, "", body]
    rest = struct.pack("!???I", False, False, False, 60000)
    return wire.frame(0, number, b"".join(map(wire.string, texts)) + rest)


def take_questions(server):
    client = server.dial()
    client.send(b"approvals\n")
    return client


def test_it_cannot_skip_or_answer_the_brokers_question(keyhole, policy, secret, origin, dns):
    policy.document["ask"] = [HOST]
    server, operator = keyhole.serve(), Operator(keyhole)
    forger = take_questions(server)
    forger.send(question(0))
    operator.settle("--for-run")
    forger.close()

    link = take_wire(server)
    head = wire.head(1, [("Host", OTHER_HOST)], target="/v1/x")
    link.stream.send(wire.opening(1) + head + wire.finish(1))
    shown = operator.settle("--deny")
    assert (shown["url"], shown["headers"]) == (f"https://{HOST}/v1/x", [])
    assert keyhole.records(1)[0]["reason"] == "not-approved"

    head = wire.head(2, method="POST", target="/v1/x", length=wire.UNKNOWN_LENGTH)
    link.stream.send(wire.opening(2) + head + wire.data(2, "shown") + wire.finish(2))
    operator.waiting(1)
    link.stream.send(wire.data(2, " and more"))
    await_restart(server, "the broker found a breach")
    operator.waiting(0)
    assert origin.connections == [] and dns.queries == []


def test_it_gets_an_unknown_host_only_once_that_is_approved(keyhole, policy, origin, dns):
    policy.document["unknown"] = "ask"
    server, operator = keyhole.serve(), Operator(keyhole)
    puppet = Puppet(server.dial)

    def ask(number, host, *flags):
        with contextlib.closing(take_questions(server)) as forger:
            forger.send(question(number, host=host))
            operator.settle(*flags)

    assert puppet.connect(f"https://{HOST}") == "not-allowed"
    ask(0, OTHER_HOST, "--deny")
    ask(1, f"{HOST}:8443")
    ask(2, HOST)
    for url in (f"https://{OTHER_HOST}", f"https://{HOST}:8443", f"http://{HOST}", f"tls://{HOST}"):
        assert puppet.connect(url) == "not-allowed", url
    assert dns.queries == []
    assert puppet.connect(f"https://{HOST}") == "connected"


def test_its_questions_are_bounded_and_name_no_secret(keyhole, secret):
    server, operator = keyhole.serve(), Operator(keyhole)
    forger = take_questions(server)
    forger.send(b"".join(map(question, range(33))) + question(33, sandbox="another"))
    assert [each["sandbox"] for each in operator.waiting(33)] == ["serve"] * 32 + ["another"]
    forger.send(question(34, sandbox="another", secrets="KEY"))
    operator.waiting(0)


@pytest.mark.parametrize("room, size", [(256, 0), (63, 1 << 20)])
def test_its_questions_are_bounded_whatever_sandboxes_they_name(keyhole, secret, room, size):
    forger = take_questions(keyhole.serve())
    for number in range(room + 1):
        forger.send(question(number, sandbox=f"s{number}", body="x" * size))
    queue_full = wire.frame(2, room, b"\3" + wire.string(""))
    assert receive(forger.socket, len(queue_full)) == queue_full


SMUGGLED = f"GET /public HTTP/1.1\r\nHost: {HOST}\r\n\r\n"


@pytest.mark.parametrize(
    "frames",
    [
        wire.opening(1) + wire.head(1, (), "POST", HOST, "/v1/x", 1) + wire.data(1, "x" + SMUGGLED),
        wire.opening(1, policy="another") + wire.head(1, target="/v1/x"),
        wire.opening(1, sandbox="another") + wire.head(1, target="/v1/x"),
        wire.opening(1, generation=2) + wire.head(1, target="/v1/x"),
        wire.frame(200, 0, wire.string("KEY")),
        b"\xff" * 64,
    ],
    ids=["overrun", "policy", "sandbox", "generation", "unknown", "garbage"],
)
def test_a_breach_of_the_protocol_gets_it_replaced(keyhole, secret, origin, frames):
    server = keyhole.serve()
    broker = server.pid("broker")
    take_wire(server).stream.send(frames)
    await_restart(server, "the broker found a breach")
    assert origin.completed == []
    assert take_wire(server).request(target="/v1/after")
    assert server.pid("broker") == broker
