"""Decides whether two spellings name one host, and whether the user meant to allow it."""

import ipaddress
import re
import socket
from dataclasses import dataclass

from . import Failure

NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")


def canonical(host: str) -> str | None:
    """The name or address that a resolver would take `host` for, or None if it leads nowhere."""
    try:
        if ":" in host:
            address = ipaddress.IPv6Address(host.strip("[]").partition("%")[0])
            return str(address.ipv4_mapped or f"[{address}]")
        name = host.encode("idna").decode().lower().removesuffix(".")
    except ValueError:
        return None
    if not NAME.fullmatch(name):
        return None
    try:
        return socket.inet_ntoa(socket.inet_aton(name))
    except OSError:
        return name


def is_address(host: str) -> bool:
    """`host` is canonical."""
    return host.startswith("[") or re.fullmatch(r"\d+(\.\d+){3}", host) is not None


@dataclass(frozen=True)
class Allowed:
    """One --allow: a host, or with `is_wildcard` the names below it."""

    host: str
    is_wildcard: bool

    @staticmethod
    def parse(text: str) -> "Allowed":
        is_wildcard = text.startswith("*.")
        host = canonical(text.removeprefix("*."))
        if host is None or (is_wildcard and is_address(host)):
            raise Failure(f"--allow takes a name, *.name or an address, not {text!a}")
        return Allowed(host, is_wildcard)

    def covers(self, host: str) -> bool:
        return host.endswith("." + self.host) if self.is_wildcard else host == self.host

    @property
    def example(self) -> str:
        return "www." + self.host if self.is_wildcard else self.host
