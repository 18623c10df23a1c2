"""The clients. Each runs until it is interrupted, and then answers for every request."""

import json
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lab.command import Failure, find_program

from .contestants import Command, Contestant
from .server import TIMEOUT_SECONDS
from .site import TLS_CIPHER, TLS_GROUP, Site
from .workloads import Load

LONGEST_SECONDS = 180  # ends a generator that nobody interrupts


class BadReplies(Failure):
    """Some request got no answer, or not a whole 200."""


@dataclass(frozen=True)
class Totals:
    requests: int
    p50_us: float
    p99_us: float


class Generator:
    def __init__(self, site: Site, contestant: Contestant, load: Load) -> None:
        self._site, self._contestant, self._load = site, contestant, load
        self._url = f"https://{contestant.host}:{contestant.port(load)}/{load.reply_size}"
        self._output = site.folder / "generator.out"
        self._timings = site.folder / "generator.tsv"
        self._timings.write_text("")
        commands = {"wrk": self._wrk, "h2load": self._h2load, "handshakes": self._handshakes}
        with self._output.open("w") as output:
            self.process = subprocess.Popen(
                commands[load.generator](),
                env=site.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )

    def require_running(self) -> None:
        if self.process.poll() is not None:
            raise Failure(self._complaint("the load ended early"))

    def finish(self, since: float = 0) -> Totals:
        """Except with wrk, percentiles cover only requests that ended after this time of day."""
        self.require_running()
        self.process.send_signal(signal.SIGINT if self._load.generator == "wrk" else signal.SIGTERM)
        self.process.wait(TIMEOUT_SECONDS)
        if self._load.generator == "h2load":
            self._check_h2load()
        return self._wrk_totals() if self._load.generator == "wrk" else self._logged_totals(since)

    def _complaint(self, what: str) -> str:
        return f"{self._contestant.name}: {what}:\n{self._output.read_text()[-2000:]}"

    def _wrk(self) -> Command:
        script = self._site.configure(
            "load.lua",
            host=self._contestant.host,
            credential=self._contestant.credential(self._site),
            keep_alive=str(self._load.keep_alive).lower(),
        )
        return [
            *(find_program("wrk"), "--threads", "1", "--connections", str(self._load.connections)),
            *("--duration", str(LONGEST_SECONDS), "--timeout", str(TIMEOUT_SECONDS)),
            *("--script", script, self._url),
        ]

    def _wrk_totals(self) -> Totals:
        if self.process.returncode != 0:
            raise Failure(self._complaint("wrk failed"))
        totals = json.loads(self._output.read_text().splitlines()[-1])
        requests = totals["requests"]
        if totals["failures"] or not requests or totals["bytes"] < requests * self._load.reply_size:
            raise BadReplies(self._complaint("not every request was answered in full"))
        return Totals(requests, totals["p50_us"], totals["p99_us"])

    def _h2load(self) -> Command:
        headers = [
            f":authority: {self._contestant.host}",
            f"authorization: Bearer {self._contestant.credential(self._site)}",
        ]
        return [
            *(find_program("h2load"), "--clients", str(self._load.connections)),
            *("--duration", str(LONGEST_SECONDS), "--log-file", self._timings),
            *("--groups", TLS_GROUP, "--tls13-ciphers", TLS_CIPHER),
            *([] if self._load.http2 else ["--h1"]),
            *(word for header in headers for word in ("--header", header)),
            self._url,
        ]

    def _check_h2load(self) -> None:
        protocol = "h2" if self._load.http2 else "http/1.1"
        output = self._output.read_text()
        if f"Application protocol: {protocol}\n" not in output:
            raise Failure(self._complaint(f"the protocol was not {protocol}"))
        if re.search("Failure|could not connect", output):
            raise BadReplies(self._complaint("a connection failed"))

    def _handshakes(self) -> Command:
        return [
            *(sys.executable, "-I", Path(__file__).with_name("handshakes.py"), self._url),
            f"Bearer {self._contestant.credential(self._site)}",
            *(str(self._load.connections), str(LONGEST_SECONDS), self._timings),
        ]

    def _logged_totals(self, since: float) -> Totals:
        rows = [line.split() for line in self._timings.read_text().splitlines()]
        if {row[1] for row in rows} != {"200"}:
            raise BadReplies(self._complaint("not every request was answered with 200"))
        recent = [row for row in rows if int(row[0]) + int(row[2]) >= since * 1e6]
        times = sorted(int(row[2]) for row in recent or rows)
        return Totals(len(rows), times[len(times) // 2], times[len(times) * 99 // 100])


@contextmanager
def generating(site: Site, contestant: Contestant, load: Load) -> Iterator[Generator]:
    generator = Generator(site, contestant, load)
    try:
        yield generator
    finally:
        generator.process.kill()
        generator.process.wait()
