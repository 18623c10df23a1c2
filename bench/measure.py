"""One turn: one contestant under one load."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

from lab.command import Failure, run

from .checks import check_log, check_origin_wants_key, check_tls
from .contestants import Contestant
from .generators import BadReplies, Generator, generating
from .origin import Origin
from .processes import accepted_sockets, cpu_microseconds, family, pss_kib, sockets_per_loop
from .server import TIMEOUT_SECONDS, serving
from .site import Site
from .workloads import Load

WARM_UP_REQUESTS = 3  # for each connection
POLL_SECONDS = 0.001


@dataclass(frozen=True)
class Sample:
    requests: int  # the warm-up's included
    requests_per_second: float
    p50_us: float
    p99_us: float
    cpu_us: float  # for each request
    pss_kib: float
    connections_per_worker: list[int]  # empty with one worker


@dataclass(frozen=True)
class Meter:
    site: Site
    origin: Origin
    seconds: float
    profile: Path | None = None

    def check_swap_is_needed(self, loads: list[Load]) -> None:
        """Each generator in use must notice when placeholders reach the origin."""
        check_origin_wants_key(self.site)
        cheat = Contestant("no swap", None, swaps=True)
        for load in {Load(each.reply_size, 1, True, each.generator, each.http2) for each in loads}:
            try:
                replace(self, seconds=0)._load(cheat, load, [])
            except BadReplies:
                continue
            raise Failure(f"{load.generator} counted a run that skipped the swap")

    def measure(self, contestant: Contestant, load: Load) -> Sample:
        """Starts the contestant afresh, so that earlier work leaves no mark on its memory."""
        site = self.site
        if contestant.command is None:
            check_tls(site, contestant)
            return self._load(contestant, load, [])

        with serving(site, contestant.command(site, load), contestant.port(load), site.log) as root:
            check_tls(site, contestant)
            processes = family(root)
            sample = self._load(contestant, load, processes)
            if family(root) != processes:
                raise Failure(f"the processes of {contestant.name} changed during the run")
        check_log(site, contestant, sample.requests + 1, load.connections)
        return sample

    def _load(self, contestant: Contestant, load: Load, processes: list[int]) -> Sample:
        with generating(self.site, contestant, load) as generator:
            self._warm_up(generator, contestant, load)
            warm = time.time()
            first = self._await_requests(generator, 1)
            started, cpu_before = time.monotonic(), cpu_microseconds(processes)
            self._let_it_run(contestant, processes)
            requests = self._await_requests(generator, 1) - first
            elapsed, cpu = time.monotonic() - started, cpu_microseconds(processes) - cpu_before

            memory = pss_kib(processes)
            sockets = accepted_sockets(contestant.port(load))
            shares = []
            if load.workers > 1:
                shares = sockets_per_loop(processes, sockets)
                shares += [0] * (load.workers - len(shares))
            totals = generator.finish(since=warm)
        if load.keep_alive and len(sockets) < load.connections:
            raise Failure(
                f"{contestant.name} kept {len(sockets)} of {load.connections} connections"
            )
        rate, cost = requests / elapsed, cpu / requests
        return Sample(totals.requests, rate, totals.p50_us, totals.p99_us, cost, memory, shares)

    def _warm_up(self, generator: Generator, contestant: Contestant, load: Load) -> None:
        """Keeps the handshakes of lasting connections out of the cost of a request."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while load.keep_alive and len(accepted_sockets(contestant.port(load))) < load.connections:
            generator.require_running()
            if time.monotonic() > deadline:
                raise Failure(f"{contestant.name} did not accept {load.connections} connections")
            time.sleep(0.02)
        self._await_requests(generator, WARM_UP_REQUESTS * load.connections)

    def _await_requests(self, generator: Generator, more: int) -> int:
        """Returns the origin's count just as it rises, so that slow requests are counted whole."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        goal = self.origin.requests() + more
        while (count := self.origin.requests()) < goal:
            generator.require_running()
            if time.monotonic() > deadline:
                generator.finish()
                raise Failure("requests stopped reaching the origin")
            time.sleep(POLL_SECONDS)
        return count

    def _let_it_run(self, contestant: Contestant, processes: list[int]) -> None:
        if self.profile and contestant.is_keyhole:
            targets = ",".join(map(str, processes))
            record = ("record", "-g", "--output", str(self.profile), "--pid", targets)
            run("perf", *record, "--", "sleep", str(self.seconds))
        else:
            time.sleep(self.seconds)
