"""What one tenant's load costs another: lost requests, a cut stream, waiting, and restarts."""

import http.client
import threading
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from lab.command import Failure

from .contestants import labelled, nginx_with
from .processes import family, pss_kib
from .report import Goal, Section, duration
from .server import serving
from .site import ORIGIN_HTTP2_PORT, ORIGIN_PORT, Site
from .tenant_loads import LOADS, TenantLoad, encode_request, write_replies
from .tenant_service import BYSTANDER, BYSTANDER_PORT, Service

PAUSE_SECONDS = 0.01
GOAL_MILLISECONDS = 250


@dataclass
class Outcome:
    requests: int = 0
    lost_requests: int = 0
    lost_streams: int = 0
    worst_wait_us: float = 0
    restarts: int = 0
    memory_kib: int = 0


def measure_tenants(site: Site, builds: Mapping[str, Path]) -> Section:
    headings = ["Load", "Requests lost", "Streams lost", "Worst wait", "Restarts", "Memory"]
    section = Section("tenants", "A second tenant, beside each load", headings)
    write_replies(site.folder / "tenants")
    for label, binary in builds.items():
        outcomes = []
        for load in LOADS:
            with _origin(site, ORIGIN_PORT, ORIGIN_HTTP2_PORT), _origin(
                site, BYSTANDER_PORT, BYSTANDER_PORT + 1
            ):
                outcomes.append(each := _measure(Service(site, binary, load.setting), load))
            name = labelled(load.title, label)
            section.samples[name] = asdict(each)
            section.rows.append(
                [name, f"{each.lost_requests} of {each.requests}", f"{each.lost_streams} of 1"]
                + [duration(each.worst_wait_us), str(each.restarts), f"{each.memory_kib >> 10} MiB"]
            )
        who = labelled("keyhole", label)
        harm = sum(each.lost_requests + each.lost_streams + each.restarts for each in outcomes)
        wait = max(each.worst_wait_us for each in outcomes) / 1000
        section.goals += [
            Goal("A second tenant's losses, and restarts", who, harm, 0, ""),
            Goal("A second tenant's worst wait", who, wait, GOAL_MILLISECONDS, " ms"),
        ]
    return section


def _origin(site: Site, http1: int, http2: int) -> AbstractContextManager[int]:
    file = site.configure("tenants-origin.conf", http1_port=str(http1), http2_port=str(http2))
    return serving(site, nginx_with(site, file), http1, site.folder / f"origin-{http1}.log")


def _measure(service: Service, load: TenantLoad) -> Outcome:
    outcome, done = Outcome(), threading.Event()
    with service.running():
        if problem := _try_request(service):
            raise Failure(f"the second tenant is not served even with no load: {problem}")
        stream = service.held.enter_context(service.connect(BYSTANDER, BYSTANDER_PORT))
        stream.sendall(encode_request("/slow", port=BYSTANDER_PORT))
        reply = service.held.enter_context(http.client.HTTPResponse(stream))
        reply.begin()
        threads = [
            threading.Thread(target=_keep_asking, args=(service, outcome, done)),
            threading.Thread(target=_keep_reading, args=(reply, outcome, done)),
        ]
        for thread in threads:
            thread.start()
        try:
            load.run(service)
            with suppress(
                FileNotFoundError, ProcessLookupError
            ):  # A child process may be restarting.
                outcome.memory_kib = pss_kib(family(service.process.pid))
        finally:
            done.set()
            for thread in threads:
                thread.join()
        outcome.restarts = service.count_in_output("restarting")
    return outcome


def _try_request(service: Service) -> str:
    """One request with a key, on a new connection. Says what went wrong, if anything did."""
    try:
        with service.connect(BYSTANDER, BYSTANDER_PORT) as connection:
            connection.sendall(encode_request("/small", port=BYSTANDER_PORT))
            with http.client.HTTPResponse(connection) as reply:
                reply.begin()
                answer = (reply.status, reply.read())
                return "" if answer == (200, b"ok") else repr(answer)
    except (OSError, http.client.HTTPException) as error:
        return repr(error)


def _keep_asking(service: Service, outcome: Outcome, done: threading.Event) -> None:
    while not outcome.requests or not done.wait(PAUSE_SECONDS):
        started = time.perf_counter()
        outcome.lost_requests += bool(_try_request(service))
        outcome.requests += 1
        outcome.worst_wait_us = max(outcome.worst_wait_us, (time.perf_counter() - started) * 1e6)


def _keep_reading(reply: http.client.HTTPResponse, outcome: Outcome, done: threading.Event) -> None:
    """The origin sends a piece each second, and would go on for hours."""
    with suppress(OSError, http.client.HTTPException):
        while reply.status == 200 and reply.read1():
            if done.is_set():
                return
    outcome.lost_streams += 1
