"""The wire between proxy and broker, written from ipc/frame.h, for playing a hostile proxy."""

import dataclasses
import struct

from lab import HOST

OPEN, HEAD, DATA, FINISH, CREDIT, CLOSE = range(6)
REFUSAL_LIMIT = 14  # as in lib/base/refusal.h
UNKNOWN_LENGTH = 2**64 - 1


def string(text):
    data = text.encode("latin-1") if isinstance(text, str) else text
    return struct.pack("!I", len(data)) + data


def fields_of(fields):
    return struct.pack("!H", len(fields)) + b"".join(string(a) + string(b) for a, b in fields)


def frame(kind, number, payload=b""):
    return string(struct.pack("!BQ", kind, number) + payload)


def opening(number, sandbox="serve", policy="policy", generation=1, secure=True, ticket=""):
    payload = string(sandbox) + string(policy) + struct.pack("!I?", generation, secure)
    return frame(OPEN, number, payload + string(ticket) + string(""))


def head(number, fields=(), method="GET", authority=HOST, target="/", length=None, upgrade=False):
    line = string(method) + string(authority) + string(target) + struct.pack("!H", 0) + string("")
    body = struct.pack("!?Q", length is not None, UNKNOWN_LENGTH if length is None else length)
    return frame(HEAD, number, line + body + struct.pack("!??", False, upgrade) + fields_of(fields))


def data(number, content):
    return frame(DATA, number, string(content))


def finish(number):
    return frame(FINISH, number, fields_of(()))


def close(number, refusal, detail):
    return frame(
        CLOSE, number, bytes([refusal]) + string(detail) + struct.pack("!II?", 0, 0, False)
    )


@dataclasses.dataclass
class Wire:
    """`received` is every byte that the broker has sent."""

    stream: object
    number: int = 0
    received: bytes = b""

    def read_frame(self):
        (length,) = struct.unpack("!I", b"".join(self.stream.pieces(4)))
        content = b"".join(self.stream.pieces(length))
        self.received += content
        return content[0], content[9:]

    def request(self, *fields, secure=True, generation=1, **parts):
        """Sends a whole request. Returns whether the origin's reply came back."""
        self.number += 1
        number = self.number
        start = opening(number, generation=generation, secure=secure)
        self.stream.send(start + head(number, fields, **parts) + finish(number))
        kinds = []
        while CLOSE not in kinds:
            kinds.append(self.read_frame()[0])
        return FINISH in kinds
