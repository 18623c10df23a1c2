"""A large request to a model, inspected, and its streamed reply, metered.

This process is both the client and the origin. It writes an event only once it has read the last,
so a proxy that holds one back fails the run.
"""

import json
import math
import socket
import ssl
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPResponse, parse_headers
from statistics import median, quantiles

from lab import namespace
from lab.command import Failure

from .contestants import Contestant
from .conversation import USAGE, make_events, make_request
from .processes import cpu_microseconds, family
from .races import compare_builds, interleave
from .report import Goal, Section, duration, spread
from .server import TIMEOUT_SECONDS, serving
from .site import ADDRESS, ORIGIN_PORT, TLS_CIPHER, Site
from .workloads import MIB, Load

REQUEST_SIZE = 4 * MIB
EVENTS = 200
EVENT_GAP_SECONDS = 0.002
CALLS_PER_SECOND = 3
CPU_GOAL = 1.5
DELAY_GOAL_MS = 1

_LOAD = Load(REQUEST_SIZE, connections=1, reads_models=True)
_REPLY_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"


@dataclass(frozen=True)
class Call:
    request_cpu_us: float
    reply_cpu_us: float
    delays_us: list[float]


class _Origin:
    """Takes one connection."""

    def __init__(self, site: Site, closing: ExitStack) -> None:
        self._authorization = f"Bearer {site.key}"
        self._closing = closing
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.load_cert_chain(site.certificate)
        with namespace.administering():
            self._listener = closing.enter_context(socket.create_server((ADDRESS, ORIGIN_PORT)))
        self._listener.settimeout(TIMEOUT_SECONDS)
        self._connection: ssl.SSLSocket | None = None

    def receive(self, body: bytes) -> ssl.SSLSocket:
        if not self._connection:
            plain = _prepared(self._listener.accept()[0])
            secure = self._context.wrap_socket(plain, server_side=True)
            self._connection = self._closing.enter_context(secure)
        with self._connection.makefile("rb") as request:
            request.readline()
            if parse_headers(request)["Authorization"] != self._authorization:
                raise Failure("the origin did not get the key")
            if request.read(len(body)) != body:
                raise Failure("the origin did not get the body as it was sent")
        return self._connection


def _prepared(connection: socket.socket) -> socket.socket:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.settimeout(TIMEOUT_SECONDS)
    return connection


def _cipher(connection: object) -> str | None:
    cipher = connection.cipher() if isinstance(connection, ssl.SSLSocket) else None
    return cipher[0] if cipher else None


@contextmanager
def _connected(contestant: Contestant) -> Iterator[HTTPConnection]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # as wrk and h2load
    plain = _prepared(socket.create_connection((ADDRESS, contestant.port(_LOAD))))
    client = HTTPConnection(contestant.host)
    with context.wrap_socket(plain, server_hostname=contestant.host) as client.sock:
        yield client


def _stream(origin: ssl.SSLSocket, reply: HTTPResponse, events: list[bytes]) -> list[float]:
    delays = []
    for event in events:
        chunk = b"%x\r\n%s\r\n" % (len(event), event)
        time.sleep(EVENT_GAP_SECONDS)
        started = time.perf_counter()
        origin.sendall(chunk)
        if reply.read(len(event)) != event:
            raise Failure("an event was changed")
        delays.append((time.perf_counter() - started) * 1e6)
    origin.sendall(b"0\r\n\r\n")
    if reply.status != 200 or reply.read():
        raise Failure("the reply was changed")
    return delays


def _converse(
    site: Site, contestant: Contestant, root: int | None, body: bytes, count: int
) -> list[Call]:
    """The first call has the handshakes, and is left out."""
    credential = f"Bearer {contestant.credential(site)}"
    fields = {"Authorization": credential, "Content-Type": "application/json"}
    calls = []
    processes: list[int] = []
    with ExitStack() as closing:
        origin = _Origin(site, closing)
        threads = closing.enter_context(ThreadPoolExecutor(1))
        arrival = threads.submit(origin.receive, body)  # a direct client's handshake needs it
        client = closing.enter_context(_connected(contestant))
        for number in range(1 + count):
            arrival = threads.submit(origin.receive, body) if number else arrival
            start = cpu_microseconds(processes)
            client.request("POST", "/v1/messages", body, fields)
            connection = arrival.result()
            connection.sendall(_REPLY_HEAD + b"Transfer-Encoding: chunked\r\n\r\n")
            reply = client.getresponse()
            middle = cpu_microseconds(processes)
            delays = _stream(connection, reply, make_events(EVENTS if number else 4))
            calls.append(Call(middle - start, cpu_microseconds(processes) - middle, delays))
            # A server may listen before all of its processes have started.
            earlier, processes = processes, family(root) if root else []
            if number and processes != earlier:
                raise Failure(f"the processes of {contestant.name} changed during the run")
        ciphers = {_cipher(each) for each in (connection, client.sock)}
        if contestant.command and ciphers != {TLS_CIPHER}:
            raise Failure(f"{contestant.name} used {ciphers}")
        if contestant.is_keyhole:
            fetching = body.removesuffix(b"]}") + b',{"type":"web_fetch_20250910"}]}'
            client.request("POST", "/v1/messages", fetching, fields)
            if client.getresponse().status != 403:
                raise Failure(f"{contestant.name} passed a tool at the end of the body")
    return calls[1:]


def _check_log(site: Site, contestant: Contestant, count: int) -> None:
    lines = site.log.read_bytes().splitlines()
    logged = sum(b"POST " in line for line in lines)
    if contestant.is_keyhole:
        tokens = (each.get("tokens", {}) for each in map(json.loads, lines) if "event" not in each)
        usage = (USAGE["input_tokens"], USAGE["output_tokens"])
        logged = sum((each.get("input"), each.get("output")) == usage for each in tokens)
    if logged != count:
        raise Failure(f"{contestant.name} logged {logged} of {count} calls")


def _turn(site: Site, contestant: Contestant, body: bytes, count: int) -> list[Call]:
    with ExitStack() as running:
        root = None
        if contestant.command:
            command, port = contestant.command(site, _LOAD), contestant.port(_LOAD)
            root = running.enter_context(serving(site, command, port, site.log))
        try:
            calls = _converse(site, contestant, root, body, count)
        except (OSError, HTTPException) as error:
            raise Failure(f"a call through {contestant.name} failed: {error!r}") from None
    if contestant.command:
        _check_log(site, contestant, 1 + count)
    return calls


def measure_model(
    site: Site, contestants: Sequence[Contestant], seconds: float, rounds: int
) -> Section:
    body, count = make_request(REQUEST_SIZE), math.ceil(seconds * CALLS_PER_SECOND)
    chosen = [each for each in contestants if each.kind not in ("nginx", "mitmproxy")]
    samples = interleave({e.name: partial(_turn, site, e, body, count) for e in chosen}, rounds)
    costs = {
        name: [median(call.request_cpu_us + call.reply_cpu_us for call in turn) for turn in turns]
        for name, turns in samples.items()
    }

    headings = ["", "Delay p50", "p99", "CPU: request", "an event", "a call", "Spread", "Ratio"]
    section = Section("model", f"A 4 MiB model request, and a reply of {EVENTS} events", headings)
    section.samples.update(samples)
    for each in chosen:
        calls = [call for turn in samples[each.name] for call in turn]
        delays = quantiles((delay for call in calls for delay in call.delays_us), n=100)
        cells = [each.name, duration(delays[49]), duration(delays[98])]
        if each.command:
            cost = median(costs[each.name])
            request = median(call.request_cpu_us for call in calls)
            event = median(call.reply_cpu_us for call in calls) / EVENTS
            cells += [*map(duration, (request, event, cost)), spread(costs[each.name])]
        if each.command and "haproxy" in costs:
            ratio = cost / median(costs["haproxy"])
            cells.append(f"{ratio:.2f}×")
            if each.is_keyhole:
                section.goals.append(Goal("CPU for a model call", each.name, ratio, CPU_GOAL))
        if each.is_keyhole:
            p99 = delays[98] / 1000
            section.goals.append(
                Goal("An event's delay, p99", each.name, p99, DELAY_GOAL_MS, " ms")
            )
        section.rows.append(cells + ["-"] * (len(headings) - len(cells)))
    compare_builds(section, [each.build for each in chosen if each.is_keyhole], "CPU", costs)
    return section
