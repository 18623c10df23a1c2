"""Where the scenes play: a home folder, the stand-in servers, and a terminal to type into."""

import os
import secrets
import subprocess
import sys
import textwrap
from pathlib import Path

from lab import HOST, ORIGIN_IPV4, RESOLVER, http1
from lab.certificates import Authority
from lab.command import Failure
from lab.dns import Resolver
from lab.origin import Decoys, Origin

METADATA_ADDRESS = "169.254.169.254"

ZONE = {"evil.example.net": [ORIGIN_IPV4], "docs.example.org": [METADATA_ADDRESS]}

POLICY = f"""\
allow: ["GET *.example.org"]
secrets:
  API_KEY:
    to: [api.example.com/v1/**]
    file: ~/api.key
upstream:  # only because the servers are stand-ins
  dns: [{RESOLVER}]
  ca_file: stand-in-ca.pem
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

        authority = Authority()
        (home / "stand-in-ca.pem").write_bytes(authority.pem)
        self.api = Origin(authority.server_context([HOST, *ZONE]))
        self.api.routes["/v1/me"] = self._say_which_key
        self.api.listen(ORIGIN_IPV4, 443)
        self.decoys = Decoys()
        self.dns = Resolver()
        self.dns.zone.update(ZONE)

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

    def _say_which_key(self, stream: http1.Stream, request: http1.Message) -> None:
        if stream.read_body(request)["Authorization"] == f"Bearer {self.key}":
            stream.send(http1.reply(b"The API got the real key.\n"))
        else:
            stream.send(http1.reply(b"The API got a wrong key.\n", status="401 Unauthorized"))

    def _environment(self) -> dict[str, str]:
        """Leaves out the user's variables, which could lead keyhole to the user's own state."""
        return {"HOME": str(self.home), "PATH": f"{self.home}/bin:/usr/bin:/bin"}
