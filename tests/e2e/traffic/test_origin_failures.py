"""Origins that cannot be found, reached, verified or waited for, and clients that dawdle."""

import ssl

import pytest

from lab import HOST, ORIGIN_IPV4, OTHER_HOST, http1, namespace, wait_for
from lab.certificates import Authority
from lab.dns import SILENT
from lab.origin import black_hole

pytestmark = pytest.mark.leakcheck

UNTRUSTED = (502, "origin-untrusted")
TIMEOUT = (504, "timeout")
ELSEWHERE = "11.0.0.99"


@pytest.mark.parametrize(
    "certificate",
    [{"self_signed": True}, {"names": [OTHER_HOST]}, {"days": (-3, -1)}, {"days": (1, 3)}],
    ids=["self-signed", "wrong name", "expired", "not yet valid"],
)
def test_an_origin_with_a_bad_certificate_gets_no_request(proxy, origin, authority, certificate):
    origin.context = authority.server_context(**certificate)
    assert proxy.get().outcome == UNTRUSTED
    assert origin.requests == []


def test_a_ca_that_only_shares_a_trusted_name_is_not_trusted(proxy, origin, authority):
    origin.context = Authority(authority.name).server_context()
    assert proxy.get().outcome == UNTRUSTED


def test_a_private_ca_is_trusted_only_if_the_policy_names_it(keyhole, path, origin):
    del keyhole.policy.upstream["ca_file"]
    assert keyhole.serve().get().outcome == UNTRUSTED


def test_a_literal_must_be_in_the_certificate(keyhole, policy, origin, authority):
    policy.allow(ORIGIN_IPV4)
    origin.context = authority.server_context(names=[HOST, ELSEWHERE])
    assert keyhole.serve().get(host=ORIGIN_IPV4).outcome == UNTRUSTED


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_origin_below_tls_1_2_gets_no_request(proxy, origin):
    origin.context.minimum_version = origin.context.maximum_version = ssl.TLSVersion.TLSv1_1
    origin.context.set_ciphers("ALL:@SECLEVEL=0")
    assert proxy.get().status == 502
    assert origin.requests == []


@pytest.mark.parametrize(
    "answer, reason", [(None, "dns-failed"), ([], "dns-failed"), ([ELSEWHERE], "connect-failed")]
)
def test_a_dead_origin_gets_its_reason(proxy, dns, answer, reason):
    dns.zone[HOST] = answer
    assert proxy.get().outcome == (502, reason)


def test_a_silent_resolver_is_given_up_on(keyhole, path, dns):
    keyhole.policy.timeouts(connect="300ms")
    dns.zone[HOST] = SILENT
    assert keyhole.serve().get().outcome in [TIMEOUT, (502, "dns-failed")]


def test_connecting_times_out(keyhole, path, dns):
    keyhole.policy.timeouts(connect="300ms")
    dns.zone[HOST] = [ELSEWHERE]
    with black_hole(ELSEWHERE, 443):
        assert keyhole.serve().get().outcome == TIMEOUT


def test_the_handshake_with_an_origin_times_out(keyhole, path, dns):
    keyhole.policy.timeouts(connect="300ms")
    dns.zone[HOST] = [ELSEWHERE]
    with namespace.bind(ELSEWHERE, 443) as listener:
        listener.listen()
        assert keyhole.serve().get().outcome == TIMEOUT


def test_waiting_for_a_reply_times_out(keyhole, path, origin):
    keyhole.policy.timeouts(reply="300ms")
    origin.routes["/"] = b""
    assert keyhole.serve().get().outcome == TIMEOUT


def test_a_reply_that_falls_silent_is_cut(keyhole, path, origin):
    keyhole.policy.timeouts(reply="300ms")
    origin.routes["/"] = http1.reply(b"whole")[:-1]
    with pytest.raises(http1.Truncated):
        keyhole.serve().get()
    assert keyhole.records(1)[0]["reason"] == "timeout"


def test_a_client_that_never_finishes_its_opening_is_dropped(keyhole, policy):
    policy.timeouts(head="300ms")
    policy.allow(HOST)
    server = keyhole.serve()
    in_head, in_handshake = server.dial(), server.dial()
    in_head.send(b"GET https://")
    in_handshake.send(http1.encode(f"CONNECT {HOST}:443 HTTP/1.0") + b"\x16\x03\x01")
    assert in_handshake.read_head().status == 200
    assert in_handshake.is_closed()
    assert in_head.is_closed() or in_head.read_reply().outcome == TIMEOUT


def test_idle_connections_are_closed_on_both_sides(keyhole, path, origin):
    keyhole.policy.timeouts(idle="300ms")
    client = keyhole.serve().dial()
    assert client.get(f"https://{HOST}/").status == 200
    assert client.is_closed()
    wait_for(lambda: origin.connections[0].socket.fileno() < 0, "the pooled connection to close")
