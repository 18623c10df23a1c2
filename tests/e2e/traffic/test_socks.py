"""SOCKS5 on the port of `keyhole serve`."""

import contextlib
import socket
import subprocess

import pytest

from lab import DEADLINE, HOST, ORIGIN_IPV4, ORIGIN_IPV6, OTHER_HOST
from lab.client import trusting
from lab.tunnels import BANNER, FAREWELL, SOCKS_GREETING, RawServer, finish, receive, socks_request

pytestmark = pytest.mark.leakcheck


def ask(server, request, host=HOST):
    """Returns the client and the reply's code."""
    client = server.dial(host)
    client.send(SOCKS_GREETING + request)
    reply = receive(client.socket, 12)
    assert reply[:3] + reply[4:] == b"\5\0\5\0\1" + bytes(6)
    return client, reply[3]


def test_http_inside_is_intercepted_and_judged(keyhole, policy, origin):
    secret = policy.secret()
    policy.allow(f"http://{OTHER_HOST}")
    server = keyhole.serve()
    (ca := keyhole.folder / "ca.pem").write_text(server.ca)
    curl = ["curl", "-qsSf", "--socks5-hostname", server.listen, "--cacert", ca, "--noproxy", ""]
    for url, key in ((f"https://{HOST}/", secret.placeholder), (f"http://{OTHER_HOST}/", "none")):
        subprocess.run([*curl, "-H", f"X-Api-Key: {key}", url], check=True, timeout=DEADLINE)
    assert [each["X-Api-Key"] for each in origin.requests] == [secret.value, "none"]

    for asked, spoken, reason in (
        (OTHER_HOST, OTHER_HOST, "not-allowed"),
        (OTHER_HOST, HOST, "host-mismatch"),
    ):
        client, code = ask(server, socks_request(asked, 443), spoken)
        client.start_tls(trusting(server.ca), spoken)
        assert (code, client.get().outcome) == (0, (403, reason))


def test_names_and_literals_reach_tcp_rules(keyhole, policy):
    policy.allow(*(f"tcp://{each}:7000" for each in (HOST, ORIGIN_IPV4, f"[{ORIGIN_IPV6}]")))
    server = keyhole.serve()
    with contextlib.closing(RawServer()) as raw:
        raw.listen(7000)
        raw.listen(7000, ORIGIN_IPV6)
        for host in (HOST.upper() + ".", ORIGIN_IPV4, ORIGIN_IPV6, ORIGIN_IPV6.encode()):
            client, code = ask(server, socks_request(host, 7000) + b"early")
            assert (code, finish(client.socket)) == (0, BANNER + b"early" + FAREWELL)

        connection = server.dial().socket
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in SOCKS_GREETING + socks_request(HOST, 7000):
            connection.send(bytes([byte]))
        assert finish(connection)[12:] == BANNER + FAREWELL


def test_each_refusal_has_its_code_and_a_record(keyhole, policy, dns):
    dns.zone["inside.example.com"] = ["10.0.0.5"]
    names = ("inside.example.com", "absent.test", "denied.example.com", HOST)
    policy.allow(*(f"tcp://{name}:7000" for name in names))
    policy.deny("denied.example.com")
    server = keyhole.serve()
    cases = [
        (socks_request(OTHER_HOST, 7000), 2, "not-allowed"),
        (socks_request(HOST, 7001), 2, "not-allowed"),
        (socks_request("denied.example.com", 7000), 2, "denied"),
        (socks_request("inside.example.com", 7000), 2, "address-blocked"),
        (socks_request("absent.test", 7000), 4, "dns-failed"),
        (socks_request(HOST, 7000), 5, "connect-failed"),
        (socks_request(HOST, 7000, command=2), 7, "malformed"),
        (socks_request(HOST, 7000, command=3), 7, "malformed"),
        (b"\5\1\0\2", 8, "malformed"),
        (b"\4\1\0\1", 1, "malformed"),
        (socks_request(HOST, 0), 1, "malformed"),
        *(
            (socks_request(name, 7000), 1, "malformed")
            for name in (b"", b"api.example.com:1", b"a@api.example.com", b"a\0b", b"0x7f.1")
        ),
    ]
    for request, expected, _ in cases:
        client, code = ask(server, request)
        assert (code, receive(client.socket)) == (expected, b""), request
    assert finish(server.dial().socket, b"\5\1\2") == b"\5\xff"
    assert finish(server.dial().socket, SOCKS_GREETING + b"\5\1\0\3\11cut") == b"\5\0"
    reasons = [reason for _, _, reason in cases] + ["malformed"] * 2
    assert [each["reason"] for each in keyhole.records(len(reasons))] == reasons
    assert dns.names == {"inside.example.com", "absent.test", HOST}
