"""A throwaway CA, and a certificate from it for a stand-in server."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .command import run


@dataclass(frozen=True)
class Certificates:
    authority: Path
    server: Path  # the certificate and its key, in one file


def make_certificates(folder: Path, hosts: Sequence[str]) -> Certificates:
    """Uses P-256, as keyhole does, so that a handshake costs every server the same."""
    authority, authority_key = folder / "stand-in-ca.pem", folder / "stand-in-ca.key"
    server, server_key = folder / "stand-in.pem", folder / "stand-in.key"

    _issue(authority, authority_key, "Stand-in CA", ["basicConstraints=critical,CA:TRUE"])
    names = "subjectAltName=" + ",".join(f"DNS:{host}" for host in hosts)
    _issue(server, server_key, hosts[0], [names], "-CA", authority, "-CAkey", authority_key)
    server.write_text(server.read_text() + server_key.read_text())
    return Certificates(authority, server)


def _issue(
    certificate: Path, key: Path, name: str, extensions: Sequence[str], *signer: str | Path
) -> None:
    run(
        "openssl",
        *("req", "-x509", "-config", "/dev/null", "-days", "2", "-subj", f"/CN={name}"),
        *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"),
        *(word for extension in extensions for word in ("-addext", extension)),
        *("-out", str(certificate), "-keyout", str(key)),
        *signer,
    )
