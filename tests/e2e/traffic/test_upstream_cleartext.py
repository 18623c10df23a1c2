"""`http://` through a company proxy that allows CONNECT only to port 443."""

import pytest

from lab import HOST, OTHER_HOST, http1, wait_for
from lab.corporate import CorporateProxy, basic

OK = (200, None)
FAILED = (502, "connect-failed")


@pytest.fixture
def corporate(policy, origin):
    server = CorporateProxy(policy)
    for host in (HOST, OTHER_HOST):
        server.routes[f"{host}:80"] = http1.reply(status="403 Only 443")
    policy.allow(f"http://{HOST}", "http://*.example.com")
    yield server
    server.stop()


def send(server, method="GET", host=HOST, path="/", **options):
    return server.dial(host).request(method, f"http://{host}{path}", **options)


@pytest.mark.leakcheck
@pytest.mark.parametrize("has_login", [False, True])
def test_the_request_is_forwarded(keyhole, corporate, origin, dns, has_login):
    if has_login:
        corporate.require_login()
    fields = {"Authorization": "Bearer its-own", "Proxy-Authorization": "Basic the-agents"}
    server = keyhole.serve()
    assert send(server, "POST", path="/a?b", fields=fields, body=b"data").outcome == OK
    assert send(server).outcome == OK
    assert corporate.targets == [f"http://{HOST}/a?b", f"http://{HOST}/"]
    logins = [basic(corporate.login)] if has_login else []
    assert corporate.requests[0].values("Proxy-Authorization") == logins
    assert (origin.completed[0].body, origin.requests[0]["Authorization"]) == (
        b"data",
        "Bearer its-own",
    )
    assert not dns.queries


def test_an_error_page_cannot_show_the_login(keyhole, corporate):
    corporate.require_login()
    page = f"{corporate.login} {basic(corporate.login)}".encode()
    corporate.routes[f"http://{HOST}/"] = http1.reply(page, status="503 Down")
    reply = send(keyhole.serve())
    assert reply.status == 503 and not any(word in reply.body for word in page.split()[::2])


def test_a_wrong_login_is_not_the_clients_to_answer(keyhole, policy, corporate):
    login = corporate.require_login()
    server = keyhole.serve()
    corporate.login = "operator:the-next-password"
    reply = send(server)
    assert reply.outcome == FAILED and b"check upstream.proxy_login" in reply.body
    policy.rotate(login, corporate.login)
    wait_for(lambda: send(server).outcome == OK, "the new login")


def test_the_login_goes_with_no_trace_and_to_no_host_under_a_wildcard(keyhole, corporate):
    corporate.require_login()
    server = keyhole.serve()
    assert send(server, "TRACE").outcome == FAILED
    reply = send(server, host=OTHER_HOST)
    assert reply.outcome == FAILED and b"without a wildcard" in reply.body
    assert corporate.targets == [f"{HOST}:80", f"{OTHER_HOST}:80"]
