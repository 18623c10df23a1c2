"""The CA that signs the stand-in origins' certificates."""

import datetime
import ipaddress
import ssl
import tempfile
from collections.abc import Sequence

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from lab import ORIGIN_IPV4, ORIGIN_IPV6

PEM = serialization.Encoding.PEM
ORIGIN_NAMES = ("*.example.com", ORIGIN_IPV4, ORIGIN_IPV6)
# Of certificates and revocation lists.
SIGNING_ONLY = x509.KeyUsage(False, False, False, False, False, True, True, False, False)

Days = tuple[float, float]  # A certificate's first and last moment, counted from now.


def alternative_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def distinguished_name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def draft(
    subject: str, issuer: str, key: ec.EllipticCurvePrivateKey, days: Days
) -> x509.CertificateBuilder:
    now = datetime.datetime.now(datetime.timezone.utc)
    return (
        x509.CertificateBuilder()
        .subject_name(distinguished_name(subject))
        .issuer_name(distinguished_name(issuer))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now + datetime.timedelta(days=days[0]))
        .not_valid_after(now + datetime.timedelta(days=days[1]))
    )


class Authority:
    def __init__(self, name: str = "Test CA") -> None:
        self.name = name
        self.key = ec.generate_private_key(ec.SECP256R1())
        certificate = draft(name, name, self.key, (-9, 9)).add_extension(
            x509.BasicConstraints(ca=True, path_length=None), critical=True
        )
        # Python 3.13 verifies strictly, and wants key usage and key identifiers.
        certificate = certificate.add_extension(SIGNING_ONLY, critical=True).add_extension(
            x509.SubjectKeyIdentifier.from_public_key(self.key.public_key()), False
        )
        self.pem = certificate.sign(self.key, hashes.SHA256()).public_bytes(PEM)

    def server_pem(
        self, names: Sequence[str], days: Days = (-1, 1), self_signed: bool = False
    ) -> bytes:
        """A certificate and its key. P-256, as keyhole's are, so handshakes cost the same."""
        key = ec.generate_private_key(ec.SECP256R1())
        issuer, signer = ("origin", key) if self_signed else (self.name, self.key)
        certificate = draft("origin", issuer, key, days).add_extension(
            x509.SubjectAlternativeName([alternative_name(name) for name in names]), critical=False
        )
        certificate = certificate.add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
        form = serialization.PrivateFormat.PKCS8
        key_pem = key.private_bytes(PEM, form, serialization.NoEncryption())
        return certificate.sign(signer, hashes.SHA256()).public_bytes(PEM) + key_pem

    def server_context(
        self, names: Sequence[str] = ORIGIN_NAMES, days: Days = (-1, 1), self_signed: bool = False
    ) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.NamedTemporaryFile() as file:
            file.write(self.server_pem(names, days, self_signed))
            file.flush()
            context.load_cert_chain(file.name)
        return context
