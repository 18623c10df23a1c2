"""Plays a short session in two terminals against stand-in servers, and draws it as SVG."""

import argparse
import os
import pty
import re
import secrets
import select
import subprocess
import tempfile
import textwrap
from html import escape
from pathlib import Path

from lab import DEADLINE, ORIGIN_IPV4, RESOLVER, http1
from lab.binary import find_or_build
from lab.certificates import Authority
from lab.command import Failure, run_main
from lab.dns import Resolver
from lab.namespace import seal
from lab.origin import Origin

HOSTS = ("api.anthropic.com", "docs.example.com")
PROMPT = "shop$ "
COLUMNS, COLUMN_WIDTH, ROW_HEIGHT, MARGIN = 104, 8, 18, 14

# Stands in for Claude Code.
AGENT = """#!/bin/sh -e
curl -fsS -H "X-Api-Key: $ANTHROPIC_API_KEY" -d {} https://api.anthropic.com/v1/messages
echo '<h1>Shop</h1>' >index.html
python3 -m http.server 5173 >/dev/null 2>&1 &
until curl -so /dev/null localhost:5173; do sleep 0.1; done
curl -fso /dev/null https://docs.example.com/prices || echo 'agent: docs.example.com was refused'
printf 'agent: shall I try again? '
read -r _
curl -fsS https://docs.example.com/prices
"""


class Terminal:
    """A shell on a terminal, with all that it has shown."""

    def __init__(self, home: Path) -> None:
        self.descriptor, slave = pty.openpty()
        self.shown = ""
        path = f"{home}/.local/bin:{home}/bin:/usr/bin:/bin"
        self.shell = subprocess.Popen(
            ["setsid", "--ctty", "bash", "--norc", "--noediting"],
            env={"HOME": str(home), "PATH": path, "PS1": PROMPT, "TERM": "dumb"},
            cwd=home / "shop",
            stdin=slave,
            stdout=slave,
            stderr=slave,
        )
        os.close(slave)
        self.wait_for(PROMPT)

    def wait_for(self, text: str) -> str:
        """Gives what is shown from now until that text."""
        start = len(self.shown)
        while text not in self.shown[start:]:
            if not select.select([self.descriptor], [], [], DEADLINE)[0]:
                raise Failure(f"`{text}` did not appear:\n{self.shown}")
            self.shown += os.read(self.descriptor, 4096).decode()
        return self.shown[start:]

    def enter(self, line: str, until: str = PROMPT, expect: str = "") -> None:
        os.write(self.descriptor, line.encode() + b"\n")
        if expect not in self.wait_for(until):
            raise Failure(f"`{expect}` did not appear:\n{self.shown}")

    def close(self) -> None:
        os.close(self.descriptor)
        self.shell.wait()


def furnish(home: Path, keyhole: Path, authority: Authority) -> None:
    files = {
        "shop/uv.lock": "",
        ".local/bin/claude": AGENT,
        ".config/keyhole/policy.yaml": f"upstream: {{dns: [{RESOLVER}], ca_file: ca.pem}}\n",
        ".config/keyhole/ca.pem": authority.pem.decode(),
    }
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    (home / ".local/bin/claude").chmod(0o755)
    (home / "bin").mkdir()
    (home / "bin/keyhole").symlink_to(keyhole)


def play(first: Terminal, second: Terminal, key: str) -> None:
    first.enter("keyhole run --publish 5173 -- claude", until="[Y/n/o] ")
    first.enter("y", until="(hidden): ")
    first.enter(key, until="try again? ", expect="was refused")
    second.enter("keyhole ps", expect="5173")
    second.enter("curl -s localhost:5173", expect="<h1>")
    second.enter("keyhole exec -- printenv ANTHROPIC_API_KEY", expect="placeholder")
    second.enter("keyhole allow 'GET docs.example.com'")
    first.enter("yes", expect="I have read")


def rows_of(terminal: Terminal, home: Path) -> list[str]:
    text = re.sub(r"\x1b\[[\d;]*m|[\r\a]", "", terminal.shown).replace(str(home), "~")
    text = text.replace("FOLDER" + " " * (len(str(home)) - 1), "FOLDER")  # Its column has shrunk.
    lines = text.removesuffix(PROMPT).splitlines()
    return [row for line in lines for row in textwrap.wrap(line, COLUMNS, subsequent_indent="  ")]


def draw(panes: dict[str, list[str]]) -> str:
    width = COLUMNS * COLUMN_WIDTH + 2 * MARGIN
    parts, top = [], 0
    for title, rows in panes.items():
        height = (len(rows) + 1) * ROW_HEIGHT + 2 * MARGIN
        parts.append(f'<rect y="{top}" width="{width}" height="{height}" rx="6" fill="#1c2128"/>')
        for number, row in enumerate([title, *rows], 1):
            colour = "#8b949e" if number == 1 else "#7ee787" if PROMPT in row else "#e6edf3"
            place = f'x="{MARGIN}" y="{top + MARGIN // 2 + number * ROW_HEIGHT}"'
            parts.append(f'<text {place} fill="{colour}" xml:space="preserve">{escape(row)}</text>')
        top += height + MARGIN
    size = f'width="{width}" height="{top - MARGIN}" font-family="monospace" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/picture", description=__doc__)
    parser.add_argument("file", type=Path, help="where the picture goes, such as docs/session.svg")
    file = parser.parse_args().file
    keyhole = find_or_build()
    seal()
    key = "sk-real-" + secrets.token_hex(16)
    authority = Authority()
    Resolver().zone.update({host: [ORIGIN_IPV4] for host in HOSTS})
    origin = Origin(authority.server_context(HOSTS))
    origin.routes["/v1/messages"] = http1.reply(b"agent: the model answered\n")
    origin.routes["/prices"] = http1.reply(b"agent: I have read the prices\n")
    origin.listen(ORIGIN_IPV4, 443)

    # Not in /tmp, of which the sandbox gets an empty one.
    with tempfile.TemporaryDirectory(prefix="keyhole-picture-", dir="/var/tmp") as folder:
        home = Path(folder)
        furnish(home, keyhole, authority)
        first, second = Terminal(home), Terminal(home)
        try:
            play(first, second, key)
        finally:
            second.close()
            first.close()
    if origin.requests[0]["X-Api-Key"] != key or key in first.shown + second.shown:
        raise Failure("the key did not go to the API alone")
    panes = {"# the agent": rows_of(first, home), "# meanwhile": rows_of(second, home)}
    file.write_text(draw(panes))


if __name__ == "__main__":
    run_main("picture", main)
