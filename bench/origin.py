"""The origin, whose count of requests lets a measurement start and end in mid-load."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from .contestants import nginx_with
from .server import TIMEOUT_SECONDS, serving
from .site import ADDRESS, ORIGIN_PORT, STATUS_PORT, Site
from .workloads import Load


class Origin:
    def __init__(self) -> None:
        self._questions = 0

    def requests(self) -> int:
        """How many have arrived so far, these questions aside."""
        return self._ask()[1]

    def connections(self) -> int:
        """How many have been accepted so far, those of these questions aside."""
        return self._ask()[0]

    def _ask(self) -> tuple[int, int]:
        with socket.create_connection((ADDRESS, STATUS_PORT), TIMEOUT_SECONDS) as connection:
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            with connection.makefile() as reply:
                accepted, _handled, requests = reply.readlines()[-2].split()
        self._questions += 1
        return int(accepted) - self._questions, int(requests) - self._questions


@contextmanager
def running_origin(site: Site, loads: list[Load], http2: bool = False) -> Iterator[Origin]:
    limit = 2 * max((load.connections for load in loads), default=0) + 1024
    settings = {"connection_limit": str(limit), "protocol": "http2" if http2 else ""}
    command = nginx_with(site, site.configure("origin.conf", **settings))
    with serving(site, command, ORIGIN_PORT, site.folder / "origin.log"):
        yield Origin()
