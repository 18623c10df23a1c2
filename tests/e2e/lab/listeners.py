"""Clients for the proxy's other kinds of port, and the headers that balancers send."""

import ipaddress
import socket
import ssl
import struct

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from lab import DEADLINE, HOST, http1, namespace
from lab.certificates import PEM, alternative_name, draft
from lab.client import Client, trusting

SIGNATURE = b"\r\n\r\n\0\r\nQUIT\n"
LOCAL = SIGNATURE + b"\x20\0\0\0"


class Connected(Client):
    """A client on a socket that the test has connected itself."""

    def __init__(self, server, connection):
        http1.Stream.__init__(self, connection)
        self.host = HOST
        server.clients.append(self)

    def fetch(self):
        return self.get(f"http://{HOST}/")

    def is_shut_out(self, first=b""):
        """Whether a request gets the connection closed, and not a byte in reply."""
        try:
            self.send(first + self.encode(target=f"http://{HOST}/"))
            return self.socket.recv(1) == b""
        except ConnectionError:
            return True


def dial_from(server, source, address=None):
    namespace.require_sealed()
    connection = socket.create_connection(address or server.address, DEADLINE, (source, 0))
    return Connected(server, connection)


def dial_unix(server, path):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(DEADLINE)
    connection.connect(str(path))
    return Connected(server, connection)


def text_header(source):
    version = ipaddress.ip_address(source).version
    dialled = "127.0.0.1" if version == 4 else "::1"
    return f"PROXY TCP{version} {source} {dialled} 40000 3128\r\n".encode()


def binary_header(source, extensions=b""):
    packed = ipaddress.ip_address(source).packed
    block = packed + bytes(len(packed)) + struct.pack("!HH", 40000, 3128) + extensions
    return (
        SIGNATURE
        + struct.pack("!BBH", 0x21, 0x11 if len(packed) == 4 else 0x21, len(block))
        + block
    )


def verifying(authority):
    context = trusting(authority.pem.decode())
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def write_identity(folder, authority):
    """A new key and certificate for the proxy's port, and the flags that name them."""
    key = ec.generate_private_key(ec.SECP256R1())
    names = x509.SubjectAlternativeName([alternative_name("127.0.0.1")])
    certificate = draft("proxy", authority.name, key, (-1, 1)).add_extension(names, critical=False)
    signed = certificate.sign(authority.key, hashes.SHA256())
    (folder / "port.pem").write_bytes(signed.public_bytes(PEM) + authority.pem)
    form = serialization.PrivateFormat.PKCS8
    (folder / "port.key").write_bytes(key.private_bytes(PEM, form, serialization.NoEncryption()))
    (folder / "port.key").chmod(0o600)
    return ("--tls-cert", folder / "port.pem", "--tls-key", folder / "port.key")
