"""The servers that play the internet. Each remembers what reached it, for the scenes to check."""

import socket
import socketserver
import ssl
import struct
import threading
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

DNS_HEADER_SIZE = 12
DNS_TYPE_A = 1


def serve_in_background(server: socketserver.BaseServer) -> None:
    threading.Thread(target=server.serve_forever, daemon=True).start()


class Api(ThreadingHTTPServer):
    """An HTTPS server that says whether it was given the real key."""

    def __init__(self, address: str, certificate: Path, key: str) -> None:
        super().__init__((address, 443), ApiHandler)
        self.key = key
        self.connections = 0
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate)

    def server_bind(self) -> None:
        # HTTPServer's own would look up a name for the address.
        socketserver.TCPServer.server_bind(self)

    def get_request(self) -> tuple[socket.socket, object]:
        connection, peer = self.socket.accept()
        self.connections += 1
        return self.tls.wrap_socket(connection, server_side=True), peer


class ApiHandler(BaseHTTPRequestHandler):
    server: Api

    def do_GET(self) -> None:
        real = self.headers["Authorization"] == f"Bearer {self.server.key}"
        body = b"The API got the real key.\n" if real else b"The API got a wrong key.\n"
        self.send_response(200 if real else 401)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: object) -> None:
        """Keeps the server's log out of the demo's output."""


class NameServer(socketserver.UDPServer):
    """Answers A queries from a table, and every other query with no records."""

    def __init__(self, address: str, records: Mapping[str, str]) -> None:
        super().__init__((address, 53), NameHandler)
        self.records = records
        self.asked: set[str] = set()


class NameHandler(socketserver.DatagramRequestHandler):
    server: NameServer

    def handle(self) -> None:
        # RFC 1035 section 4.1.
        header = self.rfile.read(DNS_HEADER_SIZE)
        labels = []
        while length := ord(self.rfile.read(1)):
            labels.append(self.rfile.read(length).decode().lower())
        kind, _ = struct.unpack("!HH", self.rfile.read(4))
        question_end = self.rfile.tell()
        self.rfile.seek(DNS_HEADER_SIZE)
        question = self.rfile.read(question_end - DNS_HEADER_SIZE)

        name = ".".join(labels)
        self.server.asked.add(name)
        address = self.server.records.get(name) if kind == DNS_TYPE_A else None

        self.wfile.write(header[:2] + struct.pack("!5H", 0x8180, 1, 1 if address else 0, 0, 0))
        self.wfile.write(question)
        if address:
            name_in_question = 0xC000 | DNS_HEADER_SIZE
            self.wfile.write(struct.pack("!HHHIH", name_in_question, DNS_TYPE_A, 1, 60, 4))
            self.wfile.write(socket.inet_aton(address))
