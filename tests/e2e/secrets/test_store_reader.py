"""A helper decrypts stored secrets, so that no lasting process has a key to the store."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from lab import DEADLINE, OTHER_HOST, processes, store, wait_for
from lab.policy import random_value
from lab.reloading import key

pytestmark = pytest.mark.any_user

OK, UNAVAILABLE = (200, None), (503, "secret-unavailable")


def wait_until_sent(server, origin, secret):
    def is_sent():
        outcome = server.get("/", key(secret)).outcome
        return outcome == OK and origin.requests[-1]["X-Api-Key"] == secret.value

    wait_for(is_sent, "the new value")


def store_bad_value(keyhole):
    assert keyhole.command("secret", "set", "--verbatim", "KEY", input="two\nlines").returncode == 0


def faults_of_ended_children(server):
    """It grows with each process that the supervisor reaps."""
    return Path(f"/proc/{server.pid('supervisor')}/stat").read_text().rsplit(")")[1].split()[8]


@pytest.mark.skipif(os.getuid() != 0, reason="only root can read the broker's memory")
def test_the_broker_has_its_values_and_no_key_to_the_store(keyhole, policy, origin):
    secret, unused = policy.secret(source="store"), random_value()
    store.put(keyhole, "UNUSED", unused)
    server = keyhole.serve()
    secret = policy.rotate(secret)
    wait_until_sent(server, origin, secret)
    store_key = store.key_of(keyhole)
    hidden = [store_key, store.blake2b(b"entry:KEY", store_key), unused.encode()]
    for name in ("broker", "supervisor"):
        memory = processes.read_memory(server.pid(name))
        assert not any(each in memory for each in hidden), name
        assert (secret.value.encode() in memory) == (name == "broker")


def test_no_process_is_started_while_the_store_is_unchanged(keyhole, policy, origin):
    stored, filed = policy.secret(source="store"), policy.secret("FILED")
    server = keyhole.serve()
    before = faults_of_ended_children(server)
    for _ in range(3):  # Both secrets age alike, so the store is looked at as often as the file.
        wait_until_sent(server, origin, filed := policy.rotate(filed))
        assert server.get("/", key(stored)).outcome == OK
    assert faults_of_ended_children(server) == before
    wait_until_sent(server, origin, policy.rotate(stored))
    assert faults_of_ended_children(server) != before


def test_the_old_value_never_comes_back_after_a_bad_one(keyhole, policy, origin):
    secret, filed = policy.secret(source="store"), policy.secret("FILED", [OTHER_HOST])
    server = keyhole.serve()
    store_bad_value(keyhole)
    wait_for(lambda: server.get("/", key(secret)).outcome == UNAVAILABLE, "a refusal")

    def is_sent():
        assert server.get("/", key(secret)).outcome == UNAVAILABLE
        server.get("/", key(filed), host=OTHER_HOST)
        return origin.requests[-1]["X-Api-Key"] == filed.value

    for _ in range(4):  # A failure stands for twice as long as a file's value.
        filed = policy.rotate(filed)
        wait_for(is_sent, "the new value")
    assert server.output.count("secret KEY: it must be one line") == 1
    wait_until_sent(server, origin, policy.rotate(secret))


def test_damage_in_place_is_noticed_and_so_is_its_repair(keyhole, policy, origin):
    secret, path = policy.secret(source="store"), keyhole.state / "store"
    server, whole = keyhole.serve(), path.read_bytes()
    with path.open("r+b") as file:
        file.write(b"X")
    wait_for(lambda: server.get("/", key(secret)).outcome == UNAVAILABLE, "a refusal")
    path.write_bytes(whole)
    wait_until_sent(server, origin, secret)


def test_the_helper_is_confined_before_it_reads(keyhole, policy, folder):
    policy.secret(source="store")
    store_bad_value(keyhole)  # So that keyhole ends by itself.
    command = ["strace", "-ff", "-o", folder / "trace", "-e", "prctl,close_range,seccomp,pread64"]
    command += [keyhole.binary, "serve", "-c", policy.write()]
    environment = {**keyhole.environment, "ASAN_OPTIONS": "detect_leaks=0"}  # It needs ptrace.
    subprocess.run(command, env=environment, capture_output=True, timeout=DEADLINE)
    traces = [each.read_text() for each in folder.glob("trace.*")]
    (trace,) = [each for each in traces if 'PR_SET_NAME, "keyhole-store"' in each]
    before, _ = trace.split("pread64", 1)
    assert re.search(r"close_range\(0,.*PR_SET_NO_NEW_PRIVS.*FILTER[^\n]* = 0\n$", before, re.S)
