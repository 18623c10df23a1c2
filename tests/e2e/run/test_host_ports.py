"""`run --host-port` and rules that name localhost: one service of the host, and no other."""

import json

import pytest

from lab import HOST, ORIGIN_IPV4
from lab.keyhole import ports
from lab.local_ports import running_servers
from lab.monitoring import Monitor

BLOCKED = (403, "address-blocked")
TCP_HOST_ADDRESS = "198.18.0.2"

# Prints the body, the reason for a refusal, or "closed", for each [host, port, Host field].
VISIT = """
import http.client, json, sys

def visit(host, port, name=None):
    try:
        connection = http.client.HTTPConnection(host, port, 20)
        connection.request("GET", "/", headers={"Host": f"{name}:{port}"} if name else {})
        reply = connection.getresponse()
        return reply.getheader("Keyhole-Reason") or reply.read().decode()
    except ConnectionError:
        return "closed"

print(json.dumps([visit(*each) for each in json.loads(sys.argv[1])]))
"""


def check_visits(keyhole, expected, *flags):
    result = keyhole.run("/usr/bin/python3", "-c", VISIT, json.dumps([*expected]), flags=flags)
    assert result.returncode == 0, result.stderr
    assert dict(zip(expected, json.loads(result.stdout))) == expected


def listen(origin, *addresses):
    port = next(ports)
    for address in addresses:
        origin.listen(address, port, tls=False)
    return port


def test_only_the_named_services_are_reached(keyhole, policy, origin, dns):
    flag, key, ipv6 = listen(origin, "127.0.0.1"), listen(origin, "::1"), listen(origin, "::1")
    named, literal, wild, denied, other = (
        listen(origin, "127.0.0.1", "127.0.0.2", "::1") for _ in range(5)
    )
    policy.document["sandbox"] = {"host_ports": [key, denied]}
    policy.allow(f"http://localhost:{named}", f"tcp://127.0.0.1:{literal}", f"http://[::1]:{ipv6}")
    policy.allow(f"http://*:{named}", f"http://*:{wild}", f"tcp://127.0.0.2:{literal}")
    policy.deny(f"localhost:{denied}")
    dns.zone.update({HOST: ["127.0.0.1"], "localhost": [ORIGIN_IPV4]})
    reached = [(host, port) for port in (flag, key) for host in ("localhost", "127.0.0.1", "::1")]
    reached += [("127.0.0.1", named, "localhost"), ("::1", named, "localhost")]
    reached += [("127.0.0.1", literal), ("::1", ipv6)]
    closed = [("localhost", port) for port in (wild, denied, other)]
    closed += [("127.0.0.2", literal), ("::1", literal), ("127.0.0.2", flag)]
    blocked = [(HOST, named), (HOST, wild, "localhost")]
    expected = dict.fromkeys(reached, "ok") | dict.fromkeys(closed, "closed")
    expected |= dict.fromkeys(blocked, "address-blocked")
    check_visits(keyhole, expected, "--host-port", str(flag))

    assert len(origin.requests) == len(reached)
    served = [
        each for each in keyhole.records() if each["decision"] == "allow" and each["bytes_down"]
    ]
    assert sorted(each["port"] for each in served) == sorted(each[1] for each in reached)
    assert {each["rule"] for each in served if each["port"] == flag} == {f"tcp://localhost:{flag}"}


@pytest.mark.any_user
def test_no_rule_for_localhost_is_offered_or_checked_without_a_warning(keyhole, policy):
    warning = "lets a sandbox reach a service on this machine"
    policy.allow("tcp://localhost:5432")
    policy.document["ask"] = ["POST http://[::1]:81/x", "127.0.0.1"]
    policy.deny("localhost:82")
    checked = keyhole.command("check", "-c", policy.write()).stderr.splitlines()
    rules = [line.split('"')[1] for line in checked if warning in line]
    assert sorted(rules) == ["POST http://[::1]:81/x", "tcp://localhost:5432"]

    # A host with a tcp:// rule has an address of its own, whose other ports are refused by name.
    script = f"""
        curl -s http://localhost/containers/json
        curl -s http://{TCP_HOST_ADDRESS}:2375/
        curl -s http://{HOST}/"""
    result = keyhole.run("sh", "-c", script)
    for text, count in ((result.stdout, 1), (result.stderr, 2)):
        hints = [line for line in text.splitlines() if "allow it" in line]
        assert len(hints) == count + 1, text
        assert [warning in line for line in hints] == ["localhost" in line for line in hints], text
    assert keyhole.command("log", "--suggest", "--audit", keyhole.audit).stdout.count(warning) == 2

    del policy.document["ask"]
    reply = keyhole.run("curl", "-s", "http://127.0.0.1/x").stdout
    assert "keyhole allow 'GET http://127.0.0.1/x'" in reply and warning in reply


@pytest.mark.any_user
def test_a_host_port_does_not_go_by_the_upstream_proxy(keyhole, policy, origin):
    port = listen(origin, "127.0.0.1")
    policy.upstream["proxy"] = f"http://127.0.0.1:{next(ports)}"
    check_visits(keyhole, {("localhost", port): "ok"}, "--host-port", str(port))


def test_keyholes_own_ports_stay_out_of_reach(keyhole, policy, origin):
    monitor, theirs, ours = Monitor("0.0.0.0"), next(ports), next(ports)
    server = keyhole.serve(*monitor.flags)
    own = [server.address[1], monitor.port, theirs, ours]
    with running_servers(keyhole, "--publish", f"{theirs}:3000"):
        control = listen(origin, "127.0.0.1")
        policy.allow(*(f"http://localhost:{port}" for port in (*own, control)))
        policy.upstream["private"] = {"localhost": ["127.0.0.0/8", "::1"]}
        expected = {("localhost", port): "address-blocked" for port in own}
        check_visits(
            keyhole, expected | {("localhost", control): "ok"}, "--publish", f"{ours}:3000"
        )


@pytest.mark.any_user
def test_under_serve_only_upstream_private_opens_loopback(keyhole, policy, origin):
    port, key = listen(origin, "127.0.0.1"), listen(origin, "127.0.0.1")
    policy.allow(f"http://localhost:{port}", f"http://127.0.0.1:{port}")
    policy.document["sandbox"] = {"host_ports": [key]}
    policy.upstream["private"] = {"localhost": ["127.0.0.1"]}
    server = keyhole.serve()

    def fetch(authority):
        return server.dial(authority).get(f"http://{authority}/")

    assert fetch(f"127.0.0.1:{port}").outcome == BLOCKED
    assert fetch(f"localhost:{port}").body == b"ok"
    assert server.dial().tunnel(f"localhost:{key}").outcome == (403, "not-allowed")
    assert server.output.count("has no effect under serve") == 1
    assert f'"http://127.0.0.1:{port}"' in server.output
