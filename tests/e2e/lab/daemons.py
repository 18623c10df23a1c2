"""Real servers that refuse to run as root, such as sshd and postgres."""

import contextlib
import ipaddress
import os
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from lab import DEADLINE, namespace, wait_for

SERVER_UID = os.getuid() or 54321
LEAVE_ROOT = ["/usr/bin/setpriv", "--reuid=54321", "--regid=54321", "--clear-groups"]
AS_ORDINARY_USER = [] if os.getuid() else LEAVE_ROOT


@contextlib.contextmanager
def ordinary_server(address: str, port: int, *command: str | Path) -> Iterator[None]:
    """It runs in the far network, unless the address is loopback."""
    with namespace.visiting("near" if ipaddress.ip_address(address).is_loopback else "far"):
        server = subprocess.Popen([*AS_ORDINARY_USER, *command], cwd="/", env={"LANG": "C"})

    def is_listening() -> bool:
        assert server.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex((address, port)) == 0

    try:
        wait_for(is_listening, str(command[0]))
        yield
    finally:
        server.terminate()
        server.wait(DEADLINE)


@contextlib.contextmanager
def ordinary_home() -> Iterator[Path]:
    """A folder of that server's user, who meanwhile has the name "tester"."""
    with tempfile.TemporaryDirectory(prefix="keyhole-test-", dir="/var/tmp") as name:
        os.chown(name, SERVER_UID, -1)
        passwd = Path(name, "passwd")
        passwd.write_text(f"tester:x:{SERVER_UID}:{SERVER_UID}::{name}:/bin/sh\n")
        passwd.write_text(passwd.read_text() + Path("/etc/passwd").read_text())
        passwd.chmod(0o644)
        with namespace.replaced_file("/etc/passwd", passwd):
            yield Path(name)
