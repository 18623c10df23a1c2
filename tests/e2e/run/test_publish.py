"""Published ports: the command's servers, on the host's loopback and nowhere else."""

import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from lab import DEADLINE, OWN_ADDRESS, namespace, processes, wait_for
from lab.keyhole import ports
from lab.local_ports import dial, exchange, is_closed, publications, running_servers

CONNECTION_LIMIT = 256
DRAIN_TIMEOUT = 2
HAS_OTHER_UIDS = os.getuid() == 0 and Path("/proc/self/uid_map").read_text().split()[2] != "1"


def socket_of_a_stranger():
    """A TCP socket belongs to the file-system uid of the thread that made it."""
    libc = ctypes.CDLL(None)
    libc.setfsuid(4242)
    try:
        return socket.socket()
    finally:
        libc.setfsuid(0)


def queued(port):
    """How many clients of this port have not been accepted; None if nothing listens."""
    listing = subprocess.check_output(["ss", "-Hltn4", f"sport = {port}"], text=True)
    return int(listing.split()[1]) if listing else None


def test_servers_are_published_on_loopback_alone(keyhole, policy):
    ipv4, ipv6, vacant = next(ports), next(ports), next(ports)
    policy.document["sandbox"] = {"publish": [f"{ipv6}:3001", vacant]}
    with running_servers(keyhole, "--publish", f"{ipv4}:3000", "--publish", str(vacant)) as run:
        for host in ("127.0.0.1", "::1"):
            assert exchange(dial(ipv4, host)) == b"3000 hello"
            assert exchange(dial(ipv6, host)) == b"3001 hello"
        large = os.urandom(1 << 24)
        assert exchange(dial(ipv4), large) == b"3000 " + large
        with pytest.raises(ConnectionResetError), dial(vacant) as connection:
            connection.recv(1)
        assert is_closed(ipv4, OWN_ADDRESS) and is_closed(ipv4, "127.0.0.2")
        assert is_closed(3000) and is_closed(3002)

        if HAS_OTHER_UIDS:
            with pytest.raises(ConnectionResetError), socket_of_a_stranger() as stranger:
                stranger.settimeout(DEADLINE)
                stranger.connect(("127.0.0.1", ipv4))
                stranger.recv(1)

        relay = processes.descendant_named(run.pid, "keyhole-relay")
        status = processes.status(relay)
        assert (status["Seccomp"], int(status["CapEff"], 16)) == ("2", 0)
        if os.getuid() == 0:
            assert set(Path(f"/proc/{relay}/environ").read_bytes()) == {0}

        # The command ends while much of its last answer is still on the way.
        with dial(ipv6) as connection, connection.makefile("rb") as stream:
            started = time.monotonic()
            connection.sendall(b"bye")
            connection.shutdown(socket.SHUT_WR)
            sent = int(run.stdout.readline())
            wait_for(lambda: queued(ipv6) is None, "the port to close")
            # The run waits only so long, and a busy machine can make this client miss that.
            assert len(stream.read()) == sent or time.monotonic() - started >= DRAIN_TIMEOUT
    assert is_closed(ipv4) and is_closed(ipv6, "::1")
    opened = [f"{ipv4}:3000", f"{vacant}:{vacant}", f"{ipv6}:3001"]
    assert publications(keyhole) == [("opened", each) for each in opened]


def test_a_port_is_added_to_a_running_sandbox_and_closed(keyhole, policy):
    port = next(ports)

    def publish(*arguments, **options):
        result = keyhole.command("publish", *map(str, arguments), **options)
        return result.returncode, result.stdout + result.stderr

    with running_servers(keyhole, "--name", "web") as run:
        status, text = publish(port, cwd=keyhole.home)
        assert status == 1 and "no sandbox runs in" in text and is_closed(port)
        opened = (0, f"localhost:{port} leads to the sandbox's port 3001\n")
        assert publish(f"{port}:3001") == publish(f"{port}:3001") == opened
        waiting = dial(port)
        assert exchange(dial(port)) == b"3001 hello"
        assert publish("--close", port)[0] == 0 and is_closed(port)
        with waiting, contextlib.suppress(ConnectionResetError):
            assert waiting.recv(1) == b""
        assert publish("--close", port) == (1, f"keyhole: port {port} is not published\n")

        for _ in range(2):  # A relay that dies takes its port with it, which can be opened again.
            assert publish(f"{port}:3000", "--sandbox", "web", cwd=keyhole.home)[0] == 0
            assert exchange(dial(port)) == b"3000 hello"
            relay = processes.descendant_named(run.pid, "keyhole-relay")
            os.kill(relay, signal.SIGKILL)
            wait_for(lambda: not processes.is_running(relay), "the relay to die")
            assert is_closed(port)

        policy.document["sandbox"] = {"publish": [port]}
        policy.write()
        assert "sandbox.publish stays as it was" in keyhole.command("reload").stdout
    first = [("opened", f"{port}:3001"), ("closed", f"{port}:3001")]
    assert publications(keyhole) == first + [("opened", f"{port}:3000")] * 2
    assert {each["by"]["uid"] for each in keyhole.audit_lines() if "by" in each} == {os.getuid()}


@pytest.mark.any_user
def test_clients_past_the_limit_wait_for_a_place(keyhole):
    port = next(ports)
    with running_servers(keyhole, "--publish", f"{port}:3002"):
        clients = [dial(port) for _ in range(CONNECTION_LIMIT + 2)]
        assert exchange(clients.pop(0)) == b"3002 hello"
        wait_for(lambda: queued(port) == 1, "one client to be left waiting")
        assert {exchange(each) for each in clients} == {b"3002 hello"}


@pytest.mark.any_user
def test_what_cannot_be_published_stops_the_run(keyhole, policy):
    taken, free = next(ports), next(ports)
    cases = {
        f"--publish {taken}:3000": f"port {taken} of this machine is in use",
        f"--publish {free}:443": "leads to the proxy",
        f"--publish {free}:5432 --host-port 5432": "leads to the proxy",
        f"--publish {free}:1 --publish {free}:2": "already leads to the sandbox's port 1",
        "--publish 0.0.0.0:3000": "loopback only",
        "--publish 65536": "from 1 to 65535",
        "--host-port 0": "from 1 to 65535",
    }
    with namespace.bind("::1", taken) as squatter:
        squatter.listen()
        for flags, message in cases.items():
            result = keyhole.run("echo", "started", flags=flags.split())
            assert (result.returncode, result.stdout) == (125, ""), result
            assert message in result.stderr
    for key in ("publish", "host_ports"):
        policy.document["sandbox"] = {key: ["1:2:3"]}
        result = keyhole.command("check", "-c", policy.write())
        assert result.returncode == 2 and "policy.yaml:" in result.stderr
