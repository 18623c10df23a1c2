"""A request after a pause, when a key from a file has to be looked at again."""

import http.client
import socket
import ssl
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from lab.command import Failure

from .checks import check_log
from .contestants import Contestant, labelled
from .report import Goal, Section, duration
from .server import TIMEOUT_SECONDS, serving
from .site import ADDRESS, PLAIN_HOST, PROXY_PORT, SECRET_HOST, Site
from .workloads import KIB

GOAL = 1.2
PAUSES_PER_ROUND = 4
RUN = 8  # requests after each pause, of which the first and the last are timed
FILE = "key from a file"
# The helper's key outlasts the run, so that row has the cost of the pause and no more.
KINDS = {
    "no key": (PLAIN_HOST, "file: key"),
    "key that stays fresh": (SECRET_HOST, "command: [/bin/cat, {folder}/key]\n    ttl: 1h"),
    FILE: (SECRET_HOST, "file: key"),
}


@dataclass
class Instance:
    contestant: Contestant
    log: Path
    connection: ssl.SSLSocket
    paused_us: list[float] = field(default_factory=list)
    busy_us: list[float] = field(default_factory=list)


def measure_pause(site: Site, builds: Mapping[str, Path], pause: float, rounds: int) -> Section:
    """The instances run together and take turns, so each is idle for the whole pause."""
    instances: list[Instance] = []
    with ExitStack() as stack:
        for kind, (host, source) in KINDS.items():
            for label, binary in builds.items():
                contestant = Contestant("keyhole", None, host == SECRET_HOST, host, label)
                port = PROXY_PORT + len(instances)
                instances.append(_start(stack, site, binary, contestant, source, port))
        for each in instances:
            _time_request(site, each)
        for _ in range(PAUSES_PER_ROUND * rounds):
            for each in instances:
                time.sleep(pause / len(instances))
                times = [_time_request(site, each) for _ in range(RUN)]
                each.paused_us.append(times[0])
                each.busy_us.append(times[-1])

    headings = ["Median time", "No pause", "After it", "Ratio"]
    section = Section("pause", f"A request after a pause of {pause:g} s", headings)
    kinds = (kind for kind in KINDS for _ in builds)
    for kind, each in zip(kinds, instances, strict=True):
        check_log(site, each.contestant, 1 + RUN * len(each.paused_us), 0, each.log)
        name = labelled(kind, each.contestant.build)
        busy, paused = median(each.busy_us), median(each.paused_us)
        section.samples[name] = {"busy_us": each.busy_us, "paused_us": each.paused_us}
        section.rows.append([name, duration(busy), duration(paused), f"{paused / busy:.2f}×"])
        if kind == FILE:
            section.goals.append(Goal(section.title, name, paused / busy, GOAL))
    return section


def _start(
    stack: ExitStack, site: Site, binary: Path, contestant: Contestant, source: str, port: int
) -> Instance:
    policy, log = site.folder / f"pause-{port}.yaml", site.folder / f"pause-{port}.log"
    text = site.configure("policy.yaml").read_text()
    policy.write_text(text.replace("file: key", source.format(folder=site.folder)))
    flags = ("-c", policy, "--audit", log, "--listen", f"{ADDRESS}:{port}", "--workers", "1")
    stack.enter_context(serving(site, [binary, "serve", *flags], port, log))

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # as wrk and h2load
    plain = socket.create_connection((ADDRESS, port), TIMEOUT_SECONDS)
    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection = stack.enter_context(context.wrap_socket(plain, server_hostname=contestant.host))
    return Instance(contestant, log, connection)


def _time_request(site: Site, instance: Instance) -> float:
    """Microseconds from the request until the whole reply."""
    host, credential = instance.contestant.host, instance.contestant.credential(site)
    head = f"GET /{KIB} HTTP/1.1\r\nHost: {host}\r\nAuthorization: Bearer {credential}\r\n\r\n"
    with http.client.HTTPResponse(instance.connection) as reply:
        started = time.perf_counter()
        instance.connection.sendall(head.encode())
        reply.begin()
        body = reply.read()
        elapsed = time.perf_counter() - started
    if (reply.status, len(body)) != (200, KIB):
        raise Failure(f"a request was answered with {reply.status} and {len(body)} bytes")
    return elapsed * 1e6
