"""Starting and stopping a server."""

import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from lab import namespace
from lab.command import Failure

from .contestants import Command
from .site import ADDRESS, Site

TIMEOUT_SECONDS = 30
FIRST_UNPRIVILEGED_PORT = 1024


@contextmanager
def serving(site: Site, command: Command, port: int, output: Path) -> Iterator[int]:
    """Runs a server for the length of the block, which gets its process id once it listens."""
    output.unlink(missing_ok=True)
    with output.open("ab") as log, tempfile.TemporaryFile("w+", dir=site.folder) as errors:
        with namespace.administering() if port < FIRST_UNPRIVILEGED_PORT else nullcontext():
            process = subprocess.Popen(
                command, env=site.environment, stdin=subprocess.DEVNULL, stdout=log, stderr=errors
            )
        try:
            _wait_until_listening(process, port)
            yield process.pid
        except Failure as failure:
            errors.seek(0)
            raise Failure(f"{failure}\n{errors.read(2000)}".rstrip()) from None
        finally:
            _stop(process)


def _wait_until_listening(process: subprocess.Popen[bytes], port: int) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex((ADDRESS, port)) == 0:
                return
        time.sleep(0.02)
    raise Failure(f"the server for port {port} did not start")


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
