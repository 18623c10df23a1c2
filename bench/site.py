"""What all contestants share: names, ports, the key, certificates, TLS settings and replies."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path
from string import Template

from lab import namespace
from lab.certificates import Authority

from .replies import make_reply

CONFIGURATION = Path(__file__).parent / "configuration"

# Both names lead to one address, where the port tells the proxy from the origin.
ADDRESS = "127.0.0.1"
SECRET_HOST = "api.example.com"
PLAIN_HOST = "plain.example.com"
ORIGIN_PORT = 443
ORIGIN_HTTP2_PORT = 8443  # for the direct connection alone: every proxy speaks HTTP/1.1 onward
STATUS_PORT = 8080
PROXY_PORT = 3128

PLACEHOLDER = "placeholder-0123456789abcdef0123456789abcdef"
TLS_GROUP = "X25519"
TLS_CIPHER = "TLS_AES_128_GCM_SHA256"


class Site:
    def __init__(self, folder: Path, reply_sizes: Iterable[int]) -> None:
        """Fills the empty folder and replaces /etc/hosts. The namespaces must be sealed."""
        self.folder = folder
        self.key = "sk-" + secrets.token_urlsafe(36)
        self.authority = folder / "stand-in-ca.pem"
        self.certificate = folder / "stand-in.pem"  # with its key
        self.log = folder / "requests.log"

        authority = Authority()
        self.authority.write_bytes(authority.pem)
        self.certificate.write_bytes(authority.server_pem([SECRET_HOST, PLAIN_HOST]))
        (folder / "key").touch(mode=0o600)
        (folder / "key").write_text(self.key)
        (folder / "replies").mkdir()
        for size in reply_sizes:
            (folder / "replies" / str(size)).write_bytes(make_reply(size))

        # git looks this machine's name up, and would wait for a resolver that is not there.
        namespace.replace_file("/etc/hosts", self.configure("hosts", machine=os.uname().nodename))
        self.environment = {
            "PATH": os.defpath,
            "HOME": str(folder),
            "OPENSSL_CONF": str(self.configure("openssl.cnf")),
        }

    def configure(self, name: str, **more: str) -> Path:
        """Writes out a file of configuration/, with each @name replaced by its value."""
        text = _Template((CONFIGURATION / name).read_text()).substitute(
            more,
            folder=self.folder,
            log=self.log,
            key=self.key,
            placeholder=PLACEHOLDER,
            authority=self.authority,
            certificate=self.certificate,
            address=ADDRESS,
            secret_host=SECRET_HOST,
            plain_host=PLAIN_HOST,
            origin_port=ORIGIN_PORT,
            origin_http2_port=ORIGIN_HTTP2_PORT,
            status_port=STATUS_PORT,
            proxy_port=PROXY_PORT,
            group=TLS_GROUP,
            cipher=TLS_CIPHER,
        )
        (self.folder / name).write_text(text)
        return self.folder / name


class _Template(Template):
    delimiter = "@"  # nginx has its own use for the dollar sign
