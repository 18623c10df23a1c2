"""The default log is rotated, a named one is reopened, and no record is lost on the way."""

import concurrent.futures
import fcntl
import json
import os
import resource
import signal
import subprocess

import pytest

from lab import HOST, wait_for

FILE_SIZE = 64 << 20
OLD_FILES = 4


def inflate(log):
    """Makes the live file full, with a line that is a hole. The lock keeps writers out."""
    with log.open("ab", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.truncate(FILE_SIZE + log.stat().st_size)
        file.write(b"\n")


def paths_in(log):
    return [json.loads(line).get("path") for line in log.read_text().splitlines()]


def logged_paths(keyhole):
    shown = keyhole.command("log", "--json", "--host", HOST).stdout.splitlines()
    return [json.loads(line)["path"] for line in shown]


def reload(server):
    before = server.output.count("\n")
    server.process.send_signal(signal.SIGHUP)
    wait_for(lambda: server.output.count("\n") > before, "the reload")


@pytest.mark.release
def test_instances_that_share_the_default_log_rotate_it_once_and_lose_nothing(keyhole, origin):
    keyhole.policy.allow(f"http://{HOST}")
    servers = [keyhole.serve(default_log=True) for _ in range(3)]
    log = keyhole.state / "audit.jsonl"
    rotations = []

    def visit(index):
        client, sent = servers[index].dial(), []
        while len(rotations) < OLD_FILES and len(sent) < 20_000:
            sent.append(f"/{index}/{len(sent)}")
            client.get(f"http://{HOST}{sent[-1]}")
        return sent

    with concurrent.futures.ThreadPoolExecutor() as pool:
        visits = pool.map(visit, range(len(servers)))
        for age in range(1, OLD_FILES + 1):
            full = log.stat().st_ino
            inflate(log)
            wait_for(lambda: log.with_suffix(f".jsonl.{age}").exists(), "a rotation")
            wait_for(lambda: log.exists() and log.stat().st_ino != full, "a new file")
            rotations.append(age)
        visits = list(visits)
    for server in servers:
        server.stop()

    logged = logged_paths(keyhole)
    for index, sent in enumerate(visits):
        assert [path for path in logged if path.startswith(f"/{index}/")] == sent
    old = sorted(keyhole.state.glob("audit.jsonl.*"))
    assert [file.stat().st_size > FILE_SIZE for file in old] == [True] * OLD_FILES

    kept = [file.stat().st_ino for file in [log, *old[:-1]]]
    inflate(log)
    keyhole.serve(default_log=True)
    assert [file.stat().st_ino for file in sorted(keyhole.state.glob("audit.jsonl.*"))] == kept
    assert log.stat().st_mode & 0o777 == 0o600


def test_a_named_log_is_reopened_on_reload_or_else_kept(keyhole):
    server = keyhole.serve()
    first, second = keyhole.folder / "first", keyhole.folder / "second"
    keyhole.audit.rename(first)
    server.get("/before")
    wait_for(lambda: "/before" in paths_in(first), "the record")

    keyhole.policy.write().write_text("not a policy")
    reload(server)
    server.get("/after")
    assert [record["path"] for record in keyhole.records(1)] == ["/after"]

    keyhole.audit.rename(second)
    keyhole.audit.mkdir()
    reload(server)
    assert "the audit log stays in its old file: cannot open" in server.output
    server.get("/kept")
    server.stop()
    assert "/kept" in paths_in(second) and "reopen-failed" in second.read_text()


@pytest.mark.parametrize("within_reach", [True, False])
def test_run_reopens_its_log_only_where_the_agent_cannot_plant_a_link(keyhole, within_reach):
    keyhole.audit = (keyhole.work if within_reach else keyhole.folder) / "audit.jsonl"
    old, target = keyhole.folder / "old", keyhole.folder / "target"
    target.touch()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    child = keyhole.start(*keyhole.run_arguments("sh", "-c", "echo; read _"), **pipes)
    child.stdout.readline()
    keyhole.audit.rename(old)
    keyhole.audit.symlink_to(target)
    keyhole.command("reload")
    errors = child.communicate(b"\n")[1]
    assert (b"stays in its old file" in errors) == within_reach
    assert ('"reload"' in old.read_text()) == within_reach
    assert (target.read_text() == "") == within_reach


@pytest.mark.release
def test_serve_stops_by_itself_with_an_unwritable_log_and_a_full_backlog(keyhole):
    server = keyhole.serve()
    client = server.dial()
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (0, 0))
    for _ in range(80):
        client.send(client.encode(target=f"https://{HOST}/".ljust(2048, "x")) * 50)
        for _ in range(50):
            client.read_reply()
    server.expected_status = 1
    server.stop()
    assert os.path.getsize(keyhole.audit) < 4096
