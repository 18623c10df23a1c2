"""The ways in which a client names its destination, which must all agree and be allowed."""

import pytest

from lab import HOST, ORIGIN_IPV4, OTHER_HOST, http1
from lab.client import trusting

pytestmark = pytest.mark.leakcheck

MISMATCH = (403, "host-mismatch")
NOT_ALLOWED = (403, "not-allowed")


def test_connect_reaches_the_origin_over_verified_tls(proxy, origin):
    reply = proxy.get("/x?y=z")
    assert (reply.outcome, reply.body) == ((200, None), b"ok")
    seen = origin.only_request
    assert (seen.start, seen["Host"], seen.server_name) == ("GET /x?y=z HTTP/1.1", HOST, HOST)


def test_connect_in_http_1_0_needs_no_host(proxy, origin):
    client = proxy.dial()
    client.send(http1.encode(f"CONNECT {HOST}:443 HTTP/1.0"))
    assert client.read_head().status == 200
    client.start_tls(trusting(proxy.ca), HOST)
    assert client.get().body == b"ok"


@pytest.mark.parametrize("scheme, port", [("https", 443), ("http", 80)])
def test_an_absolute_target_reaches_the_origin_in_origin_form(keyhole, path, origin, scheme, port):
    keyhole.policy.allow(f"http://{HOST}")
    client = keyhole.serve().dial()
    for rest in ("/x?y=z", "", "?y"):
        assert client.get(f"{scheme}://{HOST}{rest}").body == b"ok"
    assert origin.targets == ["/x?y=z", "/", "/?y"]
    assert {request.port for request in origin.requests} == {port}


def test_one_proxy_connection_serves_several_hosts(keyhole, path, origin):
    keyhole.policy.allow(OTHER_HOST)
    client = keyhole.serve().dial()
    for client.host in (HOST, OTHER_HOST, HOST):
        assert client.get(f"https://{client.host}/").status == 200
    assert [request.server_name for request in origin.requests] == [HOST, OTHER_HOST, HOST]


def test_cleartext_inside_connect_is_judged_as_http(keyhole, path, origin):
    keyhole.policy.allow(f"http://{HOST}")
    keyhole.policy.deny(f"{HOST}/private")
    client = keyhole.serve().dial()
    assert client.tunnel(f"{HOST}:80").status == 200
    assert client.get("/public").body == b"ok"
    assert client.get("/private").outcome == (403, "denied")
    assert (origin.only_request.target, origin.only_request.port) == ("/public", 80)


def test_cleartext_is_never_implied(proxy, origin):
    assert proxy.dial().get(f"http://{HOST}/").outcome == NOT_ALLOWED
    client = proxy.dial()
    assert client.tunnel(f"{HOST}:443").status == 200
    assert client.get().outcome == MISMATCH
    assert origin.connections == []


def test_a_port_needs_a_rule(keyhole, policy, origin):
    policy.allow(HOST, f"{HOST}:8443")
    origin.listen(ORIGIN_IPV4, 8443)
    origin.listen(ORIGIN_IPV4, 9443)
    server = keyhole.serve()
    assert server.dial().tunnel(f"{HOST}:9443").outcome == NOT_ALLOWED
    assert server.connect(HOST, 8443).get().status == 200
    assert (origin.only_request.port, origin.only_request["Host"]) == (8443, f"{HOST}:8443")


def test_an_empty_policy_refuses_inside_tls_and_says_why(keyhole, origin, dns):
    reply = keyhole.serve().get("/x")
    assert reply.outcome == NOT_ALLOWED
    assert "error=http_request_denied" in reply["Proxy-Status"]
    assert HOST.encode() in reply.body and b"not-allowed" in reply.body
    assert (origin.connections, dns.queries) == ([], [])


def test_spellings_of_one_host_agree(proxy, origin):
    for host in (HOST.upper(), f"{HOST}.", f"{HOST}:443"):
        client = proxy.connect()
        client.host = host
        assert client.get().outcome == (200, None), host
    assert {request.server_name for request in origin.requests} == {HOST}


@pytest.mark.parametrize(
    "server_name, host, target",
    [
        (HOST, OTHER_HOST, "/"),
        (HOST, f"{HOST}:8443", "/"),
        (HOST, HOST, f"https://{OTHER_HOST}/"),
        (HOST, HOST, f"http://{HOST}/"),
        (OTHER_HOST, HOST, "/"),
        (OTHER_HOST, OTHER_HOST, "/"),
    ],
)
def test_names_inside_a_tunnel_must_agree(keyhole, path, origin, server_name, host, target):
    keyhole.policy.allow(OTHER_HOST, f"{HOST}:8443", f"http://{HOST}")
    server = keyhole.serve()
    client, context = server.dial(host), trusting(server.ca)
    context.check_hostname = False
    assert client.tunnel(f"{HOST}:443").status == 200
    client.start_tls(context, server_name)
    assert client.get(target).outcome == MISMATCH
    assert origin.connections == []


def test_an_absolute_target_must_agree_with_host(keyhole, path, origin):
    keyhole.policy.allow(OTHER_HOST)
    assert keyhole.serve().dial(OTHER_HOST).get(f"https://{HOST}/").outcome == MISMATCH
    assert origin.connections == []


def test_userinfo_is_refused(proxy, origin):
    for authority in (f"user:password@{HOST}", f"{HOST}@{OTHER_HOST}", f"@{HOST}"):
        assert proxy.dial().get(f"https://{authority}/").outcome == (400, "userinfo")
        assert proxy.dial().tunnel(f"{authority}:443").outcome == (400, "userinfo")
    assert origin.connections == []


def test_connect_inside_a_tunnel_is_refused(proxy, origin):
    assert proxy.connect().tunnel(f"{HOST}:443").outcome == (400, "malformed")
    assert origin.connections == []
