"""Six ways for one tenant to load a service. Each is bounded, and returns once it has run."""

import signal
import ssl
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .held import END_HEADERS, END_STREAM, HEADERS, PREFACE, SETTINGS, frame
from .site import ORIGIN_HTTP2_PORT, ORIGIN_PORT, PLACEHOLDER, SECRET_HOST
from .tenant_service import LOADER, Service, Setting
from .workloads import MIB

STREAMS_PER_CONNECTION = 100
LINGER_SECONDS = 3  # for which a load is left in place; a key ages in one


@dataclass(frozen=True)
class TenantLoad:
    title: str
    run: Callable[[Service], None]
    setting: Setting = Setting()


def write_replies(folder: Path) -> None:
    folder.mkdir()
    with (folder / "large").open("wb") as large:
        large.truncate(64 * MIB)
    packer = zlib.compressobj(9, wbits=31)
    pieces = [packer.compress(bytes(MIB)) for _ in range(256)]
    (folder / "gzip").write_bytes(b"".join([*pieces, packer.flush()]))


def encode_request(path: str, body: bytes = b"", port: int = ORIGIN_PORT) -> bytes:
    head = f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: {SECRET_HOST}:{port}\r\n"
    head += f"Authorization: Bearer {PLACEHOLDER}\r\nAccept-Encoding: gzip\r\n"
    if body:
        head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n"
    return f"{head}\r\n".encode() + body


def _open_streams(service: Service, port: int, path: str, count: int) -> None:
    """Requests in HTTP/2 whose replies are never read."""
    fields = {":method": "GET", ":scheme": "https", ":authority": f"{SECRET_HOST}:{port}"}
    fields |= {":path": path, "authorization": f"Bearer {PLACEHOLDER}"}
    # RFC 7541 section 6.2.2: literals, each of under 127 bytes.
    block = "".join(f"\0{chr(len(n))}{n}{chr(len(v))}{v}" for n, v in fields.items()).encode()
    numbers = range(1, 2 * STREAMS_PER_CONNECTION, 2)
    requests = b"".join(frame(HEADERS, END_STREAM | END_HEADERS, n, block) for n in numbers)
    for _ in range(count // STREAMS_PER_CONNECTION):
        with suppress(ConnectionError, ssl.SSLError):  # The loader may be turned away.
            connection = service.held.enter_context(service.connect(LOADER, port, "h2"))
            connection.sendall(PREFACE + frame(SETTINGS, 0, 0) + requests)


def _leave_downloads_unread(service: Service) -> None:
    _open_streams(service, ORIGIN_HTTP2_PORT, "/large", 2500)
    time.sleep(LINGER_SECONDS)


def _fetch_gzip(service: Service) -> None:
    for _ in range(32):
        connection = service.held.enter_context(service.connect(LOADER, ORIGIN_PORT))
        connection.sendall(encode_request("/gzip"))
    time.sleep(LINGER_SECONDS)


def _post_json(service: Service) -> None:
    with service.connect(LOADER, ORIGIN_PORT) as connection:
        connection.sendall(encode_request("/small", b"[" + b"{}," * (MIB // 3 - 2) + b"{}]"))
        connection.recv(1)


def _reload_and_rotate(service: Service) -> None:
    for count in (1, 2):
        service.write_policies()
        service.process.send_signal(signal.SIGHUP)
        service.await_output("keyhole: reloaded", count)


def _await_slow_replies(service: Service) -> None:
    _open_streams(service, ORIGIN_PORT, "/slow", 1100)
    time.sleep(LINGER_SECONDS)


def _stay_silent(service: Service) -> None:
    for _ in range(3100):
        service.held.enter_context(service.dial())
    time.sleep(LINGER_SECONDS)


LOADS = (
    TenantLoad("2,500 unread HTTP/2 downloads", _leave_downloads_unread),
    TenantLoad("32 gzip replies that inflate to 256 MiB", _fetch_gzip),
    TenantLoad("1 MiB of `[{},{},…]` at a JSON place", _post_json),
    TenantLoad("1,000 policies and keys change twice", _reload_and_rotate, Setting(policies=1000)),
    TenantLoad("1,100 slow replies, 1,024 descriptors", _await_slow_replies, Setting(2, 1024)),
    TenantLoad(
        "3,100 silent connections, no tickets, 4,096 descriptors",
        _stay_silent,
        Setting(descriptors=4096, has_tickets=False),
    ),
)
