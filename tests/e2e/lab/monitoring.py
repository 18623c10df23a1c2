"""The port of `serve --metrics`, as a scraper or a probe sees it."""

import http.client
import socket

from lab import DEADLINE
from lab.keyhole import ports


class Monitor:
    """Pass `flags` to `serve`."""

    def __init__(self, listen="127.0.0.1"):
        self.port = next(ports)
        self.flags = ("--metrics", f"{listen}:{self.port}")

    def dial(self):
        return socket.create_connection(("127.0.0.1", self.port), DEADLINE)

    def get(self, path):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, DEADLINE)
        connection.request("GET", path)
        with connection.getresponse() as reply:
            return reply.status, reply.read().decode()
