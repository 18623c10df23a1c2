"""`serve --tickets`: who gets in, under which policy, and until when."""

import contextlib
import os
import subprocess

import pytest

from lab import DEADLINE, HOST, OTHER_HOST, http1, http2, wait_for, wire
from lab.approvals import Operator
from lab.git import git_server
from lab.reloading import begin_reload, key, reload
from lab.tickets import (
    basic,
    bytes_of,
    connect,
    craft,
    id_of,
    issue,
    revoke,
    send_connect,
    socks_login,
    text_of,
    tunnel,
)
from lab.tunnels import BANNER, RawServer, client_hello, receive, socks_request

pytestmark = pytest.mark.leakcheck

OK = (200, None)
REFUSED = (407, "ticket-required")
PLAIN = f"http://{HOST}/"

# Made for version 1 of the format, and valid until the year 2200. Never make these anew.
STORED_KEY = "keyhole-ticket-key 1 B9BcpjuseknxxKjWluW+4pLzTQgoYe5mo+M8LbRJJ4E="
STORED_TICKET = (
    "kht1_ASNFZ4mrze8Bm3ypjy4GmemRqAAGcG9saWN5BnN0b3JlZFnfNXZTsJuC01PsTWHkO"
    "PE9_CbhSRhWaadfwAU_GvbJV1-OeBqWaT12ROtIqI8Lu59oY4Vwv8lHYIhyNtVsvAY"
)


def outcome(server, ticket):
    return server.dial().get(PLAIN, basic(ticket)).outcome


def assert_nowhere(ticket, server, origin):
    """Looks for its signature, and for the Basic form under each user name that tests use."""
    server.stop()
    seen = server.output + server.keyhole.audit.read_text() + repr(origin.requests)
    assert ticket[-40:] not in seen and basic(ticket)["Proxy-Authorization"][-40:] not in seen
    assert "proxy-authorization" not in repr(origin.requests).lower()


def test_a_bad_ticket_gets_407_and_a_record_on_a_connection_that_stays_usable(
    keyhole, policy, origin, dns
):
    policy.allow(HOST, f"http://{HOST}")
    good, revoked, lost = issue(keyhole), issue(keyhole, "bob"), issue(keyhole, "cy", "gone")
    revoke(keyhole, id_of(revoked))
    expired = craft(keyhole, -1, "dee")
    cases = [
        ({}, "no Proxy-Authorization", None),
        ([*basic(good).items()] * 2, "several", None),
        ({"Proxy-Authorization": f"Bearer {good}"}, "not Basic", None),
        ({"Proxy-Authorization": "Basic !!!"}, "not Basic", None),
        (basic("", user=good), "no password", None),
        (basic("x", user=good), "not a whole ticket", None),
        (basic(good[:-1]), "not a whole ticket", None),
        (basic(good + "="), "not a whole ticket", None),
        (basic(good[:-9] + "\xff" + good[-8:]), "not a whole ticket", None),
        (basic(good.replace("kht1", "kht2")), "not a whole ticket", None),
        (basic(text_of(bytes_of(good).replace(b"alice", b"admin"))), "not signed", None),
        (basic(craft()), "not signed", None),
        (basic(craft(keyhole, domain=b"")), "not signed", None),
        (basic(expired), "has expired", ("dee", id_of(expired))),
        (basic(revoked), "has been revoked", ("bob", id_of(revoked))),
        (basic(lost), "does not have", ("cy", id_of(lost))),
    ]
    server = keyhole.serve("--tickets")
    for fields, cause, _ in cases:
        client = server.dial()
        for reply in (client.request("POST", PLAIN, fields, b"body"), send_connect(client, fields)):
            assert reply.outcome == REFUSED and cause in reply.body.decode(), cause
            assert reply["Proxy-Authenticate"] == 'Basic realm="keyhole"'
        assert send_connect(client, basic(good)).outcome == OK
    assert origin.connections == [] and dns.queries == []

    records = keyhole.records(2 * len(cases))
    assert {(each["reason"], each["host"]) for each in records} == {("ticket-required", HOST)}
    expected = [who or ("serve", None) for _, _, who in cases for _ in range(2)]
    assert [(each["sandbox"], each.get("ticket")) for each in records] == expected
    assert_nowhere(good, server, origin)


def test_each_plain_request_needs_its_own_ticket(keyhole, policy, origin):
    policy.allow(f"http://{HOST}")
    alice, bob = issue(keyhole), issue(keyhole, "bob")
    client = keyhole.serve("--tickets").dial()
    replies = [client.get(PLAIN, fields) for fields in (basic(alice), {}, basic(bob, user=""))]
    assert [each.outcome for each in replies] == [OK, REFUSED, OK]
    assert [each["sandbox"] for each in keyhole.records(3)] == ["alice", "serve", "bob"]


def test_tls_and_socks_without_a_ticket_get_no_certificate_and_no_look_up(keyhole, policy, dns):
    policy.allow(HOST, f"tcp://{HOST}:7000")
    ticket = issue(keyhole)
    server = keyhole.serve("--tickets")
    for opening, answer in [
        (client_hello(HOST), b""),
        (b"\5\1\0" + socks_request(HOST, 7000), b"\5\xff"),
    ]:
        client = server.dial()
        client.send(opening)
        assert receive(client.socket) == answer
    for password, user in [(craft(), "anyone"), ("x", ticket)]:
        client, is_in = socks_login(server, password, user)
        assert not is_in and client.is_closed()
    assert [each["reason"] for each in keyhole.records(4)] == ["ticket-required"] * 4
    assert dns.queries == []


def test_a_ticket_reaches_no_origin_and_no_log(keyhole, path, origin):
    ticket = issue(keyhole)
    server = keyhole.serve("--tickets", "--workers", "2")
    client = connect(server, ticket)
    assert client.get("/", basic(ticket, user=ticket)).outcome == OK
    client.begin("POST", "/", {"Transfer-Encoding": "chunked"})
    client.send(http1.last_chunk(basic(ticket)))
    assert client.read_reply("POST").outcome == (400, "malformed")
    peer = http2.Peer(connect(server, ticket, protocol="h2"), is_client=True)
    lower = [(name.lower(), value) for name, value in basic(ticket).items()]
    assert peer.request(fields=lower).outcome == OK
    assert connect(server, ticket, OTHER_HOST).get(f"/{ticket}").status == 403
    records = keyhole.records(4)
    assert {(each["sandbox"], each["ticket"]) for each in records} == {("alice", id_of(ticket))}
    assert_nowhere(ticket, server, origin)


def test_one_tenants_placeholder_is_useless_to_another(team, keyhole, origin):
    red, blue = (team.policy(name).secret(placeholder=f"{name}-placeholder-000") for name in "rb")
    team.policy("open").allow(HOST)
    tickets = {name: issue(keyhole, "alice", name) for name in team.policies}
    server = team.serve("--tickets")
    assert connect(server, tickets["b"]).get("/", key(red)).outcome == (403, "foreign-credential")
    for name, secret in [("r", red), ("b", blue), ("open", red)]:
        assert connect(server, tickets[name]).get("/", key(secret)).outcome == OK
    assert [each["X-Api-Key"] for each in origin.requests] == [
        *(red.value, blue.value, red.placeholder)
    ]

    kept, dropped = connect(server, tickets["r"]), connect(server, tickets["b"])
    team.policies["r"].deny(f"{HOST}/new")
    team.write()
    (team.folder / "b.yaml").unlink()
    reload(server)
    assert [kept.get(target, key(red)).status for target in ("/", "/new")] == [200, 403]
    assert dropped.is_closed()


def test_limits_count_for_each_holder_across_its_tickets(keyhole, policy, path, origin):
    policy.document["limits"] = [{"rule": HOST, "requests": 1, "per": "1h"}]
    tickets = [issue(keyhole, name) for name in ("alice", "alice", "bob")]
    server = keyhole.serve("--tickets")
    assert [connect(server, each).get().status for each in tickets] == [200, 429, 200]


def stall(stream, request):
    stream.send(http1.encode("HTTP/1.1 200 OK", {"Content-Length": 9}))
    stream.is_closed()


def test_revoking_ends_all_that_a_ticket_has_open_and_nothing_else(keyhole, policy, origin):
    policy.secret()
    policy.allow(OTHER_HOST, f"http://{HOST}", f"tcp://{HOST}:7000")
    policy.document["ask"] = [f"https://{host}:443/ask" for host in (HOST, OTHER_HOST)]
    origin.routes["/slow"] = stall
    ticket, other = issue(keyhole), issue(keyhole)
    server = keyhole.serve("--tickets", "--workers", "2")
    with contextlib.closing(RawServer()) as raw:
        raw.listen(7000)
        socks, _ = socks_login(server, ticket)
        socks.send(socks_request(HOST, 7000))
        idle = [tunnel(server, ticket, f"{HOST}:7000"), socks]
        for client in idle:
            client.read_until(BANNER)
    idle += [connect(server, ticket), tunnel(server, ticket), socks_login(server, ticket)[0]]
    idle.append(server.dial())
    assert idle[-1].get(PLAIN, basic(ticket)).outcome == OK
    downloads = [connect(server, ticket, host) for host in (HOST, OTHER_HOST)]
    asking = [connect(server, ticket, host) for host in (HOST, OTHER_HOST)]
    for download, question in zip(downloads, asking):
        download.begin(target="/slow")
        download.read_head()
        question.begin(target="/ask")
    peer = http2.Peer(connect(server, ticket, protocol="h2"), is_client=True)
    peer.head(peer.open(http2.request_fields(target="/slow")))
    bystander = connect(server, other)
    assert {each["sandbox"] for each in Operator(keyhole).waiting(2)} == {"alice"}

    assert "in force" in revoke(keyhole, "-", input=ticket)
    assert [each.read_reply("GET").outcome for each in asking] == [REFUSED] * 2
    assert all(each.is_closed() for each in idle + downloads + asking)
    peer.read_to_end()
    Operator(keyhole).waiting(0)
    assert bystander.get().outcome == OK and "/ask" not in origin.targets


def test_expiry_ends_open_connections_in_proxy_and_broker(keyhole, policy, origin):
    policy.secret()
    policy.allow(OTHER_HOST)
    origin.routes["/slow"] = stall
    server = keyhole.serve("--tickets")

    def open_before_expiry(lifetime):
        ticket = craft(keyhole, lifetime)
        with contextlib.suppress(AssertionError, OSError, http1.Truncated):
            clients = [connect(server, ticket, host) for host in (HOST, HOST, OTHER_HOST)]
            for client in clients[1:]:
                client.begin(target="/slow")
                assert client.read_head().status == 200
            return ticket, clients

    ticket, clients = next(filter(None, map(open_before_expiry, (1, 3, 9))))
    assert all(each.is_closed() for each in clients)

    def cut():
        return {
            each["host"]
            for each in keyhole.records()
            if (each.get("ticket"), each["status"], each["reason"])
            == (id_of(ticket), 200, "ticket-required")
        }

    wait_for(lambda: cut() == {HOST, OTHER_HOST}, "both records")


def test_revoking_a_name_spares_later_tickets_and_outlasts_restarts(keyhole, policy, origin):
    policy.allow(f"http://{HOST}")
    tickets = [issue(keyhole, name) for name in ("alice", "alice", "alice2")]
    server = keyhole.serve("--tickets")
    assert outcome(server, tickets[0]) == OK
    revoke(keyhole, "--name", "alice")
    tickets.append(issue(keyhole))
    assert [outcome(server, each) for each in tickets] == [REFUSED, REFUSED, OK, OK]
    server.kill_child("proxy")
    assert [outcome(server, each) for each in tickets] == [REFUSED, REFUSED, OK, OK]


def test_a_damaged_or_vanished_list_changes_nothing_and_stops_start_up(keyhole, policy, origin):
    policy.allow(f"http://{HOST}")
    revoked, good = issue(keyhole), issue(keyhole)
    revoke(keyhole, id_of(revoked))
    server = keyhole.serve("--tickets")
    policy.deny(HOST)
    path = keyhole.state / "revocations"
    whole = path.read_text()
    for text in (
        "",
        whole.removesuffix("end\n"),
        whole.replace("revocations 1", "revocations 2"),
        whole.replace("id ", f"{good}\nid "),
        whole + f"id {id_of(good)}\n",
        None,
    ):
        path.unlink() if text is None else path.write_text(text)
        assert f"not reloaded: {path}" in begin_reload(server)()
        assert [outcome(server, each) for each in (revoked, good)] == [REFUSED, OK]
    for command in (("serve", "--tickets"), ("ticket", "revoke", id_of(good))):
        result = keyhole.command(*command)
        assert result.returncode == 1 and "revocations is missing" in result.stderr
    assert_nowhere(good, server, origin)


def test_public_keys_alone_accept_a_stored_ticket_and_can_be_rotated(keyhole, policy, origin):
    policy.allow(HOST, f"http://{HOST}")
    issuer = {"KEYHOLE_STATE_DIR": str(keyhole.folder / "issuer")}
    new = issue(keyhole, env=issuer)
    old_file, new_file, revocations = (keyhole.folder / name for name in ("old", "new", "list"))
    old_file.write_text(STORED_KEY)
    new_file.write_text(keyhole.command("ticket", "key", env=issuer).stdout)
    revoke(keyhole, "--create", "--revocations", revocations)
    flags = ("--ticket-key", old_file, "--ticket-key", new_file, "--revocations", revocations)
    server = keyhole.serve("--tickets", *flags)
    assert [outcome(server, each) for each in (STORED_TICKET, new)] == [OK, OK]
    assert not (keyhole.state / "ticket.key").exists()

    client = connect(server, STORED_TICKET)
    old_file.write_text(new_file.read_text())
    reload(server)
    assert client.is_closed()
    assert [outcome(server, each) for each in (STORED_TICKET, new)] == [REFUSED, OK]
    assert "in force" not in revoke(keyhole, id_of(new))  # That is another list.
    assert "in force" in revoke(keyhole, id_of(new), "--revocations", revocations)
    assert outcome(server, new) == REFUSED


def test_the_broker_believes_the_ticket_and_not_the_proxy(team, keyhole, origin):
    keyhole.use_puppet("proxy")
    own, vault = team.policy("policy").secret(), team.policy("vault").secret()
    origin.routes["/slow"] = stall
    ticket = issue(keyhole)
    server = team.serve("--tickets")
    link = wire.Wire(server.dial())
    link.stream.send(b"wire\n")

    def begin(shown, secret, target="/"):
        link.number += 1
        start = wire.opening(link.number, "admin", "vault", generation=3, ticket=shown)
        head = wire.head(link.number, key(secret).items(), target=target)
        link.stream.send(start + head + wire.finish(link.number))

    def reason():
        while link.read_frame()[0] != wire.CLOSE:
            pass
        return keyhole.records(link.number)[-1]["reason"]

    for shown, secret, expected in [
        (ticket, vault, "foreign-credential"),
        (text_of(bytes_of(ticket).replace(b"\6policy", b"\5vault")), vault, "ticket-required"),
        (craft(), own, "ticket-required"),
        (craft(keyhole, -1), own, "ticket-required"),
        (ticket, own, None),
    ]:
        begin(shown, secret)
        assert reason() == expected
    assert origin.only_request["X-Api-Key"] == own.value
    assert [keyhole.records()[-1][field] for field in ("sandbox", "policy")] == ["alice", "policy"]

    begin(ticket, own, "/slow")
    wait_for(lambda: "/slow" in origin.targets, "the download")
    revoke(keyhole, id_of(ticket))
    assert reason() == "ticket-required"

    server.expected_restarts = 1
    begin("", vault)
    wait_for(lambda: "restarting" in server.output, "the breach")
    assert origin.targets == ["/", "/slow"]


def test_curl_and_git_work_with_what_env_makes_of_a_ticket(team, keyhole, origin):
    secret = team.policy("ci").secret(placeholder=None, places=["header:Authorization"])
    subprocess.run(["git", "init", "-q", "--bare", keyhole.folder / "repo.git"], check=True)
    backend = git_server(keyhole.folder, f"Bearer {secret.value}")
    origin.routes.update(
        {f"/repo.git/{each}": backend for each in ("info/refs", "git-upload-pack")}
    )
    server = team.serve("--tickets")
    script = f"""
        ticket=$("$0" ticket issue --policy ci --name job-7 --ttl 2h)
        eval "$(echo "$ticket" | "$0" env --policies "$1" --listen "localhost:$2")"
        echo "$ticket"
        curl -qsSf -H "Authorization: Bearer $KEY" https://{HOST}/
        curl -qsSf --proxy-anyauth https://{HOST}/
        curl -qsSf --proxy "socks5h://${{https_proxy#*//}}" https://{HOST}/
        git -c http.extraHeader="Authorization: Bearer $KEY" clone -q https://{HOST}/repo.git
    """
    result = subprocess.run(
        ["sh", "-ec", script, keyhole.binary, team.folder, str(server.address[1])],
        env=keyhole.environment,
        cwd=keyhole.work,
        capture_output=True,
        text=True,
        timeout=3 * DEADLINE,
    )
    assert result.returncode == 0 and result.stdout.endswith("\nokokok"), result.stderr
    assert os.listdir(keyhole.work / "repo") == [".git"]
    assert origin.requests[0]["Authorization"] == f"Bearer {secret.value}"
    assert_nowhere(result.stdout.split()[0], server, origin)
    assert {each["sandbox"] for each in keyhole.records() if not each["reason"]} == {"job-7"}
