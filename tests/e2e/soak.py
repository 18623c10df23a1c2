"""A million mixed requests leave memory and descriptors flat, and one audit record each.

It takes minutes, so the suite leaves it out. Run it as root, who alone may list a role's
descriptors. $SOAK_REQUESTS sets another count:

    KEYHOLE_RELEASE=build/release/cli/keyhole python3 -m pytest -s tests/e2e/soak.py
"""

import collections
import contextlib
import json
import os

import pytest

from lab import HOST, OTHER_HOST, processes, wait_for
from lab.client import Client

REQUESTS = int(os.environ.get("SOAK_REQUESTS", 1_000_000))
ROLES = ("supervisor", "proxy", "broker")
REPEATS = 25  # of the mixture, on one connection
GROWTH_LIMIT = 2048  # KiB


def mixture(secret):
    """Rows of (method, host, fields, body, outcome)."""
    key = {"X-Api-Key": secret.placeholder}
    return [
        ("GET", HOST, key, None, (200, None)),
        ("POST", OTHER_HOST, {}, b"x" * 2000, (200, None)),
        ("GET", OTHER_HOST, key, None, (403, "secret-not-bound")),
        ("GET", "unlisted.example.com", {}, None, (403, "not-allowed")),
    ]


def send_batch(server, rows):
    with contextlib.closing(Client(server.address)) as client:
        requests = []
        for method, host, fields, body, _ in rows:
            client.host = host
            requests.append(client.encode(method, f"https://{host}/", fields, body))
        client.send(b"".join(requests))
        assert [client.read_reply().outcome for _ in rows] == [row[-1] for row in rows]


def count_descriptors(pids):
    return [len(os.listdir(f"/proc/{pid}/fd")) for pid in pids]


@pytest.mark.release
def test_a_long_run_leaves_nothing_behind(keyhole, policy, origin):
    rows = mixture(policy.secret()) * REPEATS
    policy.allow(OTHER_HOST)
    server = keyhole.serve()
    pids = [server.pid(role) for role in ROLES]
    batches = REQUESTS // len(rows)
    for batch in range(batches):
        send_batch(server, rows)
        origin.requests.clear()
        origin.completed.clear()
        if batch == batches // 10:
            warm_memory = [processes.kibibytes(pid, "VmRSS") for pid in pids]
            warm_descriptors = count_descriptors(pids)

    memory = [processes.kibibytes(pid, "VmRSS") for pid in pids]
    print(f"\n{ROLES}: KiB {warm_memory} -> {memory}")
    print(f"descriptors {warm_descriptors} -> {count_descriptors(pids)}")
    assert all(now - warm < GROWTH_LIMIT for now, warm in zip(memory, warm_memory))
    wait_for(lambda: sum(count_descriptors(pids)) <= sum(warm_descriptors), "descriptors to close")

    server.stop()
    with keyhole.audit.open() as log:
        records = (line for line in map(json.loads, log) if "decision" in line)
        logged = collections.Counter((each["status"], each["reason"]) for each in records)
    assert logged == collections.Counter(row[-1] for row in rows * batches)
