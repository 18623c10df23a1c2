"""A server for raw TCP, and the messages that clients of a tunnel begin with."""

import contextlib
import ipaddress
import socket
import struct
import threading

from lab import ORIGIN_IPV4, namespace

BANNER = b"the server speaks first\n"
FAREWELL = b"and after the client has finished\n"
SOCKS_GREETING = b"\5\2\2\0"


def echo(connection):
    """Greets, sends back all that it gets, and has the last word after a half-close."""
    connection.sendall(BANNER)
    while data := connection.recv(65536):
        connection.sendall(data)
    connection.sendall(FAREWELL)


class RawServer:
    """Calls `handler` with each connection, on a thread of its own."""

    def __init__(self):
        self.handler = echo
        self.listeners = []
        self.reached = []  # (address, port)

    def listen(self, port, address=ORIGIN_IPV4):
        listener = namespace.bind(address, port)
        listener.listen()
        self.listeners.append(listener)
        threading.Thread(target=self.accept, args=(listener,), daemon=True).start()

    def accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                connection = listener.accept()[0]
                self.reached.append(connection.getsockname()[:2])
                threading.Thread(target=self.serve, args=(connection,), daemon=True).start()

    def serve(self, connection):
        with contextlib.suppress(OSError), connection:
            self.handler(connection)

    def close(self):
        for listener in self.listeners:
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()


def receive(connection, count=None):
    """Exactly `count` bytes, or all up to the end."""
    data = bytearray()
    while len(data) != count and (more := connection.recv(count - len(data) if count else 65536)):
        data += more
    return bytes(data)


def finish(connection, data=b""):
    """Sends, half-closes, and returns all that then arrives."""
    connection.sendall(data)
    connection.shutdown(socket.SHUT_WR)
    return receive(connection)


def vector(width, data):
    return len(data).to_bytes(width) + data


def client_hello(name, extensions=b"", record_size=16384):
    if name:
        extensions += b"\0\0" + vector(2, vector(2, b"\0" + vector(2, name.encode())))
    body = b"\3\3" + bytes(32) + b"\0" + vector(2, b"\x13\1") + b"\1\0" + vector(2, extensions)
    message = b"\1" + vector(3, body)
    starts = range(0, len(message), record_size)
    return b"".join(b"\x16\3\1" + vector(2, message[at : at + record_size]) for at in starts)


def socks_request(host, port, command=1):
    """Text that is an address goes as one. Bytes always go as a name."""
    if isinstance(host, str):
        with contextlib.suppress(ValueError):
            address = ipaddress.ip_address(host)
            kind = 1 if address.version == 4 else 4
            return bytes([5, command, 0, kind]) + address.packed + struct.pack("!H", port)
        host = host.encode()
    return bytes([5, command, 0, 3]) + vector(1, host) + struct.pack("!H", port)
