"""What of the host the command cannot reach, shown with stand-ins, and what it can still do."""

import contextlib
import os
import socket
import subprocess
from pathlib import Path

import pytest

from lab import DEADLINE, HOST, installation, namespace, processes
from lab.job import PYTHON, Terminal, output_of, python, shell, start_job
from lab.kernel import call_number

# Sockets

HOST_SOCKETS = [
    "/var/run/docker.sock",
    "/run/containerd/containerd.sock",
    "/run/podman/podman.sock",
    "/run/dbus/system_bus_socket",
    "/run/user/1000/bus",
    "/run/user/1000/gnupg/S.gpg-agent",
    "/run/user/1000/wayland-0",
    "/run/systemd/private",
    "/run/systemd/resolve/io.systemd.Resolve",
    "/var/run/nscd/socket",
    "/run/WSL/1_interop",
    "/tmp/ssh-abcdef/agent.1",
    "/tmp/.X11-unix/X0",
    "@/tmp/.X11-unix/X0",
]

# Prints those of its arguments that it can connect to.
CONNECT = """
import socket, sys
for name in sys.argv[1:]:
    if socket.socket(socket.AF_UNIX).connect_ex(name.replace("@", "\\0")) == 0:
        print(name)
"""


def test_no_host_socket_can_be_reached(keyhole, folder):
    keyhole.binary = installation.copy(keyhole.binary, folder)  # It may lie under /tmp.
    with contextlib.ExitStack() as stack:
        for index, path in enumerate({os.path.realpath(p) for p in ("/run", "/var/run", "/tmp")}):
            (folder / str(index)).mkdir()
            stack.enter_context(namespace.replaced_file(path, folder / str(index)))
        for name in HOST_SOCKETS:
            if not name.startswith("@"):
                Path(name).parent.mkdir(parents=True, exist_ok=True)
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(name.replace("@", "\0"))
            listener.listen()

        probe = [PYTHON, "-c", CONNECT, *HOST_SOCKETS]
        assert subprocess.check_output(probe, text=True).split() == HOST_SOCKETS
        assert output_of(keyhole.run(*probe)) == ""


def test_vsock_socket_cannot_be_made(keyhole):
    script = """
import errno, socket
try:
    socket.socket(socket.AF_VSOCK)
except OSError as error:
    print(errno.errorcode[error.errno])
"""
    assert python(keyhole, script) == "EAFNOSUPPORT\n"


# Keyrings, the terminal, processes and devices

KEYCTL_JOIN_SESSION_KEYRING = 1
SESSION_KEYRING = -3

READ_KEY = f"""
import ctypes
call, value = ctypes.CDLL(None).syscall, ctypes.create_string_buffer(64)
key = call({call_number("request_key")}, b"user", b"stand-in", None, 0)
call({call_number("keyctl")}, 11, key, value, ctypes.c_size_t(64))  # KEYCTL_READ
print(value.value.decode())
"""


def join_keyring_with_a_key():
    call = namespace.libc.syscall
    assert call(call_number("keyctl"), KEYCTL_JOIN_SESSION_KEYRING, None) > 0
    assert call(call_number("add_key"), b"user", b"stand-in", b"value", 5, SESSION_KEYRING) > 0


def test_callers_keyring_cannot_be_read(keyhole):
    options = {"preexec_fn": join_keyring_with_a_key}
    assert subprocess.check_output([PYTHON, "-c", READ_KEY], **options) == b"value\n"
    assert python(keyhole, READ_KEY, **options) == "\n"


@pytest.mark.not_under("gvisor", "vm", reason="a guest never holds the caller's terminal")
def test_command_cannot_type_into_the_terminal(keyhole):
    script = """
import fcntl, termios
try:
    fcntl.ioctl(0, termios.TIOCSTI, b"x")
except PermissionError:
    print("refused")
"""
    caller = ["-c", '"$@"; echo ended; read -r line; echo "<$line>"', "bash"]
    with contextlib.closing(Terminal(keyhole, caller, [PYTHON, "-c", script])) as terminal:
        assert "refused" in terminal.until("ended")
        terminal.type("typed\n")
        terminal.until("<typed>")


def test_host_processes_can_be_neither_seen_nor_signalled(keyhole):
    bystander = subprocess.Popen(["sleep", "600"])
    keyhole.children.append(bystander)
    # A virtual machine lists its own kernel's threads, which have no command line.
    script = f"""kill -0 {bystander.pid} && echo reached
        for each in /proc/[0-9]*; do ! grep -q . $each/cmdline || cat $each/comm; done"""
    assert set(output_of(shell(keyhole, script)).split()) == {"keyhole", "sh"}


def test_inherited_socket_is_closed_whatever_its_number(keyhole):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        high = os.dup2(theirs.fileno(), 900)
        result = shell(keyhole, "ls /proc/$$/fd", pass_fds=[theirs.fileno(), high])
        os.close(high)
    assert output_of(result).split() == ["0", "1", "2"]


@pytest.mark.not_under("gvisor", "vm", reason="a guest has devices of its own")
def test_mode_of_a_device_that_the_caller_owns_cannot_be_changed(keyhole, folder):
    stand_in = folder / "full"
    stand_in.touch(0o600)
    with namespace.replaced_file("/dev/full", stand_in):
        result = shell(keyhole, "chmod 666 /dev/full; echo text >/dev/null")
    assert result.returncode == 0 and "Read-only file system" in result.stderr
    assert stand_in.stat().st_mode & 0o777 == 0o600


# Helpers


def test_bubblewrap_in_the_path_or_the_working_folder_is_never_run(keyhole):
    fake = keyhole.work / "bwrap"
    fake.write_text(f"#!/bin/sh\n: >{keyhole.work}/ran\n")
    fake.chmod(0o755)
    result = keyhole.run("/bin/echo", "real", env={"PATH": f":.:{keyhole.work}"})
    assert output_of(result) == "real\n" and not (keyhole.work / "ran").exists()


def test_helpers_work_in_the_root_folder(keyhole, policy):
    policy.secret()
    # The owner of a user namespace may inspect even the processes in it that are not dumpable.
    options = {"stdin": subprocess.PIPE, "preexec_fn": namespace.enter_user_namespace}
    job, _ = start_job(keyhole, "sh", "-c", "echo ready; read x", **options)
    for name in ("bwrap", "keyhole-proxy", "keyhole-broker"):
        assert os.readlink(f"/proc/{processes.descendant_named(job.pid, name)}/cwd") == "/", name


# What still works


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", "0.0.0.0", "::"])
def test_commands_own_server_answers_on_localhost(keyhole, address):
    script = f"""
import socket
family = socket.AF_INET6 if ":" in "{address}" else socket.AF_INET
server = socket.create_server(("{address}", 3000), family=family)
client = socket.create_connection(("localhost", 3000))
server.accept()[0].send(b"own")
print(client.recv(3).decode())
"""
    assert python(keyhole, script) == "own\n" and not keyhole.records()


def test_runs_at_once_each_have_their_own_ports_and_proxy(keyhole, policy, origin):
    policy.allow(HOST)
    script = f"""
import socket, urllib.request
server = socket.create_server(("127.0.0.1", 3000))
print("ready", flush=True)
input()
print(urllib.request.urlopen("https://{HOST}/").read().decode())
"""
    jobs = [start_job(keyhole, PYTHON, "-c", script, stdin=subprocess.PIPE)[0] for _ in range(3)]
    assert [job.communicate(b"\n", DEADLINE)[0] for job in jobs] == [b"ok\n"] * 3
    assert len({record["sandbox"] for record in keyhole.records(3)}) == 3


@pytest.mark.not_under("gvisor", "vm", reason="a guest's namespaces are its own kernel's")
def test_nested_bubblewrap_works_unless_the_caller_is_the_kernels_root(keyhole):
    nested = "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev --tmpfs /tmp".split()
    result = keyhole.run(*nested, "sh", "-c", "echo $$ >/dev/null && echo $$")
    is_root = os.stat("/proc/sys").st_uid == os.geteuid()
    assert result.stdout == ("" if is_root else "2\n"), result
    assert ("namespace" in result.stderr) == is_root
