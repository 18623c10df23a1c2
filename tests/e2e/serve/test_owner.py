"""Plain `serve` is for the user that runs it, and for root."""

import contextlib
import ctypes
import os
import signal
import socket
import struct
import subprocess
from pathlib import Path

import pytest

from lab import DEADLINE, HOST, namespace, wait_for
from lab.keyhole import ports
from lab.listeners import Connected, text_header
from lab.tickets import basic, issue

STRANGER, OWNER = 4242, 54321
HAS_OTHER_UIDS = os.getuid() == 0 and Path("/proc/self/uid_map").read_text().split()[2] != "1"
__test__ = HAS_OTHER_UIDS  # In the pass as an ordinary user, there is nobody else to be.


@pytest.fixture(autouse=True)
def allowed(policy, origin):
    policy.allow(f"http://{HOST}")


def dial_as(server, user, address=None, prepare=lambda connection: None):
    """A TCP socket belongs to the file-system uid of the thread that made it."""
    namespace.require_sealed()
    address = address or server.address
    libc = ctypes.CDLL(None)
    libc.setfsuid(user)
    try:
        connection = socket.socket(socket.AF_INET6 if ":" in address[0] else socket.AF_INET)
    finally:
        libc.setfsuid(0)
    connection.settimeout(DEADLINE)
    prepare(connection)
    connection.connect(address)
    return Connected(server, connection)


def take_unused_port(connection):
    """connect() alone may pick one that an earlier test's connection still shares."""
    connection.bind(("127.0.0.1", 0))


@contextlib.contextmanager
def not_accepting(server):
    proxy = server.pid("proxy")
    os.kill(proxy, signal.SIGSTOP)
    try:
        wait_for(lambda: ") T " in Path(f"/proc/{proxy}/stat").read_text(), "the proxy to stop")
        yield
    finally:
        os.kill(proxy, signal.SIGCONT)


def wrap(keyhole, script):
    """From now on, keyhole is started by these lines of shell, which get it as "$@"."""
    wrapper = keyhole.folder / "wrapper"
    wrapper.write_text(f'#!/bin/sh\nset -- {keyhole.binary} "$@"\n{script}\n')
    wrapper.chmod(0o755)
    keyhole.binary = wrapper


def test_only_the_owner_and_root_are_served(keyhole, origin):
    keyhole.policy.write()
    for path in (keyhole.folder, *keyhole.folder.rglob("*")):
        os.chown(path, OWNER, OWNER)
    # By descriptor, since that user may have no way to the build folder.
    leave_root = f"setpriv --reuid={OWNER} --regid={OWNER} --clear-groups"
    wrap(keyhole, f'exec 9<"$1"; shift; exec {leave_root} /proc/self/fd/9 "$@"')
    port = next(ports)
    server = keyhole.serve("--listen", f"[::1]:{port}", "--workers", "2")
    addresses = [server.address, ("::1", port), ("::ffff:127.0.0.1", server.address[1])]
    for address in addresses:
        assert [dial_as(server, user, address).fetch().status for user in (OWNER, 0)] == [200] * 2
        assert dial_as(server, STRANGER, address).is_shut_out()
    refused = [each for each in keyhole.records(9) if each["decision"] == "deny"]
    assert sorted((each["reason"], each["client"]) for each in refused) == [
        ("client-not-allowed", client) for client in ("127.0.0.1", "127.0.0.1", "::1")
    ]
    assert len(origin.targets) == 6

    server.kill_child("proxy")
    assert dial_as(server, STRANGER).is_shut_out()
    assert dial_as(server, OWNER).fetch().status == 200


def test_tickets_or_clients_let_other_users_in(keyhole):
    assert dial_as(keyhole.serve("--clients", "127.0.0.1"), STRANGER).fetch().status == 200
    fields = basic(issue(keyhole))
    assert (
        dial_as(keyhole.serve("--tickets"), STRANGER).get(f"http://{HOST}/", fields).status == 200
    )


def test_a_balancers_header_does_not_let_another_user_in(keyhole):
    server = keyhole.serve("--proxy-protocol", "127.0.0.1")
    assert dial_as(server, STRANGER).is_shut_out(text_header("10.0.0.1"))


@pytest.mark.parametrize("ending", ["close", "reset", "reset, with root listening on its port"])
def test_a_client_that_has_gone_is_not_taken_for_root(keyhole, origin, ending):
    server = keyhole.serve()
    with not_accepting(server), contextlib.ExitStack() as listeners:
        client = dial_as(server, STRANGER, prepare=take_unused_port)
        client.send(client.encode(target=f"http://{HOST}/"))
        source = client.socket.getsockname()
        if ending != "close":
            client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.close()
        if "listening" in ending:
            listeners.enter_context(namespace.bind(*source)).listen()
        elif ending == "close":
            remains = f":{source[1]:04X} 0100007F:{server.address[1]:04X} 05 "
            wait_for(lambda: remains in Path("/proc/net/tcp").read_text(), "FIN-WAIT-2")
        os.kill(server.pid("proxy"), signal.SIGCONT)
        assert [each["reason"] for each in keyhole.records(1)] == ["client-not-allowed"]
    assert origin.connections == []


@pytest.mark.parametrize("resets", [False, True])
def test_a_probe_of_the_port_is_not_recorded(keyhole, resets):
    server = keyhole.serve()
    with not_accepting(server):
        probe = dial_as(server, 0)
        probe.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", resets, 0))
        probe.close()
    assert dial_as(server, 0).fetch().status == 200
    server.stop()
    assert [each["reason"] for each in keyhole.records(1)] == [None]


def test_a_reset_connection_is_not_credited_to_the_next_user_of_its_ports(keyhole, origin):
    server = keyhole.serve()
    with not_accepting(server):
        client = dial_as(server, STRANGER, prepare=take_unused_port)
        client.send(client.encode(target=f"http://{HOST}/stranger"))
        source = client.socket.getsockname()
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.close()
        successor = dial_as(server, 0, prepare=lambda connection: connection.bind(source))
    assert successor.fetch().status == 200
    assert [each["reason"] for each in keyhole.records(2)] == ["client-not-allowed", None]


def test_a_client_that_has_finished_sending_or_is_bound_to_lo_is_still_known(keyhole):
    server = keyhole.serve()
    with not_accepting(server):
        client = dial_as(server, 0)
        client.send(b"nonsense\r\n\r\n")
        client.socket.shutdown(socket.SHUT_WR)
    assert client.read_reply().status == 400

    def bind(connection):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")

    assert dial_as(server, 0, prepare=bind).fetch().status == 200


@pytest.mark.parametrize("mode, is_served", [(0o666, False), (0o660, True)])
def test_a_unix_socket_from_systemd_serves_others_only_by_its_group(keyhole, mode, is_served):
    path = keyhole.work / "proxy.sock"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        os.chown(path, 0, STRANGER)
        path.chmod(mode)
        wrap(keyhole, 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0 </dev/null')
        flags = ("-c", keyhole.policy.write(), "--audit", keyhole.audit, "--workers", "1")
        keyhole.start("serve", *flags, stdin=listener)
    keyhole.work.chmod(0o755)

    def fetch_as(user):
        curl = ["curl", "-sm10", "--unix-socket", path.name, "--request-target", f"http://{HOST}/"]
        options = {"cwd": keyhole.work, "user": user, "group": user, "capture_output": True}
        return subprocess.run([*curl, f"http://{HOST}/"], env={}, **options).returncode == 0

    assert [fetch_as(0), fetch_as(STRANGER)] == [True, is_served]
    assert keyhole.records(2)[1]["reason"] == (None if is_served else "client-not-allowed")
