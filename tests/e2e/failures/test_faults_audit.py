"""While the log cannot be written nothing passes, and afterwards every request is accounted for."""

import errno
import fcntl
import json
import os
import resource
import signal

import pytest

from lab import HOST, wait_for
from lab.approvals import Operator
from lab.faults import OK, fetch, limit, small_disk

AUDIT_FAILED = (503, "audit-failed")
PAGE = 4096
FLOOD = 12_000  # records of 2 KiB, which is more than every queue holds
BURST = 50


class Visitor:
    """Sends requests with long paths, all different, and remembers how each ended."""

    def __init__(self, server):
        self.server = server
        self.history = {}

    def visit(self):
        target = f"/{len(self.history)}/".ljust(200, "x")
        self.history[target] = fetch(self.server, target)
        return self.history[target]

    def visit_until(self, outcome):
        wait_for(lambda: self.visit() == outcome, outcome)

    def check(self, records, origin):
        logged = [(each["path"], (each["status"], each["reason"])) for each in records]
        assert sorted(logged) == sorted(self.history.items())
        assert origin.targets == [path for path, outcome in self.history.items() if outcome == OK]


@pytest.fixture
def filler(keyhole):
    """Puts the log on a small disk, and gives the name for a file that fills it."""
    disk = keyhole.folder / "disk"
    with small_disk(disk):
        keyhole.audit = disk / "audit.jsonl"
        yield disk / "filler"


@pytest.fixture
def pipe(keyhole):
    """Makes the log a pipe that holds one page, and gives its reading end."""
    os.mkfifo(keyhole.audit)
    with open(os.open(keyhole.audit, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as reader:
        fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, PAGE)
        yield reader


def fill(filler):
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        filler.write_bytes(bytes(1 << 20))


def test_a_full_disk_stops_requests_until_there_is_space(keyhole, path, origin, filler):
    server = keyhole.serve()
    visitor = Visitor(server)
    fill(filler)
    visitor.visit_until(AUDIT_FAILED)
    assert [visitor.visit() for _ in range(5)] == [AUDIT_FAILED] * 5

    filler.unlink()
    visitor.visit_until(OK)
    server.stop()
    visitor.check(keyhole.records(), origin)
    assert "requests are refused: No space left on device" in server.output
    assert "can be written again" in server.output


def test_a_stuck_pipe_stops_requests_until_it_is_read(keyhole, policy, origin, pipe):
    policy.secret()
    server = keyhole.serve()
    visitor = Visitor(server)
    visitor.visit_until(AUDIT_FAILED)
    text = bytearray()

    def read_records():
        text.extend(b"".join(iter(lambda: pipe.read(PAGE) or b"", b"")))
        return [json.loads(line) for line in text.split(b"\n")[1:-1]]

    wait_for(lambda: read_records() and "written again" in server.output, "the log to recover")
    visitor.visit_until(OK)
    wait_for(lambda: len(read_records()) >= len(visitor.history), "every record")
    visitor.check(read_records(), origin)
    assert "requests are refused: its reader has stopped" in server.output


def test_a_restarted_proxy_knows_that_the_log_is_failing(keyhole, path, origin, filler):
    server = keyhole.serve()
    fill(filler)
    Visitor(server).visit_until(AUDIT_FAILED)
    server.kill_child("proxy")
    server.expected_status = 1
    assert fetch(server) == AUDIT_FAILED


def test_records_lost_at_exit_are_reported_and_spoil_no_later_one(keyhole, policy, origin, filler):
    policy.secret()
    server = keyhole.serve()
    fill(filler)
    Visitor(server).visit_until(AUDIT_FAILED)
    server.expected_status = 1
    server.stop()
    assert "some audit records could not be written" in server.output

    filler.unlink()
    before = keyhole.audit.read_bytes()
    keyhole.serve().stop()
    last_line = keyhole.audit.read_bytes().splitlines()[len(before.splitlines())]
    assert json.loads(last_line)["event"] == "start"


def test_an_approval_that_is_half_written_is_followed_by_its_refusal(keyhole, policy, origin):
    policy.document["ask"] = [HOST]
    policy.allow(HOST)
    server, operator = keyhole.serve(), Operator(keyhole)
    client = server.connect()
    client.begin("POST", "/", (), b"x")
    [approval] = operator.waiting(1)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    room = keyhole.audit.stat().st_size + 20
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (room, usual[1]))
    assert operator.answer(approval) == 1
    assert client.read_reply().outcome == AUDIT_FAILED
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, usual)
    server.stop()
    outcomes = [line["outcome"] for line in keyhole.audit_lines() if "outcome" in line]
    assert outcomes == ["once", "audit-failed"] and origin.connections == []


def test_no_command_runs_on_a_full_disk(keyhole, policy, filler):
    policy.secret()
    fill(filler)
    result = keyhole.run("echo", "ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert "cannot write the audit log: No space left on device" in result.stderr


def test_a_limit_on_file_size_is_treated_as_a_full_disk(keyhole, policy, origin):
    policy.secret()
    limit(keyhole, resource.RLIMIT_FSIZE, 6 * PAGE)  # The compiled policy must fit too.
    server = keyhole.serve()
    visitor = Visitor(server)
    visitor.visit_until(AUDIT_FAILED)

    def make_room_and_visit():
        os.truncate(keyhole.audit, 0)
        return visitor.visit()

    wait_for(lambda: make_room_and_visit() == OK, "service to return")
    assert "requests are refused: File too large" in server.output


@pytest.mark.release
def test_refusals_that_outgrow_the_backlog_are_counted(keyhole, policy):
    server = keyhole.serve()
    client = server.dial()
    request = client.encode(target=f"https://{HOST}/".ljust(2048, "x"))
    server.process.send_signal(signal.SIGSTOP)
    try:
        for _ in range(FLOOD // BURST):
            client.send(request * BURST)
            assert {client.read_reply().outcome for _ in range(BURST)} == {(403, "not-allowed")}
    finally:
        server.process.send_signal(signal.SIGCONT)
    wait_for(lambda: b"records-lost" in keyhole.audit.read_bytes(), "the count")
    server.stop()
    lines = keyhole.audit_lines()
    (loss,) = [line for line in lines if line.get("event") == "records-lost"]
    assert loss["sandbox"] == lines[0]["sandbox"]
    listed_or_counted = sum(line.get("count", "decision" in line) for line in lines)
    assert listed_or_counted + int(loss["detail"]) == FLOOD
