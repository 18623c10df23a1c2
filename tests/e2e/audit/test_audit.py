"""The audit log has one line of JSON for each exchange or refusal, and no private values."""

import datetime
import stat

import pytest

from lab import HOST, ORIGIN_IPV4, OTHER_HOST, http1

pytestmark = pytest.mark.leakcheck


def pick(record, *keys):
    return tuple(record[key] for key in keys)


def test_a_record_describes_its_exchange(keyhole, proxy, origin):
    origin.routes["/v1/x"] = http1.reply(bytes(200_000), status="201 Created")
    proxy.connect().request("POST", "/v1/x?y=z", body=bytes(100_000))
    [record] = keyhole.records(1)
    expected = {
        **{"decision": "allow", "reason": None, "rule": HOST, "method": "POST", "scheme": "https"},
        **{"host": HOST, "port": 443, "path": "/v1/x", "address": ORIGIN_IPV4, "status": 201},
        **{"secrets": [], "bytes_up": 100_000, "bytes_down": 200_000},
    }
    assert {key: record[key] for key in expected} == expected
    assert record["id"] and record["sandbox"] and record["duration_ms"] >= 0
    assert datetime.datetime.strptime(record["time"], "%Y-%m-%dT%H:%M:%S.%fZ").year >= 2024


def test_every_exchange_and_refusal_has_exactly_one_record(keyhole, path, origin):
    keyhole.policy.deny(f"{HOST}/denied")
    server = keyhole.serve()
    client = server.connect()
    for target in ("/1", "/2", "/denied"):
        client.get(target)
    server.get("/3", host=OTHER_HOST)
    server.dial().request("GET", "not a target")
    server.stop()
    keys = ("path", "decision", "reason", "status")
    assert sorted((pick(record, *keys) for record in keyhole.records()), key=str) == [
        ("/1", "allow", None, 200),
        ("/2", "allow", None, 200),
        ("/3", "deny", "not-allowed", 403),
        ("/denied", "deny", "denied", 403),
        (None, "deny", "malformed", 400),
    ]


def test_a_refusal_by_the_broker_has_exactly_one_record(keyhole, policy):
    policy.secret()
    server = keyhole.serve()
    server.get("/", {"X-Api-Key": "someone-elses"})
    server.stop()
    [record] = keyhole.records()
    assert pick(record, "decision", "reason", "secrets") == ("deny", "foreign-credential", [])


@pytest.mark.parametrize(
    "address, expected",
    [
        ("11.0.0.99", ("allow", "connect-failed", 502)),
        ("10.9.9.9", ("deny", "address-blocked", 403)),
    ],
)
def test_an_origins_failure_is_not_a_denial(keyhole, proxy, dns, address, expected):
    dns.zone[HOST] = [address]
    proxy.get()
    proxy.stop()
    [record] = keyhole.records()
    assert pick(record, "decision", "reason", "status", "address") == (*expected, address)


def test_no_query_field_body_or_password_is_logged(keyhole, proxy, origin):
    origin.routes["/"] = http1.reply(b"private", {"X-Note": "private"})
    for host in (HOST, OTHER_HOST):
        proxy.connect(host).request("POST", "/?q=private", {"X-Note": "private"}, b"private")
    proxy.dial().get(f"https://user:private@{HOST}/?q=private")
    proxy.dial().tunnel(f"user:private@{HOST}:443")
    proxy.stop()
    assert len(keyhole.records()) == 4
    assert "private" not in keyhole.audit.read_text() + proxy.output


def test_hostile_text_stays_text(keyhole, proxy, origin):
    forged = '/","decision":"forged"}\\'
    targets = [forged, "/\x1b[2J", "/\xff\xc0\x9b", "/\x7f", "/" + '"' * 5000]
    for target in targets:
        proxy.get(target)
    proxy.dial("a\x1b[2J\x9b").get("https://a\x1b[2J\x9b/")
    proxy.stop()
    records = keyhole.records()
    assert len(records) == len(targets) + 1
    assert {record["decision"] for record in records} <= {"allow", "deny"}
    assert forged in [record["path"] for record in records]
    assert (keyhole.audit.read_text() + proxy.output).replace("\n", "").isprintable()


def test_the_log_is_private_and_only_appended_to(keyhole):
    for target in ("/first", "/second"):
        server = keyhole.serve()
        server.get(target)
        server.stop()
    lines = [line.get("event") or line["path"] for line in keyhole.audit_lines()]
    assert [line for line in lines if line != "stop"] == ["start", "/first", "start", "/second"]
    assert stat.S_IMODE(keyhole.audit.stat().st_mode) == 0o600


def test_a_log_that_cannot_be_opened_stops_start_up(keyhole):
    result = keyhole.command("serve", "--audit", keyhole.work / "missing" / "audit.jsonl")
    assert result.returncode == 1
    assert "missing/audit.jsonl" in result.stderr
