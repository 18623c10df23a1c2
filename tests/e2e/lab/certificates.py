"""The CA that signs the stand-in origins' certificates."""

import datetime
import ipaddress
import ssl
import tempfile

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from lab import ORIGIN_IPV4, ORIGIN_IPV6

PEM = serialization.Encoding.PEM
ORIGIN_NAMES = ("*.example.com", ORIGIN_IPV4, ORIGIN_IPV6)


def alternative_name(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def distinguished_name(text):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def draft(subject, issuer, key, days):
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
    def __init__(self, name="Test CA"):
        self.name = name
        self.key = ec.generate_private_key(ec.SECP256R1())
        certificate = draft(name, name, self.key, (-9, 9)).add_extension(
            x509.BasicConstraints(ca=True, path_length=None), critical=True
        )
        # Python 3.13 verifies strictly, and wants key usage and key identifiers.
        certificate = certificate.add_extension(
            x509.KeyUsage(*[False] * 5, True, True, False, False), critical=True
        ).add_extension(x509.SubjectKeyIdentifier.from_public_key(self.key.public_key()), False)
        self.pem = certificate.sign(self.key, hashes.SHA256()).public_bytes(PEM)

    def server_context(self, names=ORIGIN_NAMES, days=(-1, 1), self_signed=False):
        """`days` is the certificate's validity, counted from now."""
        key = ec.generate_private_key(ec.SECP256R1())
        issuer, signer = ("origin", key) if self_signed else (self.name, self.key)
        certificate = draft("origin", issuer, key, days).add_extension(
            x509.SubjectAlternativeName([alternative_name(name) for name in names]), critical=False
        )
        certificate = certificate.add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.NamedTemporaryFile() as file:
            file.write(certificate.sign(signer, hashes.SHA256()).public_bytes(PEM))
            file.write(
                key.private_bytes(
                    PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
                )
            )
            file.flush()
            context.load_cert_chain(file.name)
        return context
