"""Refusals push no record out of the log, and the log says what it lacks."""

import json
import os
import resource
import signal
import subprocess

import pytest

from lab import DEADLINE, HOST, wait_for
from lab.listeners import dial_from
from lab.reloading import key
from lab.tickets import basic, issue

FILE_SIZE = 64 << 20
FLOOD, BURST = 2000, 50  # records of 2 KiB, which is twice the ration
REFUSED = (403, "not-allowed")


def flood(server, fields=(), outcome=REFUSED):
    client = server.dial("example.org")
    request = client.encode(target="http://example.org/".ljust(2048, "x"), fields=fields)
    for _ in range(FLOOD // BURST):
        client.send(request * BURST)
        assert {client.read_reply().outcome for _ in range(BURST)} == {outcome}


def counted(lines):
    return sum(line["count"] for line in lines if line.get("event") == "flood")


def nearly_fill(log, room):
    """With a line that is a hole."""
    with log.open("ab") as file:
        file.truncate(FILE_SIZE - room)
        file.write(b"\n")


@pytest.mark.slow
def test_a_flood_is_counted_and_pushes_no_record_out(keyhole, policy, origin):
    secret = policy.secret()
    server = keyhole.serve(default_log=True)
    log = keyhole.state / "audit.jsonl"
    nearly_fill(log, 3 << 20)
    flood(server)
    assert server.get("/used", key(secret)).status == 200
    server.stop()

    assert list(keyhole.state.glob("audit.jsonl.*")) == []
    log.write_bytes(log.read_bytes()[FILE_SIZE - (3 << 20) :])  # The hole is slow to read.
    lines = [json.loads(line) for line in keyhole.command("log", "--json").stdout.splitlines()]
    assert [line["path"] for line in lines if line.get("secrets")] == ["/used"]
    unlisted = counted(lines)
    assert (
        unlisted > 0 and unlisted + sum(line.get("decision") == "deny" for line in lines) == FLOOD
    )
    assert "refusals not listed:" in keyhole.command("log").stdout
    warning = f"the log has a gap: {unlisted} refusals were counted and not listed"
    for flags in (["--denied"], ["--summary"], ["--suggest"], ["--host", HOST, "--json"]):
        assert warning in keyhole.command("log", *flags).stderr
    assert "gap" not in keyhole.command("log", "--sandbox", "other").stderr


def test_allowed_requests_that_reach_nobody_are_counted_too(keyhole, policy, dns):
    policy.allow("http://example.org")
    dns.zone = {}
    server = keyhole.serve()
    flood(server, outcome=(502, "dns-failed"))
    server.stop()
    assert 0 < counted(keyhole.audit_lines()) == FLOOD - len(keyhole.records())


def test_one_tenants_flood_leaves_anothers_refusals_listed(keyhole):
    noisy, quiet = issue(keyhole, "noisy"), issue(keyhole, "quiet")
    server = keyhole.serve("--tickets", "--workers", "2")
    flood(server, basic(noisy))
    for _ in range(5):
        reply = server.dial("example.org").get("http://example.org/".ljust(2048, "x"), basic(quiet))
        assert reply.outcome == REFUSED
    wait_for(lambda: counted(keyhole.audit_lines()), "a count while it still runs")
    server.stop()
    assert sum(each["sandbox"] == "quiet" for each in keyhole.records()) == 5
    floods = [line for line in keyhole.audit_lines() if line.get("event") == "flood"]
    assert {(line["sandbox"], line["policy"]) for line in floods} == {("noisy", "policy")}
    assert floods[0]["detail"] == f"refusals not listed: {floods[0]['count']} not-allowed"


def test_connections_refused_past_their_budget_are_counted(keyhole):
    server = keyhole.serve("--clients", "127.0.0.1")
    for _ in range(200):
        assert dial_from(server, "127.0.0.2").is_shut_out()
    server.stop()
    unlisted = counted(keyhole.audit_lines())
    assert unlisted > 0 and unlisted + len(keyhole.records()) == 200


def test_the_log_says_what_rotation_has_discarded(keyhole):
    log = keyhole.state / "audit.jsonl"
    keyhole.serve(default_log=True).stop()
    for age in range(1, 4):
        log.with_suffix(f".jsonl.{age}").touch()
    nearly_fill(log, 0)
    keyhole.serve(default_log=True).stop()
    assert "discarded" not in log.read_text()

    os.truncate(log.with_suffix(".jsonl.1"), 0)
    os.utime(log.with_suffix(".jsonl.4"), (86400, 86400))
    nearly_fill(log, 0)
    keyhole.serve(default_log=True).stop()
    os.truncate(log.with_suffix(".jsonl.1"), 0)
    gap = "the records up to 1970-01-02T00:00:00.000Z"
    assert gap in keyhole.command("log").stdout
    assert gap in keyhole.command("log", "--summary").stderr
    assert gap not in keyhole.command("log", "--summary", "--since", "1h").stderr


def test_run_fails_if_it_ends_with_records_unwritten(keyhole):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    script = "echo; read _; curl -s http://example.org/; exit 0"
    child = keyhole.start(*keyhole.run_arguments("sh", "-c", script), **pipes)
    child.stdout.readline()
    resource.prlimit(child.pid, resource.RLIMIT_FSIZE, (keyhole.audit.stat().st_size,) * 2)
    errors = child.communicate(b"\n", timeout=DEADLINE)[1]
    assert child.returncode == 125 and b"the audit log is incomplete" in errors


def test_serve_fails_if_a_child_dies_with_its_records_during_the_stop(keyhole):
    server = keyhole.serve()
    broker, proxy = server.pid("broker"), server.pid("proxy")
    os.kill(broker, signal.SIGSTOP)
    server.process.terminate()
    wait_for(lambda: not os.path.exists(f"/proc/{proxy}"), "the proxy to go")
    os.kill(broker, signal.SIGKILL)
    server.expected_status = 1
    server.wait()
    assert "its last audit records may be missing" in server.output
