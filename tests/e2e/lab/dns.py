"""A stand-in resolver. Names under example.com lead to the origin unless the zone differs."""

import ipaddress
import socket
import struct
import threading

from lab import ORIGIN_IPV4, RESOLVER, namespace

TYPE_OF_VERSION = {4: 1, 6: 28}
NAME_ERROR = 3
SILENT = ["no answer at all"]  # Told from a list of addresses by its identity.


def read_question(query: bytes) -> tuple[str, int, int]:
    """Returns the name, the type and the offset of the question's end."""
    labels, offset = [], 12
    while length := query[offset]:
        labels.append(query[offset + 1 : offset + 1 + length].decode("latin-1"))
        offset += 1 + length
    return ".".join(labels).lower(), int.from_bytes(query[offset + 1 : offset + 3]), offset + 5


class Resolver:
    """`zone` maps a name to a list of addresses, to None for no such name, or to SILENT."""

    def __init__(self, address: str = RESOLVER) -> None:
        self.reset()
        self.socket = namespace.bind(address, 53, socket.SOCK_DGRAM)
        threading.Thread(target=self.serve, daemon=True).start()

    def reset(self) -> None:
        self.zone: dict[str, list[str] | None] = {}
        self.ttl = 60
        self.queries: list[tuple[str, int]] = []  # (name, type)

    @property
    def names(self) -> set[str]:
        return {name for name, _ in self.queries}

    def serve(self) -> None:
        while True:
            query, peer = self.socket.recvfrom(4096)
            if reply := self.answer(query):
                self.socket.sendto(reply, peer)

    def answer(self, query: bytes) -> bytes | None:
        name, kind, end = read_question(query)
        self.queries.append((name, kind))
        addresses = self.zone.get(name, [ORIGIN_IPV4] if name.endswith(".example.com") else None)
        if addresses is SILENT:
            return None
        records = [
            struct.pack("!HHHIH", 0xC00C, kind, 1, self.ttl, len(address.packed)) + address.packed
            for address in map(ipaddress.ip_address, addresses or [])
            if TYPE_OF_VERSION[address.version] == kind
        ]
        flags = 0x8180 | (NAME_ERROR if addresses is None else 0)
        head = query[:2] + struct.pack("!HHHHH", flags, 1, len(records), 0, 0)
        return head + query[12:end] + b"".join(records)
