"""With upstream.proxy, connections go through a company's proxy, and only the broker logs in."""

import functools
import os
import threading

import pytest

from lab import DEADLINE, HOST, ORIGIN_IPV4, OTHER_HOST, OWN_ADDRESS, http1, processes, wait_for
from lab.corporate import ADDRESS, ESTABLISHED, PORT, CorporateProxy, basic
from lab.tokens import TokenServer

pytestmark = pytest.mark.any_user

OK = (200, None)
FAILED = (502, "connect-failed")


@pytest.fixture
def corporate(policy, origin):
    server = CorporateProxy(policy)
    yield server
    server.stop()


def begin_cleartext(server, host):
    client = server.dial(host)
    client.begin("GET", f"http://{host}/")
    return client


def get_cleartext(server, host):
    return begin_cleartext(server, host).read_reply()


@pytest.mark.leakcheck
@pytest.mark.parametrize("source", [None, "store", "command"])
@pytest.mark.threads
def test_proxy_and_broker_go_through_it_but_for_direct_hosts(
    keyhole, policy, corporate, origin, dns, source
):
    if source:
        corporate.require_login(source)
    secret = policy.secret()
    policy.allow(OTHER_HOST, "http://*.example.com")
    policy.upstream["direct"] = ["near.example.com", "*.in.example.com"]
    server = keyhole.serve("--workers", "2")
    chained = ["in.example.com", "within.example.com", "a.near.example.com"]
    direct = ["near.example.com", "a.b.in.example.com"]

    assert server.get("/", {"Authorization": secret.placeholder}).outcome == OK
    assert server.get(host=OTHER_HOST).outcome == OK
    assert {get_cleartext(server, host).outcome for host in chained + direct} == {OK}
    cleartext = [f"{host}:80" if source else f"http://{host}/" for host in chained]
    assert corporate.targets == [f"{HOST}:443", f"{OTHER_HOST}:443", *cleartext]
    assert set(dns.names) == set(direct)
    assert origin.requests[0]["Authorization"] == secret.value
    assert not any(request.values("Proxy-Authorization") for request in origin.requests)


FAULTS = {
    "asks": (http1.reply(b"private words", status="407 private words"), "answered 407"),
    "refuses": (http1.reply(b"private words", status="403 private words"), "with 403"),
    "redirects": (http1.reply(status="302 private words"), "with 302"),
    "switches": (b"HTTP/1.1 101 private words\r\n\r\n", "with 101"),
    "babbles": (b"private words\r\n\r\n", "not answer in HTTP"),
    "miscounts": (b"HTTP/1.1 2000 private words\r\n\r\n", "not answer in HTTP"),
    "hangs-up": (b"HTTP/1.1 200 private words\r\n", "hung up"),
    "rambles": (b"HTTP/1.1 200 OK\r\n" + b"X: private words\r\n" * 2000, "too long"),
    "stalls": (b"HTTP/1.1 100 private words\r\n\r\n" * 2000, "too long"),
}


@pytest.mark.leakcheck
@pytest.mark.parametrize("has_login", [False, True])
def test_its_failure_is_told_in_our_words_and_nothing_goes_direct(
    keyhole, policy, corporate, origin, has_login
):
    if has_login:
        corporate.require_login()
    policy.allow("*.example.com")
    server = keyhole.serve()
    for name, (answer, clause) in FAULTS.items():
        corporate.routes[f"{name}.example.com:443"] = answer
        reply = server.get(host=f"{name}.example.com")
        assert reply.outcome == FAILED and clause.encode() in reply.body, name
        assert "private words" not in repr(reply)

    corporate.stop()
    reply = server.get()
    assert reply.outcome == FAILED and b"upstream.proxy cannot be reached" in reply.body
    assert origin.connections == []


def test_a_silent_one_times_out(keyhole, policy, corporate):
    corporate.require_login()
    corporate.routes[f"{HOST}:80"] = lambda stream, request: stream.read_to_end()
    policy.allow("http://*.example.com")
    policy.timeouts(connect="200ms")
    reply = get_cleartext(keyhole.serve(), HOST)
    assert reply.outcome == (504, "timeout") and b"upstream.proxy" in reply.body


def test_its_answer_is_read_to_the_end_and_no_further(keyhole, policy, corporate):
    corporate.require_login()
    pieces = b"HTTP/1.1 100 Go on\r\n\r\nHTTP/1.0 200\nContent-Length: 9\nX: " + b"x" * 3000
    corporate.routes[f"{HOST}:443"] = functools.partial(
        corporate.relay, answer=[pieces + b"\r", b"\n", b"\r", b"\n"]
    )
    corporate.routes[f"{OTHER_HOST}:22"] = ESTABLISHED + b"SSH-2.0-first\r\n\r\n"
    policy.allow(HOST, f"tcp://{OTHER_HOST}:22")
    server = keyhole.serve()
    assert server.get().outcome == OK
    client = server.dial()
    assert client.tunnel(f"{OTHER_HOST}:22").outcome == OK
    assert client.read_to_end() == b"SSH-2.0-first\r\n\r\n"


def test_its_own_name_is_exempt_from_the_guard_and_literals_are_not(
    keyhole, policy, corporate, decoys
):
    policy.upstream["proxy"] = f"http://localhost:{PORT}/"
    corporate.listen("127.0.0.1", PORT, tls=False)
    blocked = [ADDRESS, OWN_ADDRESS, "[::1]"]
    policy.allow(*(f"http://{each}" for each in [ORIGIN_IPV4, *blocked]))
    server = keyhole.serve()
    assert {get_cleartext(server, each).outcome for each in blocked} == {(403, "address-blocked")}
    assert get_cleartext(server, ORIGIN_IPV4).outcome == OK
    assert corporate.targets == [f"http://{ORIGIN_IPV4}/"]


@pytest.mark.leakcheck
def test_more_dials_than_slots_wait_their_turn(keyhole, policy, corporate):
    corporate.require_login()
    released = threading.Event()

    def linger(stream, request):
        released.wait(DEADLINE)
        stream.send(http1.reply(status="403 No"))

    corporate.routes[f"{HOST}:80"] = linger
    policy.allow("http://*.example.com", OTHER_HOST)
    server = keyhole.serve()
    clients = [begin_cleartext(server, HOST) for _ in range(140)]
    wait_for(lambda: len(corporate.requests) >= 128, "every slot to be taken")
    clients.pop(0).reset()
    released.set()
    assert all(b"with 403" in client.read_reply().body for client in clients)
    assert server.get(host=OTHER_HOST).outcome == OK


def test_the_login_rotates_and_outlasts_either_child(keyhole, policy, corporate):
    login = corporate.require_login()
    policy.allow("http://*.example.com")
    server = keyhole.serve()
    hosts = (f"h{number}.example.com" for number in range(10**6))  # So that none is pooled.

    def await_outcome(outcome):
        wait_for(lambda: get_cleartext(server, next(hosts)).outcome == outcome, outcome)

    corporate.login = "operator:the-next-password"
    assert b"check upstream.proxy_login" in get_cleartext(server, HOST).body
    policy.rotate(login, corporate.login)
    await_outcome(OK)
    for process in ("broker", "connector", "proxy"):
        server.kill_child(process)
        await_outcome(OK)
    policy.rotate(login, "it-has-no-colon")
    await_outcome((503, "secret-unavailable"))
    wait_for(lambda: "name:password" in server.output, "the cause")


def test_a_token_is_fetched_through_it(keyhole, policy, corporate, origin):
    corporate.require_login()
    tokens = TokenServer(origin, policy)
    secret = tokens.oauth()
    assert keyhole.serve().get("/", {"Authorization": secret.placeholder}).outcome == OK
    assert origin.requests[-1]["Authorization"] == tokens.issued[0]
    assert len(corporate.targets) == len(origin.connections) == 2


@pytest.mark.release
def test_the_login_is_in_no_other_process_and_no_environment(keyhole, policy, corporate):
    corporate.require_login()
    policy.allow(HOST)
    server = keyhole.serve()
    assert server.get().outcome == OK
    for process in ("supervisor", "proxy", "broker", "connector"):
        holds = functools.partial(processes.memory_holds, server.pid(process))
        if os.getuid() != 0 and process != "supervisor":
            with pytest.raises(PermissionError):
                holds(HOST)
        else:
            assert holds(HOST), process
            found = holds(corporate.login) or holds(basic(corporate.login).split()[1])
            assert found == (process == "broker"), process

    inside = keyhole.run("sh", "-c", f"env; curl -s https://{HOST}/")
    assert inside.stdout.endswith("\nok")
    assert corporate.login not in inside.stdout and "proxy_login" not in inside.stdout


def test_a_bad_setting_is_an_error_that_quotes_no_password(keyhole, policy):
    good = {"proxy": "http://proxy.example.com:8080"}
    for upstream, advice in [
        ({"proxy": "http://me:hunter2@proxy.example.com:8080"}, "proxy_login"),
        ({"proxy": "https://proxy.example.com:8080"}, "http://HOST:PORT"),
        ({"proxy": "http://proxy.example.com"}, "http://HOST:PORT"),
        ({"proxy": ["hunter2"]}, "http://HOST:PORT"),
        ({"direct": [HOST]}, "need a proxy"),
        ({**good, "direct": ["*"]}, "name the hosts"),
        ({**good, "proxy_login": {}}, "no source"),
        ({**good, "proxy_login": "me:hunter2"}, "policy.yaml:"),
        ({**good, "proxy_login": {"file": "login", "to": [HOST]}}, '"to"'),
    ]:
        policy.document["upstream"] = upstream
        result = keyhole.command("check", "-c", policy.write())
        assert result.returncode == 2 and advice in result.stderr, upstream
        assert "hunter2" not in result.stderr
