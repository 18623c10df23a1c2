"""A service with a tenant that brings a load and one that suffers it, and their clients."""

import base64
import json
import os
import resource
import secrets
import socket
import ssl
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

from lab.command import Failure

from .server import TIMEOUT_SECONDS
from .site import (
    ADDRESS,
    ORIGIN_HTTP2_PORT,
    ORIGIN_PORT,
    PLACEHOLDER,
    PROXY_PORT,
    SECRET_HOST,
    Site,
)
from .workloads import MIB

LOADER, BYSTANDER = "loader", "bystander"
BYSTANDER_PORT = 9443  # An origin of its own, so that only keyhole is shared.
LOCKED_MEMORY = 8 * MIB


@dataclass(frozen=True)
class Setting:
    policies: int = 2
    descriptors: int | None = None
    has_tickets: bool = True  # Without them there is one policy, which both clients have.


class Service:
    def __init__(self, site: Site, binary: Path, setting: Setting) -> None:
        self.site, self.binary, self.setting = site, binary, setting
        self.folder = Path(mkdtemp(dir=site.folder))
        self.output = self.folder / "output"
        self.policies = self.folder / "policies"
        self.names = [LOADER, BYSTANDER, *(f"p{n}" for n in range(setting.policies - 2))]
        self.environment = {**site.environment, "KEYHOLE_STATE_DIR": str(self.folder / "state")}
        self.held = ExitStack()  # sockets that stay open until the service stops
        self._logins: dict[str, str] = {}
        self._versions = 0
        (self.policies / "keys").mkdir(parents=True)
        self.write_policies()

    def write_policies(self) -> None:
        """Each call changes every policy, and gives each a new key."""
        self._versions += 1
        ports = (ORIGIN_PORT, ORIGIN_HTTP2_PORT, BYSTANDER_PORT)
        hosts = [f"{SECRET_HOST}:{port}" for port in ports]
        for name in self.names:
            draft = self.policies / "keys/draft"
            draft.touch(0o600)
            draft.write_text("sk-" + secrets.token_urlsafe(78))
            draft.rename(self.policies / "keys" / name)
            secret = {"to": hosts, "file": f"keys/{name}", "placeholder": PLACEHOLDER}
            secret["in"] = ["header:Authorization", "json:/key"]
            policy = {
                "allow": [f"v{self._versions}.example.com"],
                "secrets": {"KEY": secret},
                "upstream": {
                    "ca_file": str(self.site.authority),
                    "private": {SECRET_HOST: [f"{ADDRESS}/32"]},
                },
            }
            (self.policies / f"{name}.yaml").write_text(json.dumps(policy))

    @contextmanager
    def running(self) -> Iterator[None]:
        command: list[str | Path] = [self.binary, "serve", "--workers", "1"]
        command += ["--listen", f"{ADDRESS}:{PROXY_PORT}", "--audit", self.folder / "audit"]
        if self.setting.has_tickets:
            command += ["--tickets", "--policies", self.policies]
        else:
            command += ["-c", self.policies / f"{LOADER}.yaml"]
        with self.output.open("wb") as output:
            self.process = subprocess.Popen(
                command,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                preexec_fn=self._set_limits,
            )
        try:
            self.await_output("listening on", 1)
            self._trusted = self._command("ca")
            for name in (LOADER, BYSTANDER) if self.setting.has_tickets else ():
                ticket = self._command("ticket", "issue", "--policy", name, "--name=a", "--ttl=1h")
                login = base64.b64encode(f"agent:{ticket.strip()}".encode()).decode()
                self._logins[name] = f"Proxy-Authorization: Basic {login}\r\n"
            with self.held:
                yield
        finally:
            self.process.terminate()
            try:
                self.process.wait(TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                self.process.kill()
                self.process.wait()

    def count_in_output(self, text: str) -> int:
        return self.output.read_text().count(text)

    def await_output(self, text: str, count: int) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while self.count_in_output(text) < count:
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise Failure(f"keyhole did not say {text!r}:\n{self.output.read_text()[-2000:]}")
            time.sleep(0.02)

    def dial(self) -> socket.socket:
        connection = socket.create_connection((ADDRESS, PROXY_PORT), TIMEOUT_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def connect(self, tenant: str, port: int, protocol: str = "http/1.1") -> ssl.SSLSocket:
        context = ssl.create_default_context(cadata=self._trusted)
        context.set_alpn_protocols([protocol])
        target, login = f"{SECRET_HOST}:{port}", self._logins.get(tenant, "")
        with self.dial() as plain:
            plain.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{login}\r\n".encode())
            if not plain.recv(4096).startswith(b"HTTP/1.1 200"):
                raise ConnectionRefusedError("the proxy did not accept CONNECT")
            return context.wrap_socket(plain, server_hostname=SECRET_HOST)

    def _set_limits(self) -> None:
        locked = min(LOCKED_MEMORY, resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] % (1 << 63))
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (locked, locked))
        if count := self.setting.descriptors:
            resource.setrlimit(resource.RLIMIT_NOFILE, (count, count))

    def _command(self, *words: str) -> str:
        result = subprocess.run(
            [os.fspath(self.binary), *words], env=self.environment, capture_output=True, text=True
        )
        if result.returncode != 0:
            raise Failure(f"keyhole {words[0]} failed:\n{result.stderr}")
        return result.stdout
