"""Counts for `limits` outlast a process, and all instances of one policy share them."""

import fcntl
import hashlib
import os
import shutil
import signal
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import HOST, OTHER_HOST, processes, tickets, wait_for, wire
from lab.approvals import Operator

PASSED, LIMITED = (200, None), (429, "limit")
RECORD_SIZE = 2048


def limit(policy, requests):
    policy.document["limits"] = [{"rule": HOST, "requests": requests, "per": "1h"}]


def count_file(keyhole, process):
    name = hashlib.blake2b(bytes(keyhole.policy.write()), digest_size=16).hexdigest()
    return keyhole.state / "counts" / f"{name}.{process}"


def kill(server):
    """In this order, since a child that saw its peer end would give up its reservations."""
    children = [server.pid(each) for each in ("broker", "proxy")]
    server.process.send_signal(signal.SIGSTOP)
    for each in children:
        os.kill(each, signal.SIGKILL)
    server.expected_status = -9
    server.process.kill()
    wait_for(lambda: not any(map(processes.is_running, children)), "the children to end")


def test_runs_of_one_file_share_a_count_that_the_sandbox_cannot_reach(keyhole, policy, origin):
    def run(file, script=f"curl -so /dev/null -w '%{{http_code}}' https://{HOST}/", **options):
        return keyhole.command("run", "-c", file, "--", "sh", "-c", script, **options).stdout

    policy.secret()
    assert run(policy.write()) == "200" and not (keyhole.state / "counts").exists()

    limit(policy, 1)
    assert run(policy.write()) == "200"
    files = [count_file(keyhole, each) for each in ("proxy", "broker")]
    before = [each.read_bytes() for each in files]
    erase = f"rm -rf {files[0].parent}; ls -l /proc/*/fd | grep -c counts/"
    assert run(policy.write(), erase) == "0\n"
    assert [each.read_bytes() for each in files] == before

    policy.allow(OTHER_HOST)
    assert run(os.path.relpath(policy.write(), keyhole.work)) == "429"
    elsewhere = shutil.copytree(policy.folder, keyhole.folder / "elsewhere")
    assert run(elsewhere / "policy.yaml") == "200"
    policy.document["secrets"]["KEY"]["file"] = str(policy.secrets[0].file)
    policy.upstream["ca_file"] = str(policy.folder / "origin-ca.pem")
    text = policy.write().read_text()
    assert [run("/dev/fd/0", input=text) for _ in range(2)] == ["200", "429"]


@pytest.mark.any_user
def test_instances_that_race_get_exactly_the_amount(keyhole, policy, path, origin):
    limit(policy, 40)
    servers = [keyhole.serve("--workers", "2") for _ in range(3)]
    clients = [server.connect() for server in servers * 2]
    with ThreadPoolExecutor(len(clients)) as pool:
        outcomes = sum(pool.map(lambda each: [each.get().outcome for _ in range(10)], clients), [])
    assert sorted(outcomes) == [PASSED] * 40 + [LIMITED] * 20
    assert len(origin.requests) == 40


@pytest.mark.any_user
def test_each_tenants_count_outlasts_every_process(keyhole, policy, path, origin):
    limit(policy, 2)
    policy.document["ask"] = [f"POST {HOST}"]
    alice, bob = (tickets.issue(keyhole, name) for name in ("alice", "bob"))
    server = keyhole.serve("--tickets")
    assert tickets.connect(server, alice).get().outcome == PASSED
    # This one is only reserved, and nobody can tell afterwards whether it left.
    tickets.connect(server, alice).begin("POST", body=b"x")
    Operator(keyhole).waiting(1)
    kill(server)

    server = keyhole.serve("--tickets")
    assert [tickets.connect(server, each).get().outcome for each in (alice, bob)] == [
        LIMITED,
        PASSED,
    ]
    server.kill_child("proxy")
    assert [tickets.connect(server, bob).get().outcome for _ in range(2)] == [PASSED, LIMITED]


@pytest.mark.any_user
def test_the_file_is_as_documented_and_damage_stops_requests(keyhole, policy, origin):
    policy.allow(HOST, OTHER_HOST)
    limit(policy, 9)
    server = keyhole.serve()
    started = int(time.time() * 1000)
    assert [server.get().outcome for _ in range(2)] == [PASSED] * 2

    file = count_file(keyhole, "proxy")
    data = file.read_bytes()
    assert file.stat().st_mode & 0o777 == 0o600
    assert data[:RECORD_SIZE].rstrip(b"\0") == b"keyhole-counts 1\n"
    name = wire.string("policy") + wire.string("") + struct.pack("!IB", 3600_000, 0)
    key, period, updated, *rest = struct.unpack("!16s254Q", data[-RECORD_SIZE:])
    assert key == hashlib.blake2b(name + HOST.encode(), digest_size=16).digest()
    assert (period, sum(rest[1:122:2]), sum(rest[123:250:2])) == (3600_000, 2, 0)
    # By the calendar, since the clock that counts from the boot would start again.
    assert started <= updated <= time.time() * 1000

    file.write_bytes(data[:-99] + b"x" + data[-98:])
    assert server.get().outcome == (503, "counts-failed")
    assert server.get(host=OTHER_HOST).outcome == PASSED
    wait_for(lambda: f"{file} is damaged" in server.output, "the notice")
    server.stop()
    for contents in (file.read_bytes(), data.replace(b"counts 1", b"counts 2")):
        file.write_bytes(contents)
        result = keyhole.command("serve", "-c", policy.write(), "--listen", server.listen)
        assert result.returncode == 1 and file.read_bytes() == contents
        assert f"{file} is damaged" in result.stderr and "remove that file" in result.stderr
    file.unlink()
    assert keyhole.serve().get().outcome == PASSED


@pytest.mark.any_user
def test_an_instance_that_stops_with_the_lock_freezes_no_other(keyhole, policy, origin):
    policy.allow(HOST, OTHER_HOST)
    limit(policy, 2)
    first = keyhole.serve()
    assert first.get().outcome == PASSED
    first.stop()

    file = count_file(keyhole, "proxy")
    with file.open("r+b") as locked:
        fcntl.lockf(locked, fcntl.LOCK_EX, 1)
        server = keyhole.serve()
        # If each of these waited, the test would run out of time.
        clients = [server.connect() for _ in range(30)]
        for client in clients:
            client.begin("GET")
        assert {each.read_head().outcome for each in reversed(clients)} == {(503, "counts-failed")}
        assert server.get(host=OTHER_HOST).outcome == PASSED
        wait_for(lambda: f"keeps {file} locked" in server.output, "the notice")
    assert [server.get().outcome for _ in range(2)] == [PASSED, LIMITED]


@pytest.mark.any_user
def test_the_broker_counts_in_a_file_that_the_proxy_does_not_have(keyhole, policy, origin):
    policy.secret()
    limit(policy, 1)
    server = keyhole.serve()
    assert server.get().outcome == PASSED
    server.stop()

    # The most that a proxy could do to its own.
    count_file(keyhole, "proxy").unlink()
    server = keyhole.serve()
    assert server.get().outcome == LIMITED
    server.kill_child("broker")
    outcome = wait_for(lambda: (each := server.get().outcome)[0] != 503 and each, "the broker")
    assert outcome == LIMITED
