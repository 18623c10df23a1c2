"""Too few descriptors, too many clients, a failing resolver, and children that die under load."""

import contextlib
import resource
import socket
import struct
import threading

import pytest

from lab import HOST, OTHER_HOST, http1, processes, wait_for
from lab.dns import read_question
from lab.faults import CUT, OK, Load, fetch, limit

pytestmark = pytest.mark.any_user

OVERLOADED = (503, "overloaded")
DESCRIPTORS = 64
CLIENT_LIMIT = 32  # what the proxy admits with so few
CROWD = 10_000

# Each turns a good answer into a bad one. RFC 1035 section 4.1.1 has the flags.
BAD_ANSWERS = {
    "server failure": lambda answer: without_records(answer, 0x8182),
    "refused": lambda answer: without_records(answer, 0x8185),
    "truncated, and no TCP": lambda answer: without_records(answer, 0x8380),
    "cut short": lambda answer: answer[:-2],
    "wrong id": lambda answer: bytes([answer[0] ^ 1]) + answer[1:],
    "none": lambda answer: None,
}


def without_records(answer, flags):
    question = answer[12 : read_question(answer)[2]]
    return answer[:2] + struct.pack("!HHHHH", flags, 1, 0, 0, 0) + question


def test_clients_past_the_limit_are_turned_away_until_others_leave(keyhole, path, origin):
    limit(keyhole, resource.RLIMIT_NOFILE, DESCRIPTORS)
    server = keyhole.serve()
    admitted = [server.dial() for _ in range(CLIENT_LIMIT)]
    for client in admitted:  # A silent one would make way.
        assert client.get(f"https://{HOST}/").outcome == OK
    assert server.dial().is_closed()
    assert "overloaded" in [each.get("reason") for each in keyhole.records(CLIENT_LIMIT + 1)]
    assert admitted[0].get(f"https://{HOST}/").outcome == OK
    admitted[1].close()
    wait_for(lambda: fetch(server) == OK, "a place to come free")


def test_requests_that_find_no_descriptor_are_refused_until_others_end(keyhole, policy, origin):
    release = threading.Event()
    origin.routes["/held"] = lambda stream, _: (release.wait(), stream.send(http1.reply()))
    policy.allow(HOST)
    limit(keyhole, resource.RLIMIT_NOFILE, DESCRIPTORS)
    server = keyhole.serve()
    clients = [server.dial() for _ in range(CLIENT_LIMIT)]
    try:
        for client in clients:
            assert client.get("https://unlisted.example.com/").status == 403  # so it was accepted
        for client in clients:
            client.begin("GET", f"https://{HOST}/held")
        wait_for(lambda: any(each["reason"] == "overloaded" for each in keyhole.records()), "a 503")
    finally:
        release.set()
    assert {client.read_reply().outcome for client in clients} == {OK, OVERLOADED}
    assert clients[-1].get(f"https://{HOST}/").outcome == OK


@pytest.mark.parametrize("brokered", [False, True], ids=["direct", "brokered"])
def test_pooled_connections_leave_descriptors_for_new_work(keyhole, policy, origin, brokered):
    hosts = [f"host{number}.example.com" for number in range(DESCRIPTORS)]
    if brokered:
        policy.secret(to=hosts)
    else:
        policy.allow(*hosts)
    limit(keyhole, resource.RLIMIT_NOFILE, DESCRIPTORS)
    server = keyhole.serve()
    assert [fetch(server, host=host) for host in hosts] == [OK] * len(hosts)
    clients = [server.dial() for _ in range(CLIENT_LIMIT // 2)]
    assert clients[-1].get("https://unlisted.example.com/").status == 403


@pytest.mark.release
def test_a_client_is_served_among_ten_thousand_that_idle_or_drip(keyhole, policy, origin):
    usual, ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)
    assert ceiling >= 1.4 * CROWD, "this test needs a higher `ulimit -Hn`"
    policy.secret()
    policy.timeouts(head="5m")
    server = keyhole.serve()
    with contextlib.ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (ceiling, ceiling))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (usual, ceiling))
        crowd = [stack.enter_context(socket.socket()) for _ in range(CROWD)]
        for number, connection in enumerate(crowd):
            connection.connect(server.address)
            if number % 500 == 0:  # This also keeps the listener's queue from overflowing.
                assert fetch(server) == OK
        for byte in b"GET":
            for connection in crowd[::10]:
                connection.send(bytes([byte]))
            assert server.get().outcome == OK
        assert processes.kibibytes(server.pid("proxy"), "VmRSS") < 16 * CROWD
        for connection in crowd:
            with pytest.raises(BlockingIOError):
                connection.recv(1, socket.MSG_DONTWAIT)


@pytest.mark.parametrize("fault", BAD_ANSWERS)
def test_a_bad_dns_answer_fails_only_its_name(keyhole, policy, origin, dns, monkeypatch, fault):
    answer = dns.answer

    def spoil(query):
        is_victim = read_question(query)[0] == HOST
        return BAD_ANSWERS[fault](answer(query)) if is_victim else answer(query)

    monkeypatch.setattr(dns, "answer", spoil)
    policy.secret(to=[HOST, OTHER_HOST])
    policy.timeouts(connect="500ms")
    server = keyhole.serve()
    assert fetch(server) in [(502, "dns-failed"), (504, "timeout")]
    assert origin.requests == []
    wait_for(lambda: fetch(server, host=OTHER_HOST) == OK, "another name to resolve")


def test_a_name_resolves_again_once_the_resolver_recovers(proxy, dns, monkeypatch):
    answer = dns.answer
    with monkeypatch.context() as patch:
        patch.setattr(dns, "answer", lambda query: BAD_ANSWERS["server failure"](answer(query)))
        assert fetch(proxy) == (502, "dns-failed")
    wait_for(lambda: fetch(proxy) == OK, "the failure to be forgotten")


@pytest.mark.parametrize("child, failure", [("proxy", CUT), ("broker", (503, "broker-down"))])
@pytest.mark.threads
def test_a_child_killed_under_load_repeats_and_leaks_nothing(
    keyhole, policy, origin, child, failure
):
    secret = policy.secret()
    server = keyhole.serve("--workers", "2")
    with Load(server, {"X-Api-Key": secret.placeholder}) as load:
        for _ in range(2):
            load.wait_for_successes(15)
            server.kill_child(child)
        load.wait_for_successes(15)
    server.stop()
    assert set(load.outcomes) <= {OK, CUT, failure}
    assert {request["X-Api-Key"] for request in origin.requests} == {secret.value}
    assert len(set(origin.targets)) == len(origin.targets)
    assert [line.get("event") for line in keyhole.audit_lines()].count("restart") == 2


@pytest.mark.parametrize("child", ["connector", "ca"])
@pytest.mark.threads
def test_no_request_fails_when_the_connector_or_the_ca_is_killed_under_load(
    keyhole, policy, path, origin, child
):
    policy.allow("*.example.com")
    if path == "brokered":
        policy.document["secrets"]["KEY"].update(to=["*.example.com"], wildcard=True)
    server = keyhole.serve("--workers", "2")
    with Load(server, {}, with_new_hosts=True) as load:
        for _ in range(2):
            load.wait_for_successes(15)
            server.kill_child(child)
        load.wait_for_successes(15)
    assert set(load.outcomes) == {OK}
    assert len(origin.connections) >= len(load.outcomes) == len(set(origin.targets))
    assert [line.get("event") for line in keyhole.audit_lines()].count("restart") == 2
