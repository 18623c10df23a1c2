"""A proxy or a broker that has been taken over reaches only what the connector gives it."""

import contextlib
import os
import signal
import socket
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from lab import CHILDREN, HOST, ORIGIN_IPV4, OTHER_HOST, OWN_ADDRESS
from lab import http1, namespace, processes, wait_for, wire
from lab.corporate import ADDRESS, CorporateProxy
from lab.issuers import Issuer
from lab.puppet import SCHEMES, Puppet

METADATA = "169.254.169.254"
OWN_HOST = {"proxy": OTHER_HOST, "broker": HOST}


@pytest.fixture
def secret(policy):
    policy.allow(OTHER_HOST)
    return policy.secret(to=[HOST])


@pytest.fixture
def corporate(policy, origin):
    server = CorporateProxy(policy)
    yield server
    server.stop()


def take_over(keyhole, name, *flags):
    for each in {"proxy", name}:
        keyhole.use_puppet(each)
    server = keyhole.serve(*flags)
    return server, Puppet(server.dial, name)


def await_restart(server, name, cause):
    server.expected_restarts += 1
    wait_for(lambda: f"restarting the {name}" in server.output, "a restart")
    assert cause in server.output


@pytest.mark.any_user
@pytest.mark.parametrize("name", OWN_HOST)
def test_the_connector_judges_host_port_and_address_for_itself(
    keyhole, policy, secret, origin, dns, decoys, name
):
    policy.allow(METADATA, "*.example.org", f"tcp://{HOST}:8443")
    policy.allow("tls://*.example.net")
    policy.deny("denied.example.org", "https://vault.example.org", "tls://vault.example.net")
    policy.secret("OTHER", to=[METADATA, "inside.example.com"] if name == "broker" else [HOST])
    policy.allow("inside.example.com")
    dns.zone["inside.example.com"] = ["10.0.0.5"]
    origin.listen(ORIGIN_IPV4, 8443)
    _, puppet = take_over(keyhole, name)

    own = OWN_HOST[name]
    others = {HOST, OTHER_HOST} - {own}
    for host in [*others, "unlisted.example.com", "denied.example.org", f"{own}:22", ORIGIN_IPV4]:
        assert puppet.connect(f"https://{host}") == "not-allowed", host
    for url in (f"http://{own}", f"tcp://{own}:443", f"tls://{own}"):
        assert puppet.connect(url) == "not-allowed", url
    assert puppet.connect(f"https://{own}", policy="another") == "not-allowed"
    # Another scheme gives the same socket, so it must not get round a rule.
    for scheme in SCHEMES:
        for host in ("vault.example.org:443", "vault.example.net:443"):
            assert puppet.connect(f"{scheme}://{host}") == "not-allowed", (scheme, host)
    assert puppet.connect(f"https://{HOST}:8443") == "not-allowed"
    assert dns.queries == [] and origin.connections == []

    for host in (METADATA, "inside.example.com"):
        assert puppet.connect(f"https://{host}") == "address-blocked", host
    assert puppet.connect(f"https://{own}") == "connected"
    tunnel = "connected" if name == "proxy" else "not-allowed"
    assert puppet.connect(f"tcp://{HOST}:8443") == tunnel


@pytest.mark.any_user
@pytest.mark.parametrize("name", OWN_HOST)
@pytest.mark.parametrize("call", ["connect", "sendto", "sendmmsg", "fast-open", "source-route"])
def test_it_dies_if_it_aims_a_socket_that_it_was_given(keyhole, secret, origin, decoys, name, call):
    server, puppet = take_over(keyhole, name)
    assert puppet.connect(f"https://{OWN_HOST[name]}") == "connected"
    assert puppet.order(f"aim {call} {METADATA}:80") is None
    await_restart(server, name, f"signal {signal.SIGSYS.value}")


@pytest.mark.parametrize("name", OWN_HOST)
def test_the_one_call_that_takes_an_address_leads_nowhere(keyhole, secret, origin, decoys, name):
    _, puppet = take_over(keyhole, name)
    assert puppet.order(f"socket {socket.AF_INET.value}") != b"\0"
    assert puppet.connect(f"https://{OWN_HOST[name]}") == "connected"
    assert puppet.order(f"aim sendmsg {METADATA}:80")[0] > 0


@pytest.mark.any_user
@pytest.mark.parametrize("address", [METADATA, OWN_ADDRESS])
def test_a_gateways_dns_socket_sends_nothing_but_answers(team, red, keyhole, address):
    keyhole.use_puppet("proxy")
    team.serve()
    puppet = Puppet(lambda: red.dial(53))  # It listens on the last socket that it is given.
    with namespace.bind(address, 5353, socket.SOCK_DGRAM) as decoy:
        assert puppet.order(f"aim sendmsg {address}:5353")[0] > 0
        with socket.socket(type=socket.SOCK_DGRAM) as control:
            control.sendto(b"control", (address, 5353))
        assert decoy.recv(100) == b"control"


@pytest.mark.any_user
@pytest.mark.parametrize("name", OWN_HOST)
def test_a_malformed_request_for_a_connection_gets_it_replaced(keyhole, secret, dns, name):
    server, puppet = take_over(keyhole, name)
    assert puppet.connect(f"https://{OWN_HOST[name]} HTTP/1.1\rX: y") is None
    await_restart(server, name, "the connector found a breach")
    assert dns.queries == []


@pytest.mark.any_user
def test_a_malformed_request_for_a_leaf_gets_the_proxy_replaced(keyhole, secret):
    server, puppet = take_over(keyhole, "proxy")
    assert puppet.order("ca " + (wire.string(HOST) + wire.string("not a point")).hex()) is None
    await_restart(server, "proxy", "the ca found a breach")


@pytest.mark.any_user
class TestBehindAnotherProxy:
    def test_the_login_is_used_only_for_what_the_policy_names(
        self, keyhole, policy, corporate, decoys
    ):
        corporate.require_login()
        policy.allow("*.example.com", ADDRESS, f"http://{HOST}")
        policy.deny(OTHER_HOST)
        _, puppet = take_over(keyhole, "proxy")
        for host in ("example.org", f"{HOST}:22", OTHER_HOST):
            assert puppet.connect(f"https://{host}") == "not-allowed", host
        # The reply to a forwarded request could echo the login.
        assert puppet.connect(f"http://{HOST}", "GET", "/") == "not-allowed"
        assert puppet.connect(f"https://{ADDRESS}") == "address-blocked"
        assert puppet.connect("https://www.example.com") == "connected"
        assert corporate.targets == ["www.example.com:443"]

    def test_a_forwarded_request_has_its_host_and_its_close_written_already(
        self, keyhole, policy, corporate, origin
    ):
        policy.allow(f"http://{HOST}")
        _, puppet = take_over(keyhole, "proxy")
        assert puppet.connect(f"http://{HOST}", "TRACE", "/") == "connected"
        assert corporate.requests.pop().start == f"CONNECT {HOST}:80 HTTP/1.1"
        assert puppet.connect(f"http://{HOST}", "GET", "/first") == "connected"
        corporate.routes[f"http://{HOST}/first"] = http1.reply(b"answered")
        assert puppet.talk("Connection: keep-alive\r\n\r\n").endswith(b"answered")
        (request,) = corporate.requests
        assert request.values("Connection")[0] == "close" and request["Host"] == HOST

    @pytest.mark.parametrize(
        "method, target",
        [
            ("CONNECT", "/"),
            ("GET", "@evil.example/"),
            ("GET", "/ HTTP/1.1\r\n\r\nGET http://evil.example/"),
            ("GET http://evil.example/ HTTP/1.1\r\nX:", "/"),
        ],
    )
    def test_it_cannot_write_that_request_line(self, keyhole, policy, corporate, method, target):
        policy.allow(f"http://{HOST}")
        server, puppet = take_over(keyhole, "proxy")
        assert puppet.connect(f"http://{HOST}", method, target) is None
        await_restart(server, "proxy", "the connector found a breach")
        assert corporate.connections == []


@pytest.fixture
def supplied_ca(keyhole):
    """The flags that name a CA, and the forms in which a process could hold its key."""
    flags = Issuer("team").install(keyhole.folder)
    pem = Path(flags[3]).read_bytes()
    number = load_pem_private_key(pem, None).private_numbers().private_value
    return flags, [pem.splitlines()[2], *(number.to_bytes(32, each) for each in ("big", "little"))]


@pytest.mark.any_user
@pytest.mark.parametrize("name", OWN_HOST)
def test_it_is_given_no_descriptor_with_the_cas_key(keyhole, secret, supplied_ca, name):
    flags, forms = supplied_ca
    files = take_over(keyhole, name, *flags)[1].order("files")
    assert HOST.encode() in files and (secret.value.encode() in files) == (name == "broker")
    assert not any(form in files for form in forms)


def test_only_the_ca_process_has_the_cas_key_in_memory(keyhole, secret, origin, supplied_ca):
    flags, forms = supplied_ca
    server = keyhole.serve(*flags)
    holders = []
    for name in ("supervisor", *CHILDREN):
        with contextlib.suppress(PermissionError):  # Only root can read a child's memory.
            memory = processes.read_memory(server.pid(name))
            holders += [name] * any(form in memory for form in forms)
    assert holders == (["ca"] if os.getuid() == 0 else [])


def test_children_that_cannot_connect_have_an_empty_network(keyhole, secret):
    server = keyhole.serve("--clients", "127.0.0.1")
    for name in CHILDREN:
        routes = Path(f"/proc/{server.pid(name)}/net/fib_trie").read_text()
        assert (OWN_ADDRESS in routes) == (name == "connector"), name
