"""Runs a real client program under `keyhole run`, with a stand-in for the service it expects."""

import os
import shutil
import subprocess
from pathlib import Path

from lab import ORIGIN_IPV4
from lab.origin import Origin
from lab.policy import Secret, random_value

FETCHED = Path(__file__).parents[3] / ".cache/clients"
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


def installation_of(program):
    """The folder that holds bin/PROGRAM, or None for a program of the system's."""
    if program in ("claude", "codex", "uv"):
        assert (FETCHED / program / "version").exists(), f"no {program}: run scripts/fetch-clients"
        return FETCHED / program
    if program == "cargo":  # rustup's shim would look for its toolchains in the test's empty home.
        root = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
        return None if root == "/usr" else Path(root)
    assert shutil.which(program, path=SYSTEM_PATH), f"no {program}: run scripts/fetch-clients"
    return None


class Programs:
    def __init__(self, keyhole, authority, dns):
        self.keyhole = keyhole
        self.authority = authority
        self.dns = dns
        self.origin = None

    def stand_in_for(self, *hosts):
        """Starts the test's one Origin, and makes these names lead to it."""
        self.dns.zone.update({host: [ORIGIN_IPV4] for host in hosts})
        self.origin = Origin(self.authority.server_context(hosts))
        self.origin.listen(ORIGIN_IPV4, 443)
        self.origin.listen(ORIGIN_IPV4, 80, tls=False)
        return self.origin

    def store_key(self, name):
        """Puts a made-up key where presets look for it, and returns its value."""
        secret = Secret(name, random_value(), placeholder=None, source="store")
        self.keyhole.policy.save(secret)
        self.keyhole.policy.secrets.append(secret)
        return secret.value

    def write(self, name, text):
        path = self.keyhole.work / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def run(self, *command, preset=None, succeeds=True):
        """Returns all that the program itself printed, which must hold no key."""
        flags, path = ["--preset", preset] if preset else [], SYSTEM_PATH
        if installation := installation_of(command[0]):
            flags += ["--share", installation]
            path = f"{installation}/bin{os.pathsep}{path}"
        # keyhole's summary names refusals too, so the program's errors go to standard output.
        merged = ("sh", "-c", 'exec "$@" 2>&1 </dev/null', "sh", *command)
        result = self.keyhole.run(*merged, flags=flags, env={"PATH": path})
        self.keyhole.check_output(result.stdout)
        assert result.returncode < 125, result.stdout + result.stderr
        assert (result.returncode == 0) == succeeds, result.stdout + result.stderr
        return result.stdout

    def stop(self):
        if self.origin:
            self.origin.stop()
