"""A revocation takes effect by itself, whatever the policies or a reload do."""

import os
import signal
import socket
import threading

import pytest

from lab import DEADLINE, HOST, OTHER_HOST, http1, wait_for
from lab.reloading import Gate, answers, begin_reload
from lab.tickets import basic, connect, id_of, issue, revoke

OK, REFUSED = (200, None), (407, "ticket-required")


@pytest.fixture(autouse=True)
def allowed(policy, origin):
    policy.allow(HOST, f"http://{HOST}")


def outcome(server, ticket):
    return server.dial().get(f"http://{HOST}/", basic(ticket)).outcome


def hang_up(server):
    count = len(answers(server))
    server.process.send_signal(signal.SIGHUP)
    return wait_for(lambda: answers(server)[count:], "the reload")[0]


@pytest.mark.parametrize("fault", ["policy", "secret", "ticket key", "hanging helper"])
def test_a_revocation_holds_whatever_is_wrong_with_a_reload(keyhole, policy, fault):
    secret = policy.secret(to=[OTHER_HOST])
    gate = Gate(policy, secret)
    del policy.document["secrets"][secret.name]["file"]
    ticket, other = issue(keyhole), issue(keyhole, "bob")
    server = keyhole.serve("--tickets", "--workers", "2")
    client = connect(server, ticket)
    policy.allow("more.example.com")
    path = policy.write()
    if fault == "hanging helper":
        gate.close()
        answer = begin_reload(server)
        gate.await_helper()
    else:
        files = {"policy": path, "secret": secret.file, "ticket key": keyhole.state / "ticket.pub"}
        files[fault].write_text("" if fault == "secret" else "nonsense")
        assert "not reloaded" in hang_up(server)

    assert "in force" in revoke(keyhole, id_of(ticket))
    assert [outcome(server, each) for each in (ticket, ticket, other)] == [REFUSED, REFUSED, OK]
    assert client.socket.recv(1) == b""
    if fault == "hanging helper":
        gate.open()
        assert answer() == "keyhole: reloaded"
    server.kill_child("proxy")
    assert [outcome(server, each) for each in (ticket, other)] == [REFUSED, OK]


def test_a_replica_needs_only_the_new_file(keyhole):
    ticket = issue(keyhole)
    link, first, second = (keyhole.folder / name for name in ("link", "first", "second"))
    revoke(keyhole, "--create", "--revocations", first)
    revoke(keyhole, "--create", "--revocations", second, id_of(ticket))
    link.symlink_to(first)
    server = keyhole.serve("--tickets", "--revocations", link)
    first.write_text("damaged")
    wait_for(lambda: "the last good revocations stay in force" in server.output, "a complaint")
    assert outcome(server, ticket) == OK
    link.unlink()
    link.symlink_to(second)
    wait_for(lambda: outcome(server, ticket) == REFUSED, "the revocation")
    assert answers(server) == []


def test_a_removed_key_ends_its_tickets_though_the_reload_fails(keyhole, policy):
    ticket = issue(keyhole)
    server = keyhole.serve("--tickets")
    new_key = keyhole.command("ticket", "key", env={"KEYHOLE_STATE_DIR": f"{keyhole.folder}/new"})
    (keyhole.state / "ticket.pub").write_text(new_key.stdout)
    (keyhole.state / "revocations").write_text("damaged")
    policy.write().write_text("nonsense")
    assert "not reloaded" in hang_up(server)
    wait_for(lambda: outcome(server, ticket) == REFUSED, "the key to go")


def test_a_child_that_does_not_confirm_is_killed(keyhole):
    ticket = issue(keyhole)
    server = keyhole.serve("--tickets")
    stuck = server.pid("proxy")
    os.kill(stuck, signal.SIGSTOP)
    server.expected_restarts = 1
    revoke(keyhole, id_of(ticket))
    assert "restarting the proxy" in server.output
    assert outcome(server, ticket) == REFUSED


@pytest.mark.parametrize("idle_workers", [0, 2])
def test_a_revocation_during_a_drain_ends_only_its_own_requests(keyhole, origin, idle_workers):
    release = threading.Event()
    origin.routes["/slow"] = lambda stream, _: (release.wait(DEADLINE), stream.send(http1.reply()))
    ticket, other = issue(keyhole), issue(keyhole, "bob")
    server = keyhole.serve("--tickets", "--workers", str(idle_workers + 2))
    for _ in range(idle_workers):  # Workers take turns, so the first has nothing to wait for.
        server.dial().close()
    revoked, kept = connect(server, ticket), connect(server, other)
    for client in (revoked, kept):
        client.begin(target="/slow")
    wait_for(lambda: len(origin.requests) == 2, "both requests")
    server.process.terminate()

    def has_stopped_listening():
        with socket.socket() as probe:
            return probe.connect_ex(server.address) != 0

    wait_for(has_stopped_listening, "the drain")
    revoke(keyhole, id_of(ticket))
    assert revoked.read_reply().status == 407
    release.set()
    assert kept.read_reply().outcome == OK
    server.wait()
    assert sorted((each["sandbox"], each["reason"]) for each in keyhole.records(2)) == [
        ("alice", "ticket-required"),
        ("bob", None),
    ]
