"""`unknown: ask`, and how the user of `run` learns that a request waits."""

import contextlib

import pytest

from lab import HOST, OTHER_HOST, namespace, wait_for
from lab.approvals import Operator
from lab.job import Terminal

OK = (200, None)
TEXT = "A request is waiting. To answer, run: keyhole approve"


@pytest.mark.any_user
def test_only_what_no_rule_names_waits_and_every_guard_stays(keyhole, policy, origin, dns):
    policy.document["unknown"] = "ask"
    policy.deny("denied.example.com")
    key = {"X-Api-Key": policy.secret(to=[f"{HOST}/v1/**"]).placeholder}
    dns.zone["inside.example.com"] = ["10.0.0.5"]
    server, operator = keyhole.serve(), Operator(keyhole)

    assert server.get(host="denied.example.com").outcome == (403, "denied")
    assert server.get(host="statsig.anthropic.com").outcome == (403, "not-allowed")
    assert server.dial().tunnel(f"{OTHER_HOST}:8443").outcome == (403, "not-allowed")
    for host in (HOST, OTHER_HOST):
        assert server.get("/other", key, host).outcome == (403, "secret-not-bound")

    hosts = [OTHER_HOST, HOST, "inside.example.com", "refused.example.com"]
    clients = [server.connect(host) for host in hosts]
    for client in clients:
        client.begin("GET", "/other")
    waiting = {each["url"]: each for each in operator.waiting(len(hosts))}
    assert {each["rule"] for each in waiting.values()} == {"unknown: ask"}
    assert dns.queries == [] and origin.connections == []
    assert server.get("/v1/free", key).outcome == OK

    for host in hosts:
        flags = ["--deny"] * host.startswith("refused")
        assert operator.answer(waiting[f"https://{host}/other"], *flags) == 0
    outcomes = [client.read_reply().outcome for client in clients]
    assert outcomes == [OK, OK, (403, "address-blocked"), (403, "not-approved")]


@contextlib.contextmanager
def stand_in_for_notify_send(folder, notes):
    """Adds it to /usr/bin, in the lab's mount namespace alone."""
    program = folder / "bin" / "notify-send"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\necho "$DBUS_SESSION_BUS_ADDRESS $*" >> {notes}\n')
    program.chmod(0o755)
    layers = f"lowerdir={program.parent}:/usr/bin".encode()
    namespace.call("mount", b"overlay", b"/usr/bin", b"overlay", 0, layers)
    try:
        yield
    finally:
        namespace.call("umount2", b"/usr/bin", namespace.MNT_DETACH)


@pytest.mark.any_user
@pytest.mark.parametrize(
    "term, signal", [("foot", f"\a\x1b]777;notify;keyhole;{TEXT}\x1b\\"), ("linux", "\a")]
)
def test_the_terminal_and_the_desktop_are_told_once_in_fixed_words(keyhole, folder, term, signal):
    keyhole.environment.update(TERM=term, DBUS_SESSION_BUS_ADDRESS="none")
    keyhole.policy.document["unknown"] = "ask"
    notes = folder / "notes"
    script = f"echo begun; curl -sZ --parallel-immediate https://{HOST}/[1-3] & read x; echo ended"
    with stand_in_for_notify_send(folder, notes):
        terminal = Terminal(keyhole, ["-c", '"$@"', "-"], ["sh", "-c", script])
        terminal.until("begun\r\n")
        Operator(keyhole).waiting(3)
        if term == "linux":
            wait_for(lambda: notes.exists() and notes.read_text(), "the desktop's notification")
        terminal.type("y\n")
        assert terminal.until("ended") == signal + "y\r\n"
        terminal.until("not-approved")
        terminal.shell.wait()
        terminal.close()
    told = notes.read_text() if notes.exists() else None
    assert told == (f"none keyhole {TEXT}\n" if term == "linux" else None)
