"""Resuming TLS sessions with origins: when it happens, and what never shares one."""

import ssl

import pytest

from lab import HOST, ORIGIN_IPV4, OTHER_HOST, http1, tickets
from lab.certificates import Authority
from lab.reloading import reload

pytestmark = pytest.mark.leakcheck

UNTRUSTED = (502, "origin-untrusted")


@pytest.fixture(autouse=True)
def origin(origin):
    """Says whether the connection was resumed, and then drops it."""

    def answer(stream, request):
        kind = b"resumed" if stream.socket.session_reused else b"full"
        stream.send(http1.reply(kind, fields={"Connection": "close"}))
        stream.close()

    origin.routes["/"] = answer
    return origin


def handshakes(client, count=2):
    return [client.get().body.decode() for _ in range(count)]


def test_a_session_resumes_until_the_origin_no_longer_knows_it(proxy, origin, authority):
    client = proxy.connect()
    assert handshakes(client, 3) == ["full", "resumed", "resumed"]
    origin.context = authority.server_context()
    assert handshakes(client) == ["full", "resumed"]

    # An origin that declines the offer has to prove itself, and its failure ends the offers.
    known, origin.context = origin.context, Authority().server_context()
    assert [client.get().outcome for _ in range(2)] == [UNTRUSTED] * 2
    origin.context = known
    assert handshakes(client) == ["full", "resumed"]


def test_a_session_is_for_one_host_and_port(keyhole, policy, origin, authority):
    """The origin would take its ticket under any name."""
    origin.context = authority.server_context(names=[HOST])
    origin.listen(ORIGIN_IPV4, 8443)
    policy.allow(HOST, f"{HOST}:8443", OTHER_HOST)
    server = keyhole.serve()
    assert handshakes(server.connect()) == ["full", "resumed"]
    assert server.get(host=OTHER_HOST).outcome == UNTRUSTED
    assert handshakes(server.connect(port=8443)) == ["full", "resumed"]


def test_no_session_outlives_the_roots_that_verified_it(proxy, policy):
    assert handshakes(proxy.connect()) == ["full", "resumed"]
    (policy.folder / "origin-ca.pem").write_bytes(Authority().pem)
    reload(proxy)
    assert proxy.get().outcome == UNTRUSTED


def test_policies_share_no_session(keyhole, team):
    for name in ("red", "blue"):
        team.policy(name).allow(HOST)
    issued = [tickets.issue(keyhole, policy=name) for name in team.policies]
    server = team.serve("--tickets")
    for ticket in issued:
        assert handshakes(tickets.connect(server, ticket)) == ["full", "resumed"]


def test_tls_1_2_and_a_certificate_about_to_expire_get_no_session(
    keyhole, policy, origin, authority
):
    policy.allow(HOST)
    client = keyhole.serve().connect()
    origin.context = authority.server_context(days=(-1, 5 / 24 / 60))
    assert handshakes(client) == ["full", "full"]
    origin.context = authority.server_context()
    origin.context.maximum_version = ssl.TLSVersion.TLSv1_2
    assert handshakes(client) == ["full", "full"]
