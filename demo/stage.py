"""Where the scenes play: a home folder, the stand-in servers, and a terminal to type into."""

import os
import secrets
import subprocess
import sys
import textwrap
from pathlib import Path

from bench.rig.certificates import make_certificates
from bench.rig.command import Failure

from .stand_ins import Api, NameServer, serve_in_background

API_ADDRESS = "10.0.0.80"
DNS_ADDRESS = "10.0.0.53"
METADATA_ADDRESS = "169.254.169.254"
ADDRESSES = (API_ADDRESS, DNS_ADDRESS, METADATA_ADDRESS)

RECORDS = {
    "api.example.com": API_ADDRESS,
    "evil.example.net": API_ADDRESS,
    "docs.example.org": METADATA_ADDRESS,
}

POLICY = f"""\
allow: ["GET *.example.org"]
secrets:
  API_KEY:
    to: [api.example.com/v1/**]
    file: ~/api.key
upstream:  # only because the servers are stand-ins
  dns: [{DNS_ADDRESS}]
  ca_file: stand-in-ca.pem
  private: {{api.example.com: [{API_ADDRESS}/32]}}
"""

BOLD, GREEN, CYAN = 1, 32, 36


def styled(text: str, style: int) -> str:
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR"):
        return text
    return f"\033[{style}m{text}\033[0m"


def folded(line: str) -> str:
    """Breaks long prose between words. A JSON record stays on one line."""
    if line.startswith("{"):
        return line
    return "\n    ".join(textwrap.wrap(line, 92, break_long_words=False, break_on_hyphens=False))


class Stage:
    def __init__(self, keyhole: Path, home: Path) -> None:
        """Fills the empty folder `home` and starts the stand-ins. The network must be sealed."""
        self.home = home
        self.key = "sk-real-" + secrets.token_hex(16)

        (home / "project").mkdir()
        (home / "bin").mkdir()
        (home / "bin/keyhole").symlink_to(keyhole)
        (home / "policy.yaml").write_text(POLICY)
        (home / "api.key").touch(mode=0o600)
        (home / "api.key").write_text(self.key + "\n")

        certificate = make_certificates(home, list(RECORDS)).server
        self.api = Api(API_ADDRESS, certificate, self.key)
        self.metadata = Api(METADATA_ADDRESS, certificate, self.key)
        self.dns = NameServer(DNS_ADDRESS, RECORDS)
        for server in (self.api, self.metadata, self.dns):
            serve_in_background(server)

    def announce(self, title: str) -> None:
        print(f"\n{styled(title, BOLD)}")

    def type(self, command: str) -> str:
        """Shows a shell command, runs exactly that, and shows and returns what it printed."""
        print(styled(textwrap.indent(f"\n$ {command}", "  "), CYAN), flush=True)
        result = subprocess.run(
            ["/bin/sh", "-c", command],
            cwd=self.home / "project",
            env=self._environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=60,
        )
        if self.key in result.stdout:
            raise Failure("the command printed the real key")
        for line in result.stdout.splitlines():
            print(f"  {folded(line)}", flush=True)
        if result.returncode != 0:
            raise Failure(f"the command ended with status {result.returncode}")
        return result.stdout

    def confirm(self, claim: str, holds: bool) -> None:
        if not holds:
            raise Failure(f"not as described: {claim}")
        print(f"  {styled('ok', GREEN)}  {claim}", flush=True)

    def _environment(self) -> dict[str, str]:
        """Leaves out the user's variables, which could lead keyhole to the user's own state."""
        return {"HOME": str(self.home), "PATH": f"{self.home}/bin:/usr/bin:/bin"}
