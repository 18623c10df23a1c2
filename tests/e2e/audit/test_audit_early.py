"""What stays open for five seconds gets an early record, so that a crash cannot hide it."""

import json

import pytest

from lab import HOST, OTHER_HOST, wait_for
from lab.tunnels import RawServer

pytestmark = pytest.mark.any_user

TUNNEL_HOST = "db.example.com"


def test_early_records_outlive_a_crash_and_count_once(keyhole, policy, origin, request):
    secret = policy.secret()
    policy.allow(OTHER_HOST, f"tcp://{TUNNEL_HOST}:5432")
    raw = RawServer()
    raw.listen(5432)
    request.addfinalizer(raw.close)
    server = keyhole.serve()
    key = {"Authorization": f"Bearer {secret.placeholder}"}

    def begin_upload(host, target, fields):
        client = server.connect(host)
        client.send(client.encode("POST", target, fields, body=b"ab")[:-1])
        return client

    def early():
        return {line["path"]: line for line in keyhole.audit_lines() if line.get("event") == "open"}

    server.get("/quick", key)
    ending = [begin_upload(HOST, "/brokered", key), begin_upload(OTHER_HOST, "/direct", {})]
    begin_upload(HOST, "/broker-dies", key)
    assert server.dial().tunnel(f"{TUNNEL_HOST}:5432").outcome == (200, None)
    wait_for(lambda: len(early()) == 4, "the early records")
    assert {path: (line["host"], line["secrets"]) for path, line in early().items()} == {
        "/brokered": (HOST, [secret.name]),
        "/broker-dies": (HOST, [secret.name]),
        "/direct": (OTHER_HOST, []),
        None: (TUNNEL_HOST, []),
    }
    assert all("decision" not in line and line["duration_ms"] >= 5000 for line in early().values())

    for client in ending:
        client.send(b"b")
        assert client.read_reply().outcome == (200, None)
    keyhole.records(3)
    server.kill_child("broker")
    keyhole.records(4)
    server.kill_child("proxy")
    server.stop()

    finals = {record["path"]: record["id"] for record in keyhole.records()}
    assert len(set(finals.values())) == len(keyhole.records()) == 4
    assert all(finals[path] == line["id"] for path, line in early().items() if path)
    assert sum(line.get("event") == "open" for line in keyhole.audit_lines()) == 4
    summary = keyhole.command("log", "--summary", "--json", keyhole.audit).stdout.splitlines()
    totals = {each["host"]: (each["requests"], each["open"]) for each in map(json.loads, summary)}
    assert totals == {HOST: (3, 0), OTHER_HOST: (1, 0), TUNNEL_HOST: (1, 1)}
    table = keyhole.command("log", keyhole.audit).stdout
    [row] = [row for row in table.splitlines() if "/broker-dies" in row]
    assert row.split()[-2:] == ["broker-down", secret.name]
