"""HTTP/1.1 as bytes, for both ends. It repairs nothing, so tests see what keyhole really sent."""

import dataclasses
import socket
import ssl
from collections.abc import Iterable, Iterator

from lab import DEADLINE

BLOCK = 1 << 18

Fields = dict[str, str] | Iterable[tuple[str, str]]


class Truncated(Exception):
    """The connection ended in a way that a client can tell from the end of a message."""


@dataclasses.dataclass
class Message:
    start: str
    fields: list[tuple[str, str]]
    body: bytes = b""
    trailers: list[tuple[str, str]] = dataclasses.field(default_factory=list)

    # How a request came to an origin. Messages are compared without these.
    address: str | None = dataclasses.field(default=None, compare=False)
    port: int | None = dataclasses.field(default=None, compare=False)
    server_name: str | None = dataclasses.field(default=None, compare=False)
    connection: int | None = dataclasses.field(default=None, compare=False)

    def values(self, name: str) -> list[str]:
        return [value for key, value in self.fields if key.lower() == name.lower()]

    def __getitem__(self, name: str) -> str | None:
        """The value of a field that occurs at most once, or None."""
        values = self.values(name)
        assert len(values) <= 1, f"{name} is repeated"
        return values[0] if values else None

    @property
    def method(self) -> str:
        return self.start.split(" ")[0]

    @property
    def target(self) -> str:
        return self.start.split(" ")[1]

    @property
    def status(self) -> int:
        return int(self.start.split(" ")[1])

    @property
    def outcome(self) -> tuple[int, str | None]:
        """A reply's status, and keyhole's reason if it is a refusal."""
        return self.status, self["Keyhole-Reason"]


def encode_fields(fields: Fields) -> bytes:
    pairs = fields.items() if isinstance(fields, dict) else fields
    return "".join(f"{name}: {value}\r\n" for name, value in pairs).encode("latin-1")


def encode(start: str, fields: Fields = (), body: bytes | None = None) -> bytes:
    """A message. Without a body it has only the framing that `fields` give it."""
    length = b"" if body is None else b"Content-Length: %d\r\n" % len(body)
    return (
        f"{start}\r\n".encode("latin-1") + encode_fields(fields) + length + b"\r\n" + (body or b"")
    )


def reply(body: bytes | None = b"ok", fields: Fields = (), status: str = "200 OK") -> bytes:
    return encode(f"HTTP/1.1 {status}", fields, body)


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


def last_chunk(trailers: Fields = ()) -> bytes:
    return b"0\r\n" + encode_fields(trailers) + b"\r\n"


class Stream:
    """One end of a connection."""

    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(DEADLINE)
        if connection.family != socket.AF_UNIX:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = connection
        self.pending = bytearray()

    def send(self, data: bytes) -> None:
        self.socket.sendall(data)

    def close(self) -> None:
        """Closes without TLS's close_notify."""
        self.socket.close()

    def finish(self) -> None:
        """Closes in good order."""
        if isinstance(self.socket, ssl.SSLSocket):
            try:
                self.socket.unwrap()
            except OSError:
                pass  # Our close_notify is out; the peer need not answer it.
        self.close()

    def reset(self) -> None:
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")
        self.close()

    def receive(self) -> bool:
        """Returns False at an orderly end."""
        try:
            data = self.socket.recv(BLOCK)
        except (ConnectionError, ssl.SSLError) as error:
            raise Truncated(error) from error
        self.pending += data
        return bool(data)

    def take(self, count: int) -> bytes:
        data = bytes(self.pending[:count])
        del self.pending[:count]
        return data

    def need_more(self) -> None:
        if not self.receive():
            raise Truncated(f"closed after {bytes(self.pending[:200])!r}")

    def read_until(self, mark: bytes) -> bytes:
        while (index := self.pending.find(mark)) < 0:
            self.need_more()
        return self.take(index + len(mark))

    def read_to_end(self) -> bytes:
        while self.receive():
            pass
        return self.take(len(self.pending))

    def is_closed(self) -> bool:
        """Waits until the peer sends or closes, and tells which."""
        try:
            return not self.pending and not self.receive()
        except Truncated:
            return True

    def read_line(self) -> str:
        return self.read_until(b"\r\n")[:-2].decode("latin-1")

    def read_fields(self) -> list[tuple[str, str]]:
        pairs = (line.split(":", 1) for line in iter(self.read_line, ""))
        return [(name, value.strip(" \t")) for name, value in pairs]

    def read_head(self) -> Message:
        return Message(self.read_line(), self.read_fields())

    def pieces(self, count: int) -> Iterator[bytes]:
        while count:
            if not self.pending:
                self.need_more()
            piece = self.take(count)
            count -= len(piece)
            yield piece

    def body_pieces(self, message: Message) -> Iterator[bytes]:
        if message["Transfer-Encoding"]:
            assert (message["Transfer-Encoding"], message["Content-Length"]) == ("chunked", None)
            while size := int(self.read_line(), 16):
                yield from self.pieces(size)
                assert self.read_line() == ""
            message.trailers = self.read_fields()
        elif length := message["Content-Length"]:
            yield from self.pieces(int(length))
        elif message.start.startswith("HTTP/"):
            yield self.read_to_end()

    def read_body(self, message: Message) -> Message:
        message.body = b"".join(self.body_pieces(message))
        return message

    def read_reply(self, method: str = "GET") -> Message:
        head = self.read_head()
        if method == "HEAD" or head.status < 200 or head.status in (204, 304):
            return head
        return self.read_body(head)
