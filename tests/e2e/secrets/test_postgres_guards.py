"""postgres:// secrets with no real server: impostors, a failing source, and too many clients."""

import base64
import os
import resource
import signal
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import DEADLINE, ORIGIN_IPV4, namespace, tickets
from lab import postgres_wire as wire
from lab.puppet import Puppet

SERVER = "db.example.com:6432"
SHOP = f"postgres://app@{SERVER}/shop"


def request(code, body=b""):
    return wire.message(b"R", code.to_bytes(4) + body)


@pytest.mark.any_user
def test_an_impostor_gets_no_password_and_no_client(keyhole, policy, authority):
    secret = policy.secret("DATABASE_URL", [SHOP])
    server = keyhole.serve()
    listener = namespace.bind(ORIGIN_IPV4, 6432)
    listener.listen()
    listener.settimeout(DEADLINE)

    def connect():
        client = server.dial(SERVER)
        assert tickets.send_connect(client, {}, SERVER).status == 200
        client.send(wire.startup("user", "app", "database", "shop"))
        client.send(wire.message(b"p", secret.placeholder.encode() + b"\0"))
        impostor, _ = listener.accept()
        impostor.settimeout(DEADLINE)
        assert wire.read_message(impostor, True)[1] == wire.TLS_REQUEST.to_bytes(4)
        return client.socket, impostor

    def secure(impostor, context):
        impostor.sendall(b"S")
        return context.wrap_socket(impostor, server_side=True)

    with listener:
        for answer in (b"N", b"S" + request(0), wire.message(b"E", b"Mplanted\0\0")):
            client, impostor = connect()
            with impostor:
                impostor.sendall(answer)
                assert b"does not offer TLS" in wire.read_until(client)[b"E"]
                assert impostor.recv(1) == b""

        for context in (
            authority.server_context(["other.example.com"]),
            authority.server_context(self_signed=True),
        ):
            client, impostor = connect()
            with pytest.raises((ssl.SSLError, ConnectionError)):
                secure(impostor, context)
            assert b"origin-untrusted" in wire.read_until(client)[b"E"]

        for ending in (request(0), request(3), request(12, b"v=" + base64.b64encode(bytes(32)))):
            client, impostor = connect()
            with secure(impostor, authority.server_context()) as impostor:
                wire.read_message(impostor, True)
                impostor.sendall(request(10, b"SCRAM-SHA-256\0SCRAM-SHA-256-PLUS\0\0"))
                first = wire.read_message(impostor)[1]
                assert first.startswith(b"SCRAM-SHA-256-PLUS\0")
                nonce = first.split(b",")[-1]
                impostor.sendall(request(11, nonce + b"more,s=c2FsdA==,i=4096"))
                binding = base64.b64decode(wire.read_message(impostor)[1].split(b",")[0][2:])
                header = b"p=tls-server-end-point,,"
                assert binding.startswith(header)
                assert len(binding) == len(header) + 32
                impostor.sendall(ending + request(0) + wire.message(b"Z", b"I"))
                assert b"did not prove" in wire.read_until(client)[b"E"]


@pytest.mark.any_user
def test_a_cancellation_goes_to_the_same_address_and_may_fail(keyhole, policy, authority, dns):
    dns.ttl = 0
    secret = policy.secret("DATABASE_URL", [SHOP])
    server = keyhole.serve()

    def accept():
        peer, _ = listener.accept()
        peer.settimeout(DEADLINE)
        wire.read_message(peer, True)
        peer.sendall(b"S")
        peer = authority.server_context().wrap_socket(peer, server_side=True)
        return peer, wire.read_message(peer, True)[1]

    with namespace.bind(ORIGIN_IPV4, 6432) as listener:
        listener.listen()
        listener.settimeout(DEADLINE)
        client = server.dial().socket
        client.sendall(wire.startup("user", "app", "database", "shop"))
        client.sendall(wire.message(b"p", secret.placeholder.encode() + b"\0"))
        database, _ = accept()
        database.sendall(request(0) + wire.message(b"K", b"real key") + wire.message(b"Z", b"I"))
        key = wire.read_until(client)[b"K"]
        questions = len(dns.queries)
        dns.zone["db.example.com"] = []
        wire.cancel(server.dial().socket, key)
        canceller, asked = accept()
        canceller.close()
        assert asked == wire.CANCEL_REQUEST.to_bytes(4) + b"real key"
        assert len(dns.queries) == questions

    with database:
        # Nothing listens now. A query waits for a cancellation that came before it.
        for _ in range(5):
            wire.send_query(client, "select 1")
            assert wire.read_message(database) == (b"Q", b"select 1\0")
            wire.cancel(server.dial().socket, key)


def test_a_host_port_cannot_quote_the_password(keyhole, policy):
    secret = policy.secret("DATABASE_URL", ["postgres://app@localhost:6432/shop"])

    def quote():
        with listener.accept()[0] as peer:
            wire.read_message(peer, True)
            peer.sendall(request(3))
            password = wire.read_message(peer)[1]
            peer.sendall(wire.message(b"E", b"SFATAL\0C28000\0Mnot " + password + b"\0"))

    with namespace.bind("127.0.0.1", 6432) as listener, ThreadPoolExecutor() as pool:
        listener.listen()
        listener.settimeout(DEADLINE)
        pool.submit(quote)
        result = keyhole.run("sh", "-c", 'psql "$DATABASE_URL"')
    assert "refused the password" in result.stderr and secret.value not in result.stderr


def test_a_proxy_that_is_taken_over_gets_no_connection(keyhole, policy, puppet_proxy, origin):
    policy.secret("DATABASE_URL", [SHOP])
    policy.allow(f"tcp://{SERVER}", f"tls://{SERVER}", "tcp://db.example.com:443")
    origin.listen(ORIGIN_IPV4, 6432)
    puppet = Puppet(keyhole.serve().dial)
    assert puppet.connect("tcp://db.example.com:443") == "connected"
    assert puppet.connect(f"tcp://{SERVER}") == puppet.connect(f"tls://{SERVER}") == "not-allowed"


@pytest.mark.any_user
def test_a_session_that_does_not_listen_still_loses_its_client(keyhole, policy):
    policy.secret("DATABASE_URL", [SHOP])
    ticket = tickets.issue(keyhole)
    server = keyhole.serve("--tickets")
    client = server.dial()
    assert tickets.send_connect(client, tickets.basic(ticket), SERVER).status == 200
    os.kill(session := server.pid("postgres"), signal.SIGSTOP)
    try:
        tickets.revoke(keyhole, tickets.id_of(ticket))
        assert client.socket.recv(1) == b""
    finally:
        os.kill(session, signal.SIGCONT)


@pytest.mark.any_user
def test_a_source_that_fails_stops_the_start(keyhole, policy):
    secret = policy.secret("DATABASE_URL", [SHOP], source="command")
    for spoil in (lambda: secret.file.write_text(""), secret.file.unlink):
        spoil()
        result = keyhole.command("serve", "-c", policy.write(), "--listen", "127.0.0.1:19999")
        assert result.returncode == 1 and "secret DATABASE_URL: " in result.stderr, result.stderr


@pytest.mark.any_user
def test_a_tenant_has_a_share_of_the_sessions(keyhole, policy):
    policy.secret("DATABASE_URL", [SHOP])
    alice, bob = tickets.issue(keyhole, "alice"), tickets.issue(keyhole, "bob")
    server = keyhole.serve("--tickets")
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (120, 120))
    outcomes = [
        tickets.send_connect(server.dial(), tickets.basic(ticket), SERVER).outcome
        for ticket in (alice, alice, alice, alice, bob)
    ]
    assert outcomes == [*[(200, None)] * 3, (503, "overloaded"), (200, None)]
