"""The port of `serve --metrics`, as a scraper or a probe sees it."""

import http.client
import socket
import subprocess

from lab import DEADLINE, wait_for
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

    def scrape(self):
        """Each sample's value, by its name and labels without `keyhole_`."""
        status, text = self.get("/metrics")
        assert status == 200
        samples = [line.rpartition(" ") for line in text.splitlines() if line[0] != "#"]
        values = {name.removeprefix("keyhole_"): float(value) for name, _, value in samples}
        assert len(values) == len(samples), text
        return values

    def await_value(self, name, value):
        wait_for(lambda: self.scrape().get(name) == value, f"{name} to be {value}")

    def check_format(self):
        text = self.get("/metrics")[1]
        result = subprocess.run(
            ["promtool", "check", "metrics"], input=text, capture_output=True, text=True
        )
        assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
