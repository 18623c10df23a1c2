"""Starting, stopping and restarting the children, and what each of them is left able to do."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from lab import CHILDREN, HOST, OTHER_HOST, http1, processes, wait_for


def get_when_back(server, fields):
    def attempt():
        try:
            return server.get("/", fields).status == 200
        except (OSError, http1.Truncated):
            return False

    wait_for(attempt, "service to resume")


@pytest.mark.leakcheck
def test_sigterm_lets_an_open_exchange_finish(keyhole, proxy, origin):
    idle, busy = proxy.connect(), proxy.connect()
    assert idle.get().status == 200
    busy.send(busy.encode("POST", "/slow", body=b"whole")[:-1])
    wait_for(lambda: "/slow" in origin.targets, "the request")
    proxy.process.terminate()
    assert idle.is_closed()
    idle.close()
    busy.send(b"e")
    assert busy.read_reply().body == b"ok"
    busy.close()
    proxy.wait()
    assert [record["status"] for record in keyhole.records()] == [200, 200]


@pytest.mark.parametrize("number, status", [(signal.SIGTERM, 0), (signal.SIGKILL, -signal.SIGKILL)])
def test_the_children_end_with_the_supervisor(keyhole, number, status):
    server = keyhole.serve()
    pids = [server.pid(child) for child in CHILDREN]
    server.expected_status = status
    server.process.send_signal(number)
    server.wait()
    wait_for(lambda: not any(map(processes.is_running, pids)), "the children to end")


@pytest.mark.parametrize("workers", ["1", "2"])
@pytest.mark.parametrize("child", CHILDREN)
@pytest.mark.threads
def test_a_killed_child_is_restarted(keyhole, policy, origin, child, workers):
    secret = policy.secret()
    server = keyhole.serve("--workers", workers)
    for _ in range(2):
        server.kill_child(child)
        get_when_back(server, {"X-Api-Key": secret.placeholder})
    assert {request["X-Api-Key"] for request in origin.requests} == {secret.value}


def test_a_dying_broker_fails_its_exchanges_and_no_others(keyhole, policy, origin):
    policy.secret()
    policy.allow(OTHER_HOST)
    origin.routes.update({"/silent": b"", "/half": http1.reply(b"whole")[:-1]})
    server = keyhole.serve()
    waiting, reading, direct = server.connect(), server.connect(), server.connect(OTHER_HOST)
    waiting.begin("POST", "/silent", body=b"x")
    reading.begin("GET", "/half")
    head = reading.read_head()
    wait_for(lambda: len(origin.requests) == 2, "both requests")
    server.kill_child("broker")
    assert waiting.read_reply().outcome == (503, "broker-down")
    with pytest.raises(http1.Truncated):
        reading.read_body(head)
    assert direct.get().body == b"ok"
    wait_for(lambda: "restarting" in server.output, "the notice")
    assert len(keyhole.records(3)) == 3


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("child", CHILDREN)
def test_every_thread_of_a_child_is_confined(keyhole, child, workers):
    pid = keyhole.serve("--workers", str(workers)).pid(child)
    threads = [processes.status(f"{pid}/task/{each}") for each in os.listdir(f"/proc/{pid}/task")]
    assert len(threads) >= (workers if child in ("broker", "proxy") else 1)
    inherited_filters = int(processes.status("self")["Seccomp_filters"])
    only_root_is_mapped = Path("/proc/self/uid_map").read_text().split()[::2] == ["0", "1"]
    for thread in threads:
        assert (thread["Seccomp"], thread["NoNewPrivs"]) == ("2", "1")
        assert int(thread["Seccomp_filters"]) > inherited_filters
        assert [int(thread[name], 16) for name in ("CapEff", "CapPrm", "CapAmb")] == [0, 0, 0]
        assert "0" not in thread["Uid"].split() or only_root_is_mapped


def test_only_the_broker_holds_a_key(keyhole, policy, origin):
    secret = policy.secret()
    keyhole.environment["UNRELATED"] = "inherited-from-the-operator"
    # A preset reads this file, where a login has the same value as the key.
    settings = keyhole.home / ".config/docker/daemon.json"
    settings.parent.mkdir(parents=True)
    mirror = f"https://{'me' * 20}:{secret.value}@hub.example.com"
    settings.write_text(f'{{"registry-mirrors": ["{mirror}"]}}')
    server = keyhole.serve("--preset", "images")
    assert server.get("/", {"X-Api-Key": secret.placeholder}).status == 200
    assert origin.only_request["X-Api-Key"] == secret.value
    if os.getuid() != 0:
        for child in CHILDREN:
            files = [f"/proc/{server.pid(child)}/{name}" for name in ("mem", "environ")]
            errors = subprocess.run(["cat", *files], env={}, capture_output=True).stderr
            assert errors.count(b"Permission denied") == 2
        return
    for child in ("supervisor", "proxy"):
        # Finding the placeholder shows that the search reaches the heap.
        assert processes.memory_holds(server.pid(child), secret.placeholder), child
        assert not processes.memory_holds(server.pid(child), secret.value), child
    for child in CHILDREN:
        assert b"UNRELATED" not in Path(f"/proc/{server.pid(child)}/environ").read_bytes()


@pytest.mark.parametrize(
    "flags",
    [
        ["--listen", "0.0.0.0:3128"],
        ["--listen", "127.0.0.1"],
        ["--workers", "0"],
        ["--workers", "many"],
        ["--allow", "https://"],
        ["--unknown"],
    ],
    ids=" ".join,
)
def test_bad_usage_starts_nothing(keyhole, flags):
    result = keyhole.command("serve", *flags)
    assert result.returncode == 2
    assert result.stderr and "listening on" not in result.stderr


def test_a_port_that_is_taken_is_an_error(keyhole, policy, origin):
    policy.allow(HOST)
    server = keyhole.serve()
    result = keyhole.command("serve", "--listen", server.listen)
    assert result.returncode == 1
    assert "in use" in result.stderr
    assert server.get().status == 200
