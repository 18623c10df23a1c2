"""Mixed requests leave memory and descriptors flat, and one audit record each.

A million take minutes, so the suite leaves this out. Run it as root, who alone may list a child's
descriptors:

    KEYHOLE_RELEASE=build/release/cli/keyhole python3 tests/e2e/soak.py [--count N]
"""

import argparse
import collections
import contextlib
import itertools
import json
import os
import sys

import h2.events
import pytest

from lab import CHILDREN, HOST, OTHER_HOST, http1, http2, processes, wait_for

REQUESTS = int(os.environ.get("SOAK_REQUESTS", 1_000_000))
PROCESSES = ("supervisor", *CHILDREN)
BATCH = 100  # requests on one connection
OPEN_STREAMS = 4  # each may cost the HTTP/1.1 origin a connection and a thread
FEWEST = 10_000  # with fewer, the caches and pools are not warm when they are first measured
GROWTH_LIMIT = 2048  # KiB

# These two are served in HTTP/2. As with HOST and OTHER_HOST, only the first has the secret.
HTTP2_HOST, OTHER_HTTP2_HOST = "two.example.com", "other-two.example.com"
HTTP2_ADDRESS = "11.0.0.99"
OK = (200, None)


def mixtures(secret):
    """For each host, rows of (method, fields, body, outcome)."""
    key = [("x-api-key", secret.placeholder)]
    upload = b"x" * 2000
    brokered = [("GET", key, None, OK), ("POST", key, upload, OK)]
    direct = [
        ("GET", [], None, OK),
        ("POST", [], upload, OK),
        ("GET", key, None, (403, "secret-not-bound")),
    ]
    return {
        HOST: brokered,
        OTHER_HOST: direct,
        HTTP2_HOST: brokered,
        OTHER_HTTP2_HOST: direct,
        "unlisted.example.com": [("GET", [], None, (403, "not-allowed"))],
    }


def pipeline(client, target, rows):
    with contextlib.closing(client):
        requests = (client.encode(method, target, fields, body) for method, fields, body, _ in rows)
        client.send(b"".join(requests))
        return [client.read_reply() for _ in rows]


def send_in_cleartext(server, host, rows):
    return pipeline(server.dial(host), f"https://{host}/", rows)


def send_in_tls(server, host, rows):
    return pipeline(server.connect(host), "/", rows)


def send_in_http2(server, host, rows):
    peer = http2.connect(server, host)
    with contextlib.closing(peer.stream):
        streams = []
        for method, fields, body, _ in rows:
            streams.append(peer.open(http2.request_fields(method, "/", fields, host), not body))
            if body:
                peer.send_data(streams[-1], body, end=True)
            if len(streams) >= OPEN_STREAMS:
                peer.whole(streams[-OPEN_STREAMS])
        return [peer.whole(number) for number in streams]


def answer_in_http2(peer):
    while True:
        for event in peer.receive():
            if isinstance(event, h2.events.StreamEnded):
                request = peer.messages.pop(event.stream_id)
                peer.reply(event.stream_id, (request["x-api-key"] or "ok").encode())


def echo_key(stream, request):
    stream.read_body(request)
    stream.send(http1.reply((request["X-Api-Key"] or "ok").encode()))


@pytest.fixture
def origins(origin, authority, dns):
    """Both send the key back, so that replies are scrubbed."""
    origin.routes["/"] = echo_key
    second = http2.Http2Origin(authority.server_context())
    second.handler = answer_in_http2
    second.listen(HTTP2_ADDRESS, 443)
    dns.zone[HTTP2_HOST] = dns.zone[OTHER_HTTP2_HOST] = [HTTP2_ADDRESS]
    yield
    second.stop()


def measure_memory(pids):
    return [processes.kibibytes(pid, "VmRSS") for pid in pids]


def count_descriptors(pids):
    return [len(os.listdir(f"/proc/{pid}/fd")) for pid in pids]


@pytest.mark.release
def test_a_long_run_leaves_nothing_behind(keyhole, policy, origin, origins):
    secret = policy.secret(to=[HOST, HTTP2_HOST])
    policy.allow(OTHER_HOST, OTHER_HTTP2_HOST)
    policy.timeouts(idle="3s")
    server = keyhole.serve("--workers", "2")
    pids = [server.pid(process) for process in PROCESSES]
    descriptors = count_descriptors(pids)

    senders = (send_in_cleartext, send_in_tls, send_in_http2)
    kinds = itertools.cycle(itertools.product(senders, mixtures(secret).items()))
    expected = collections.Counter()
    starts = range(0, REQUESTS, BATCH)
    warm_start = starts[max(len(starts) // 10, FEWEST // BATCH - 1)]
    for start, (send, (host, mixture)) in zip(starts, kinds):
        rows = list(itertools.islice(itertools.cycle(mixture), min(BATCH, REQUESTS - start)))
        outcomes = [row[-1] for row in rows]
        replies = send(server, host, rows)
        assert [reply.outcome for reply in replies] == outcomes, (send.__name__, host)
        assert not any(secret.value.encode() in reply.body for reply in replies)
        expected.update(outcomes)
        origin.requests.clear()
        server.clients.clear()
        if start == warm_start:
            warm_memory = measure_memory(pids)

    memory = measure_memory(pids)
    print(f"\n{REQUESTS:,} requests; {PROCESSES}: KiB {warm_memory} -> {memory}")
    assert all(now - warm < GROWTH_LIMIT for now, warm in zip(memory, warm_memory))
    wait_for(lambda: sum(count_descriptors(pids)) <= sum(descriptors), "the pools to empty")
    print(f"descriptors {descriptors} -> {count_descriptors(pids)}")

    server.stop()
    with keyhole.audit.open() as log:
        records = (line for line in map(json.loads, log) if "decision" in line)
        logged = collections.Counter((each["status"], each["reason"]) for each in records)
    assert logged == expected


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=REQUESTS, help="default: %(default)s")
    count = parser.parse_args().count
    if count < FEWEST:
        parser.error(f"--count must be at least {FEWEST}")
    os.environ["SOAK_REQUESTS"] = str(count)
    os.execv(sys.executable, [sys.executable, "-m", "pytest", "-q", "-s", __file__])
