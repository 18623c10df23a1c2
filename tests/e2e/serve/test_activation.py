"""Socket activation and readiness, with the test in systemd's place."""

import os
import signal
import socket
import subprocess

import pytest

from lab import DEADLINE, HOST, namespace
from lab.keyhole import ports
from lab.listeners import Connected

# Only the process itself knows its id before the program starts.
ACTIVATE = 'export LISTEN_PID=${LISTEN_PID:-$$} LISTEN_FDS=1; exec "$@" 3<&0 </dev/null'


class Manager:
    def __init__(self, keyhole, name):
        namespace.require_sealed()
        self.keyhole, self.name, self.clients = keyhole, name, []
        self.notices = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.notices.settimeout(DEADLINE)
        self.notices.bind(name.replace("@", "\0"))

    def start(self, listener, *flags, **variables):
        keyhole = self.keyhole
        command = [keyhole.binary, "serve", "-c", keyhole.policy.write(), "--workers", "1", *flags]
        child = subprocess.Popen(
            ["sh", "-c", ACTIVATE, "sh", *command],
            env={**keyhole.environment, "NOTIFY_SOCKET": self.name, **variables},
            stdin=listener,
            stderr=subprocess.PIPE,
            text=True,
        )
        keyhole.children.append(child)
        return child

    def hear(self):
        return self.notices.recv(4096).decode()

    def stop(self, child):
        for client in self.clients:
            client.close()
        child.terminate()
        assert self.hear() == "STOPPING=1"
        self.keyhole.check_output(child.communicate(timeout=DEADLINE)[1])
        assert child.returncode == 0

    def dial(self, listener):
        connection = socket.socket(listener.family)
        connection.settimeout(DEADLINE)
        connection.connect(listener.getsockname())
        return Connected(self, connection)


@pytest.mark.parametrize("kind", ["tcp", "unix"])
def test_a_client_waits_out_a_restart(keyhole, policy, origin, folder, kind):
    policy.allow(f"http://{HOST}")
    if kind == "tcp":
        manager = Manager(keyhole, f"@{folder.name}")
        listener = socket.create_server(("127.0.0.1", next(ports)))
    else:
        manager = Manager(keyhole, f"{folder}/notify")
        listener = socket.create_server(f"{folder}/socket", family=socket.AF_UNIX)
    with listener, manager.notices:
        for flags in ((), ("--listen", "systemd")):
            early = manager.dial(listener)
            child = manager.start(listener, *flags)
            assert manager.hear() == "READY=1"
            assert early.fetch().status == 200
            manager.stop(child)


@pytest.mark.any_user
def test_a_port_that_cannot_be_marked_as_keyholes_is_not_served(keyhole, folder):
    manager, port = Manager(keyhole, f"@{folder.name}"), next(ports)
    with socket.create_server(("127.0.0.1", port)) as listener, manager.notices:
        with socket.socket(socket.AF_UNIX) as squatter:
            squatter.bind(f"\0keyhole/1/port/127.0.0.1:{port}")
            child = manager.start(listener)
            errors = child.communicate(timeout=DEADLINE)[1]
    assert child.returncode != 0 and f"cannot reserve 127.0.0.1:{port}" in errors


def test_reloads_are_told_and_helpers_get_nothing(keyhole, policy, folder):
    script = f'(env; ls -l /proc/$$/fd) >{folder}/seen; cat "$0"'
    command = ["/bin/sh", "-c", script, str(policy.folder / "KEY.key")]
    policy.secret(source="command", command=command, env=["NOTIFY_SOCKET", "LISTEN_FDS"])
    manager = Manager(keyhole, f"{folder}/notify")
    with socket.create_server(("127.0.0.1", next(ports))) as listener, manager.notices:
        child = manager.start(listener)
        assert manager.hear() == "READY=1"
        seen = (folder / "seen").read_text()
        assert "PATH=" in seen and "pipe:" in seen
        assert not any(word in seen for word in ("NOTIFY_", "LISTEN_", "socket:"))

        def reload_badly():
            with open(policy.write(), "a") as file:
                file.write("\n]")
            assert keyhole.command("reload").returncode == 2

        for reload in (lambda: os.kill(child.pid, signal.SIGHUP), reload_badly):
            reload()
            assert manager.hear().startswith("RELOADING=1\nMONOTONIC_USEC=")
            assert manager.hear() == "READY=1"
        manager.stop(child)


def test_an_unfit_socket_stops_the_start(keyhole, folder):
    def local():
        return socket.create_server(("127.0.0.1", next(ports)))

    manager = Manager(keyhole, f"{folder}/notify")
    systemd = ("--listen", "systemd")
    with manager.notices:
        for listener, flags, variables, cause in [
            (socket.create_server(("0.0.0.0", next(ports))), (), {}, "not a loopback address"),
            (socket.socket(), (), {}, "not a listening"),
            (socket.socket(type=socket.SOCK_DGRAM), (), {}, "not a listening"),
            (open(os.devnull), (), {}, "not a listening"),
            (socket.create_server(f"\0{folder}", family=socket.AF_UNIX), (), {}, "abstract"),
            (local(), systemd, {"LISTEN_PID": "1"}, "no socket was passed"),
            (local(), ("--listen", "127.0.0.1:1"), {}, "add --listen systemd"),
            (local(), systemd, {"NOTIFY_SOCKET": "relative"}, "NOTIFY_SOCKET"),
        ]:
            with listener:
                child = manager.start(listener, *flags, **variables)
                assert cause in child.communicate(timeout=DEADLINE)[1]
                assert child.returncode == 2
