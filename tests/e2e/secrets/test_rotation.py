"""A source changes or fails while keyhole serves."""

import concurrent.futures
import contextlib
import dataclasses
import threading

import pytest

from lab import OTHER_HOST, http1, wait_for
from lab.policy import random_value

pytestmark = pytest.mark.any_user

UNAVAILABLE = (503, "secret-unavailable")
REQUEST_LIMIT = 20000


def key_of(secret):
    return {"X-Api-Key": secret.placeholder}


@contextlib.contextmanager
def load(server, secret):
    """Keeps four connections busy, and fails if any request does."""
    done = threading.Event()

    def work(client):
        for _ in range(REQUEST_LIMIT):
            assert client.get("/", key_of(secret)).outcome == (200, None)
            if done.wait(0.002):
                break

    with concurrent.futures.ThreadPoolExecutor() as pool:
        workers = [pool.submit(work, server.connect()) for _ in range(4)]
        try:
            yield
        finally:
            done.set()
            for worker in workers:
                worker.result()


def wait_until_sent(server, origin, secret):
    client = server.connect()

    def is_sent():
        client.get("/probe", key_of(secret))
        probes = (each for each in reversed(origin.requests) if each.target == "/probe")
        return next((each["X-Api-Key"] for each in probes), None) == secret.value

    wait_for(is_sent, "the new value")


def rewrite_in_place(policy, secret):
    rotated = dataclasses.replace(secret, value=random_value())
    secret.file.write_text(rotated.value)
    return rotated


class GatedHelper:
    """A helper that counts its runs, and waits for as long as the gate is shut."""

    def __init__(self, policy, folder, **keys):
        self.gate, self.log = folder / "gate", folder / "runs"
        script = f'echo >> {self.log}; while [ -e {self.gate} ]; do sleep 0.01; done; cat "$0"'
        command = ["/bin/sh", "-c", script, str(policy.folder / "KEY.key")]
        self.secret = policy.secret(source="command", command=command, **keys)

    @property
    def runs(self):
        return len(self.log.read_text())


@pytest.mark.parametrize("way", ["file", "in-place", "store", "command"])
def test_rotation_under_load_fails_no_request(keyhole, policy, origin, way):
    keys = {"ttl": "100ms"} if way == "command" else {}
    secrets = [policy.secret(source="file" if way == "in-place" else way, **keys)]
    server = keyhole.serve("--workers", "2")
    with load(server, secrets[0]):
        for _ in range(2):
            last = secrets[-1]
            secrets.append(
                rewrite_in_place(policy, last) if way == "in-place" else policy.rotate(last)
            )
            wait_until_sent(server, origin, secrets[-1])
    assert {each["X-Api-Key"] for each in origin.requests} <= {each.value for each in secrets}


def test_a_kubernetes_mount_is_followed_through_its_swap(keyhole, policy, origin):
    secret = policy.secret(file="mount/key")
    mount = policy.folder / "mount"

    def publish(version, value):
        (mount / version).mkdir(parents=True)
        (mount / version / "key").write_text(value)
        (mount / "..data_tmp").symlink_to(version)
        (mount / "..data_tmp").rename(mount / "..data")

    publish("..1", secret.value)
    (mount / "key").symlink_to("..data/key")
    server = keyhole.serve()
    rotated = dataclasses.replace(secret, value=random_value())
    with load(server, secret):
        publish("..2", rotated.value)
        (mount / "..1" / "key").unlink()
        wait_until_sent(server, origin, rotated)


@pytest.mark.threads
def test_concurrent_requests_share_one_refresh(keyhole, policy, origin, folder):
    helper = GatedHelper(policy, folder, ttl="1h")
    server = keyhole.serve("--workers", "2")
    helper.gate.touch()
    server.kill_child("broker")  # The new one has no value, and the next lasts for the test.
    wait_for(lambda: helper.runs == 2, "the helper")
    clients = [server.connect() for _ in range(12)]
    for client in clients:
        client.begin(fields=key_of(helper.secret))
    assert server.get(host=OTHER_HOST).outcome == (403, "not-allowed")
    assert origin.requests == []
    helper.gate.unlink()
    assert [client.read_reply().status for client in clients] == [200] * 12
    assert {each["X-Api-Key"] for each in origin.requests} == {helper.secret.value}
    assert helper.runs == 2


def test_a_waiting_request_keeps_its_body_and_may_be_abandoned(keyhole, policy, origin, folder):
    helper = GatedHelper(policy, folder, ttl="1ms")
    server = keyhole.serve()
    helper.gate.touch()
    leaver = server.connect()
    leaver.begin("GET", "/abandoned", key_of(helper.secret))
    wait_for(lambda: helper.runs == 2, "the helper")
    leaver.reset()
    assert keyhole.records(1)[0]["secrets"] == []
    body = bytes(range(256)) * 8192
    with concurrent.futures.ThreadPoolExecutor() as pool:
        reply = pool.submit(server.connect().request, "POST", "/up", key_of(helper.secret), body)
        assert server.get("/keyless").status == 200  # It needs no helper, so it does not wait.
        assert "/up" not in origin.targets
        helper.gate.unlink()
        assert reply.result().status == 200
    upload = origin.completed[-1]
    assert (upload["X-Api-Key"], upload.body) == (helper.secret.value, body)
    assert "/abandoned" not in origin.targets


@pytest.mark.parametrize(
    "source, damage",
    [("file", None), ("command", None), ("file", "a\r\nX-Injected: 1"), ("command", "a\0b")],
)
def test_a_failing_source_refuses_until_it_recovers(keyhole, policy, origin, source, damage):
    secret = policy.secret(source=source, **({"ttl": "50ms"} if source == "command" else {}))
    server = keyhole.serve()
    client = server.connect()
    if damage:
        policy.save(dataclasses.replace(secret, value=damage))
    else:
        secret.file.unlink()
    wait_for(lambda: client.get("/", key_of(secret)).outcome == UNAVAILABLE, "a refusal")
    rotated = policy.rotate(secret)
    wait_until_sent(server, origin, rotated)
    assert {each["X-Api-Key"] for each in origin.requests} <= {secret.value, rotated.value}
    wait_for(lambda: "secret KEY is available again" in server.output, "the notice")
    assert server.output.count("secret KEY: ") == 1


@pytest.mark.parametrize("character", ["\r", "\n", "\0"])
def test_a_value_that_would_break_a_header_stops_the_start(keyhole, policy, character):
    policy.secret(value=f"first-half{character}second-half")
    result = keyhole.run("true")
    assert result.returncode == 125 and "must be one line" in result.stderr
    assert "-half" not in result.stderr


def test_the_values_before_a_rotation_are_still_scrubbed(keyhole, policy, origin):
    secrets = [policy.secret(source="command", ttl="1ms")]
    server = keyhole.serve()
    for _ in range(2):
        secrets.append(policy.rotate(secrets[-1]))
        wait_until_sent(server, origin, secrets[-1])
    origin.routes["/echo"] = http1.reply(" ".join(each.value for each in secrets).encode())
    assert server.get("/echo").body.decode() == " ".join("*" * len(each.value) for each in secrets)


def test_a_restarted_broker_loads_each_source_afresh(keyhole, policy, origin):
    secrets = [policy.secret(name.upper(), source=name) for name in ("file", "store", "command")]
    server = keyhole.serve("--workers", "2")
    client = server.connect()
    rotated = [policy.rotate(each) for each in secrets]
    server.kill_child("broker")
    for secret in rotated:
        wait_for(lambda: client.get("/", key_of(secret)).status == 200, "the broker")
        assert origin.requests[-1]["X-Api-Key"] == secret.value
