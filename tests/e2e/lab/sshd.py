"""OpenSSH's server. Its one account is "tester", whose home is the `server_folder` fixture."""

import contextlib
import os
import subprocess

from lab import ORIGIN_IPV4
from lab.daemons import SERVER_UID, ordinary_server

USER = "tester"


def make_key(path, kind="ed25519", passphrase=""):
    """Writes the private key to `path`, and gives the public one as "TYPE BASE64"."""
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-f", path], check=True)
    return " ".join(path.with_name(path.name + ".pub").read_text().split()[:2])


class Sshd:
    """Every name under example.com leads to it, at the default address."""

    def __init__(self, home, address=ORIGIN_IPV4, port=22022):
        self.home, self.address, self.port = home, address, port
        self.log = home / "sshd.log"
        self.authorized_keys = home / "authorized_keys"
        self.authorized_keys.touch()
        self.host_keys = {
            kind: make_key(home / f"host_{kind}", kind) for kind in ("ed25519", "ecdsa")
        }
        self.host_key = self.host_keys["ed25519"]

    def authorize(self, public_key, options=""):
        with self.authorized_keys.open("a") as file:
            file.write(f"{options} {public_key}\n".lstrip())

    def known_hosts_line(self, host, kind="ed25519"):
        name = host if self.port == 22 else f"[{host}]:{self.port}"
        return f"{name} {self.host_keys[kind]}\n"

    def own_files(self):
        """Gives the account what the test has written into its home."""
        for path in self.home.rglob("*"):
            os.lchown(path, SERVER_UID, -1)

    @contextlib.contextmanager
    def running(self, *more_settings):
        settings = [
            *more_settings,
            f"ListenAddress={self.address}:{self.port}",
            *(f"HostKey={self.home}/host_{kind}" for kind in self.host_keys),
            f"AuthorizedKeysFile={self.authorized_keys}",
            "Subsystem=sftp internal-sftp",
            "AcceptEnv=*",
            "StrictModes=no",
            "PidFile=none",
            "LogLevel=VERBOSE",
        ]
        self.own_files()
        (self.home / "sshd_config").write_text("\n".join(settings) + "\n")
        (self.home / "sshd_config").chmod(0o644)
        command = ["/usr/sbin/sshd", "-D", "-f", self.home / "sshd_config", "-E", self.log]
        with ordinary_server(self.address, self.port, *command):
            yield self


@contextlib.contextmanager
def ssh_agent(keyhole, *keys):
    """An agent of the test's own, with these key files. keyhole keeps its address afterwards."""
    path = keyhole.folder / "agent.socket"
    keyhole.environment["SSH_AUTH_SOCK"] = str(path)
    with subprocess.Popen(
        ["/usr/bin/ssh-agent", "-D", "-a", path], stdout=subprocess.PIPE, env={}
    ) as agent:
        try:
            agent.stdout.readline()
            subprocess.run(["ssh-add", "-q", *keys], env=keyhole.environment, check=True)
            yield
        finally:
            agent.terminate()
