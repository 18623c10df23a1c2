"""`keyhole ticket`, and tickets in `keyhole env`, with no server."""

import os
import subprocess

from lab import DEADLINE
from lab.tickets import craft, id_of, issue, revoke


def test_issue_and_revoke_are_logged_with_who_did_it(keyhole):
    ticket = issue(keyhole, "h" * 38, "p" * 63)
    assert len(ticket) == 255
    assert (keyhole.state / "ticket.key").stat().st_mode & 0o777 == 0o600
    shown = keyhole.command("ticket", "show", input=ticket + "\r\n").stdout
    assert shown.startswith(f"id       {id_of(ticket)}\npolicy   {'p' * 63}\nname     {'h' * 38}\n")
    revoke(keyhole, input=ticket)
    lines = keyhole.audit_lines()
    assert [each["outcome"] for each in lines] == ["issued", "revoked"]
    for line in lines:
        assert (line["event"], line["ticket"]) == ("ticket", id_of(ticket))
        assert (line["sandbox"], line["by"]["uid"]) == ("h" * 38, os.getuid())
    assert ticket[-40:] not in keyhole.audit.read_text() + shown


def test_bad_input_gets_an_error_that_quotes_no_ticket_and_no_key(keyhole):
    ticket = issue(keyhole)
    signing_key = keyhole.state / "ticket.key"
    issuing = "ticket issue --policy p --name n --ttl"
    for words, given, status, message in [
        ("ticket issue --policy p --name n", "", 2, "--ttl TIME"),
        (f"{issuing} 0s", "", 2, "from 1s to 366d"),
        (f"{issuing} 367d", "", 2, "from 1s to 366d"),
        (f"{issuing} 1h --name a\nb", "", 2, "cannot name a holder"),
        (f"{issuing} 1h --policy ../p", "", 2, "cannot name a policy"),
        (f"{issuing} 1h --policy {'p' * 63} --name {'n' * 39}", "", 2, "between them"),
        (f"{issuing} 1h --audit /dev/full", "", 1, "audit log"),
        (f"ticket revoke {ticket}", "", 2, "only on standard input"),
        ("ticket revoke alice", "", 2, "use --name"),
        (f"ticket revoke {id_of(ticket)} --name alice", "", 2, "one of"),
        ("ticket revoke -", ticket[:-3], 1, "damaged"),
        (f"env --ticket={ticket}", "", 2, "only on standard input"),
        ("env --ticket -", "", 1, "no ticket"),
        ("env", craft(keyhole, -1), 1, "has expired"),
        ("env -c /dev/null", ticket, 2, "the ticket is for the policy policy"),
        ("env --policies .", ticket, 2, "policy.yaml"),
        ("serve --revocations list", "", 2, "need --tickets"),
        (f"serve --tickets --ticket-key {signing_key}", "", 1, "this is the signing key"),
    ]:
        result = keyhole.command(*words.split(" "), input=given)
        assert (result.returncode, result.stdout) == (status, ""), words
        assert message in result.stderr and ticket[-40:-3] not in result.stderr
        assert signing_key.read_text().split()[-1] not in result.stderr


def test_commands_that_race_share_one_key_and_lose_no_revocation(keyhole):
    ids = [f"{number:016x}" for number in range(6)]
    commands = [("key",)] * 3 + [("revoke", each) for each in ids]
    children = [keyhole.start("ticket", *each, stdout=subprocess.PIPE) for each in commands]
    outputs = [child.communicate(timeout=DEADLINE)[0] for child in children]
    assert set(outputs[:3]) == {(keyhole.state / "ticket.pub").read_bytes()}
    lines = (keyhole.state / "revocations").read_text().splitlines()
    assert sorted(lines[1:-1]) == [f"id {each}" for each in ids]


def test_env_takes_a_ticket_from_its_input_and_leaves_all_else(keyhole, policy):
    ticket = issue(keyhole)
    arguments = ("env", "-c", policy.write(), "--folder", "out", "--listen", "proxy.example:80")
    file = keyhole.folder / "input"

    def run(descriptor):
        result = keyhole.command(*arguments, stdin=descriptor, input=None)
        assert result.returncode == 0, result.stderr
        return result.stdout

    for text in (f"{ticket}\nrest\n", "rest\n"):
        file.write_text(text)
        reading, writing = os.pipe()
        os.write(writing, text.encode())
        for descriptor in (reading, os.open(file, os.O_RDONLY)):
            output = run(descriptor)
            login = f"keyhole:{ticket}@" if ticket in text else ""
            assert f"https_proxy='http://{login}proxy.example:80'" in output
            holders = [
                line.partition("=")[0].lower() for line in output.splitlines() if ticket in line
            ]
            assert all(name.endswith(("_proxy", "_proxy_password")) for name in holders)
            assert os.read(descriptor, 999) == b"rest\n"
        if ticket not in text:
            assert "@" not in run(reading)  # It is silent now, and still open.
        for each in (reading, writing, descriptor):
            os.close(each)
    written = [each for each in (keyhole.work / "out").rglob("*") if each.is_file()]
    assert written and not any(ticket.encode() in each.read_bytes() for each in written)
    assert "issued elsewhere" in keyhole.command(*arguments, input=craft()).stderr


def test_a_replica_with_a_key_and_no_list_does_not_start(keyhole, policy):
    issuer = {"KEYHOLE_STATE_DIR": str(keyhole.folder / "issuer")}
    public = keyhole.folder / "public"
    public.write_text(keyhole.command("ticket", "key", env=issuer).stdout)
    result = keyhole.command("serve", "-c", policy.write(), "--tickets", "--ticket-key", public)
    assert result.returncode == 1 and "ticket revoke --create" in result.stderr


def test_env_in_a_loop_leaves_the_loop_its_lines(keyhole, policy):
    loop = 'while read -r line; do "$0" env -c "$1" --folder out >/dev/null; echo "$line"; done'
    script = f"printf 'a\\nb\\n' >list; {loop} <list; cat list | {loop}"
    result = subprocess.run(
        ["sh", "-ec", script, keyhole.binary, policy.write()],
        env=keyhole.environment,
        cwd=keyhole.work,
        capture_output=True,
        text=True,
        timeout=DEADLINE,
    )
    assert (result.returncode, result.stdout) == (0, "a\nb\n" * 2), result.stderr
