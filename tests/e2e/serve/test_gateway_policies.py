"""`--gateway IFACE=POLICY`: two tenants, each behind an interface of its own."""

import json
import re
import signal
import socket
import struct

import pytest

from lab import DEADLINE, HOST, OTHER_HOST, aws, http1, namespace, wait_for, wire
from lab.minting import Amazon
from lab.reloading import begin_reload, key, reload
from lab.tunnels import BANNER, RawServer, receive

OK, REFUSED = (200, None), (403, "not-allowed")


def test_the_interface_picks_the_policy_and_names_the_sandbox(team, red, blue, keyhole, origin):
    red_key, blue_key = red.policy.secret(), blue.policy.secret()
    red.policy.allow(OTHER_HOST)
    server = team.serve("--workers", "2")
    for tenant, secret in ((red, red_key), (blue, blue_key), (blue, red_key)):
        tenant.connect().get("/", key(secret))
    sent = [request["X-Api-Key"] for request in origin.requests]
    assert sent[:2] == [red_key.value, blue_key.value] and red_key.value not in sent[2:]
    assert red.connect(OTHER_HOST).get().outcome == OK
    assert blue.connect(OTHER_HOST).get().outcome == REFUSED
    assert server.get(fields=key(red_key)).outcome == REFUSED
    assert {(each["sandbox"], each["policy"]) for each in keyhole.records(6)} == {
        (red.interface, "red"),
        (blue.interface, "blue"),
        ("serve", "(none)"),
    }


def test_a_roles_key_signs_only_for_the_tenant_that_got_it(team, red, blue, origin):
    own = aws.add_secret(red.policy)
    aws.add_secret(blue.policy)
    Amazon(origin, own)
    team.serve()

    def call(tenant, signer, action):
        target = f"/?Action={action}"
        return tenant.connect().get(target, aws.sign(signer, target=target, service="sts"))

    role = re.search(r"keyhole-capture-\w+", call(red, own.placeholder, "AssumeRole").body.decode())
    assert b"<Account>1<" in call(red, role[0], "GetCallerIdentity").body
    assert call(blue, role[0], "GetCallerIdentity").outcome == (401, "credential-expired")


def test_each_has_its_own_tcp_hosts_and_a_tunnel_counts_as_a_connection(team, red, blue, request):
    database = RawServer()
    request.addfinalizer(database.close)
    database.listen(5432)
    red.policy.allow(f"tcp://{HOST}:5432")
    team.serve("--tenant-connections", "1")
    address = red.look_up(HOST)
    assert address == "198.18.0.2" and blue.look_up(HOST).startswith("198.19.")

    def tunnel(tenant):
        try:
            client = tenant.dial(5432, address=address)
            return receive(client.socket, len(BANNER)) == BANNER and client
        except ConnectionResetError:
            return False

    assert not tunnel(blue)
    first = tunnel(red)
    assert first and not tunnel(red)
    first.close()
    wait_for(lambda: tunnel(red), "the tunnel's place")


def test_a_reload_takes_all_of_a_full_folder_or_nothing(team, red, blue, origin):
    secret = red.policy.secret()
    for number in range(254):
        team.policy(f"p{number}").secret()
    server = team.serve()
    client = red.connect()
    blue.policy.allow(HOST)
    team.policies["p9"].allow("not a rule")
    team.write()
    assert "not reloaded" in begin_reload(server)()
    assert (client.get().outcome, blue.connect().get().outcome) == (OK, REFUSED)

    (team.folder / "p9.yaml").write_text(
        json.dumps({"upstream": red.policy.upstream, "secrets": {"KEY": {"to": [HOST]}}})
    )
    assert "not reloaded: policy p9: the store has no secret KEY" in begin_reload(server)()

    (team.folder / "p9.yaml").unlink()
    (team.folder / "red.yaml").rename(team.folder / ".red.yaml")
    reload(server)
    assert (client.get().outcome, blue.connect().get().outcome) == (REFUSED, OK)
    wait_for(lambda: "red.yaml has gone" in server.output, "the caveat")

    (team.folder / ".red.yaml").rename(team.folder / "red.yaml")
    reload(server)
    assert client.get("/", key(secret)).outcome == OK
    assert origin.requests[-1]["X-Api-Key"] == secret.value


@pytest.mark.parametrize(
    "sandbox, policy, is_served",
    [("team0", "red", True), ("team0", "vault", False), ("serve", "vault", False)],
)
def test_the_broker_serves_no_ticketless_policy_but_a_gateways(
    team, red, keyhole, origin, sandbox, policy, is_served
):
    keyhole.use_puppet("proxy")
    secret = {"red": red.policy.secret(), "vault": team.policy("vault").secret()}[policy]
    server = team.serve()
    client = red.dial(53)  # The puppet listens on the last socket that it is given.
    client.send(b"wire\n")
    start = wire.opening(1, sandbox, policy, generation={"red": 2, "vault": 3}[policy])
    client.send(start + wire.head(1, key(secret).items()) + wire.finish(1))
    wait_for(lambda: origin.requests or "restarting" in server.output, "the broker's answer")
    server.expected_restarts = int(not is_served)
    assert bool(origin.requests) == is_served


def connect_from_one_port(tenant, address):
    with namespace.visiting(tenant.name):
        connection = tenant.clients.enter_context(socket.socket())
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.settimeout(DEADLINE)
    connection.bind(("", 40000))
    connection.connect((address, 80))
    return http1.Stream(connection)


def get_status(stream):
    stream.send(http1.encode("GET / HTTP/1.1", {"Host": HOST}))
    return stream.read_head().status


def test_a_guest_may_use_one_source_port_for_two_destinations(team, red, origin):
    """Its kernel does so by chance, and both connections are diverted to the same socket."""
    red.policy.allow(f"http://{HOST}")
    team.serve()
    streams = [connect_from_one_port(red, address) for address in ("198.18.1.1", "198.18.1.2")]
    assert [get_status(stream) for stream in streams] == [200, 200]


def test_a_connection_that_never_ended_does_not_mislead_one_after_a_restart(team, red, origin):
    red.policy.allow(f"http://{HOST}")
    server = team.serve()
    stream = connect_from_one_port(red, "198.18.1.1")
    assert get_status(stream) == 200
    with namespace.visiting(red.name):  # As if the guest had been switched off.
        namespace.configure_network("link set eth0 down")
        stream.socket.close()
        server.expected_status = -signal.SIGKILL
        server.process.kill()
        server.wait()
    team.serve()
    with namespace.visiting(red.name):
        namespace.configure_network(f"link set eth0 up\nroute add default via {red.router}")
    assert get_status(connect_from_one_port(red, "198.18.1.1")) == 200


def test_a_captured_token_serves_the_tenant_that_got_it(team, red, blue, origin):
    secret = red.policy.secret()
    blue.policy.secret()
    origin.routes["/token"] = http1.reply(b'{"access_token": "minted-for-red"}')
    team.serve()
    got = json.loads(red.connect().request("POST", "/token", key(secret), b"a=b").body)
    fields = {"Authorization": f"Bearer {got['access_token']}"}
    assert "minted" not in repr(got) and red.connect().get("/", fields).outcome == OK
    assert origin.requests[-1]["Authorization"] == "Bearer minted-for-red"
    assert blue.connect().get("/", fields).outcome == (401, "credential-expired")
