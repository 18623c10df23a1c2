"""`keyhole ticket list`, and the record behind it."""

import time

import pytest

from lab import tickets

pytestmark = pytest.mark.any_user


def rows(keyhole, *flags):
    result = keyhole.command("ticket", "list", *flags)
    assert result.returncode == 0, result.stderr
    head, *lines = (line.split() for line in result.stdout.splitlines())
    assert head == ["ID", "NAME", "POLICY", "EXPIRES", "STATE"]
    return [(id, name, policy, state) for id, name, policy, _, state in lines]


def test_it_lists_what_was_issued_and_keeps_nothing_that_can_be_used(keyhole, folder):
    assert rows(keyhole) == []
    ana, bo = tickets.issue(keyhole, "ana", "agents"), tickets.issue(keyhole, "bo", "ci")
    tickets.revoke(keyhole, "--name", "ana")
    record, now = keyhole.state / "tickets", int(time.time() * 1000)
    with record.open("a") as file:
        print("a" * 16, 1, now - 1000, "ci lately", file=file)
        print("b" * 16, 1, now - 8 * 86400_000, "ci long-ago", file=file)
    assert rows(keyhole) == [
        (tickets.id_of(ana), "ana", "agents", "revoked"),
        (tickets.id_of(bo), "bo", "ci", "valid"),
        ("a" * 16, "lately", "ci", "expired"),
    ]
    assert ana[-40:] not in record.read_text() and tickets.PREFIX not in record.read_text()
    (folder / "other").write_text(f"keyhole-revocations 1\nid {tickets.id_of(bo)}\nend\n")
    states = [row[3] for row in rows(keyhole, "--revocations", folder / "other")]
    assert states == ["valid", "revoked", "expired"]

    issue = ("issue", "--policy", "ci", "--name", "cy", "--ttl", "1h")
    for text in ("keyhole-tickets 2\n", f"keyhole-tickets 1\n{'a' * 16} 1 2 ci \x1b[2J\n"):
        record.write_text(text)
        for action in (("list",), issue):
            result = keyhole.command("ticket", *action)
            assert (result.returncode, result.stdout) == (1, "")
            assert f"{record} is damaged" in result.stderr
        assert record.read_text() == text
