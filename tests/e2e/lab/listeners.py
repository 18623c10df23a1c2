"""Clients for the proxy's other kinds of port, and the headers that balancers send."""

import ipaddress
import socket
import struct

from lab import DEADLINE, HOST, http1, namespace
from lab.client import Client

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
    return SIGNATURE + struct.pack("!BBH", 0x21, 0x11 if len(packed) == 4 else 0x21, len(block)) + block
