"""The memory of connections that have made one request and stay open."""

import http.client
import socket
import ssl
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from lab.command import Failure

from .contestants import PEERS, Contestant
from .processes import accepted_sockets, family, pss_kib
from .report import Goal, Section
from .server import TIMEOUT_SECONDS, serving
from .site import ADDRESS, PROXY_PORT, Site
from .workloads import KIB, Load

CONNECTIONS = 500
SETTLING_SECONDS = 0.5
GOAL_KIB = 24

# RFC 9113.
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, SETTINGS = 0, 1, 4
END_STREAM, ACK, END_HEADERS = 1, 1, 4

# Takes the host and the credential, and gives the reply's body.
Fetch = Callable[[ssl.SSLSocket, str, str], bytes]


def _fetch_in_http1(connection: ssl.SSLSocket, host: str, credential: str) -> bytes:
    head = f"GET /{KIB} HTTP/1.1\r\nHost: {host}\r\nAuthorization: {credential}\r\n\r\n"
    connection.sendall(head.encode())
    with http.client.HTTPResponse(connection) as reply:
        reply.begin()
        return reply.read()


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


def _fetch_in_http2(connection: ssl.SSLSocket, host: str, credential: str) -> bytes:
    fields = {":method": "GET", ":scheme": "https", ":authority": host, ":path": f"/{KIB}"}
    # RFC 7541 section 6.2.1: literals, each of under 127 bytes, that enter the server's table.
    block = "".join(
        f"\x40{chr(len(name))}{name}{chr(len(value))}{value}"
        for name, value in {**fields, "authorization": credential}.items()
    )
    request = frame(HEADERS, END_STREAM | END_HEADERS, 1, block.encode())
    connection.sendall(PREFACE + frame(SETTINGS, 0, 0) + request)
    body = b""
    with connection.makefile("rb") as frames:
        while head := frames.read(9):
            kind, flags, payload = head[3], head[4], frames.read(int.from_bytes(head[:3]))
            if kind == SETTINGS and not flags & ACK:
                connection.sendall(frame(SETTINGS, ACK, 0))
            if kind == DATA:
                body += payload
            if kind in (DATA, HEADERS) and flags & END_STREAM:
                break
    return body


PROTOCOLS: dict[str, Fetch] = {"http/1.1": _fetch_in_http1, "h2": _fetch_in_http2}


def measure_held(site: Site, contestants: Sequence[Contestant]) -> Section:
    section = Section("held", "An idle TLS connection", ["PSS for each", "HTTP/1.1", "HTTP/2"])
    for each in contestants:
        if each.is_keyhole or each.name in PEERS:
            sizes = {protocol: _hold(site, each, protocol) for protocol in PROTOCOLS}
            section.samples[each.name] = sizes
            section.rows.append([each.name, *(f"{kib:.1f} KiB" for kib in sizes.values())])
            for protocol, kib in sizes.items() if each.is_keyhole else ():
                title = f"{section.title}, {protocol}"
                section.goals.append(Goal(title, each.name, kib, GOAL_KIB, " KiB"))
    return section


def _hold(site: Site, contestant: Contestant, protocol: str) -> float:
    assert contestant.command
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # as wrk and h2load
    context.set_alpn_protocols([protocol])
    host, credential = contestant.host, f"Bearer {contestant.credential(site)}"
    command = contestant.command(site, Load(connections=CONNECTIONS))
    with serving(site, command, PROXY_PORT, site.log) as root, ExitStack() as held:

        def add(count: int) -> int:
            for _ in range(count):
                plain = socket.create_connection((ADDRESS, PROXY_PORT), TIMEOUT_SECONDS)
                plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                connection = held.enter_context(context.wrap_socket(plain, server_hostname=host))
                if len(PROTOCOLS[protocol](connection, host, credential)) != KIB:
                    raise Failure(f"{contestant.name} did not answer a request in full")
            time.sleep(SETTLING_SECONDS)
            return pss_kib(family(root))

        before = add(1)
        growth = add(CONNECTIONS) - before
        if len(accepted_sockets(PROXY_PORT)) <= CONNECTIONS:
            raise Failure(f"{contestant.name} closed idle connections")
    return growth / CONNECTIONS
