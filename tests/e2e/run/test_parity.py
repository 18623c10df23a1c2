"""Whatever `explain` allows works under `run`, `serve` and the gateway alike.

A guest's loopback never leaves the guest, so there `serve` must have said so at its start.
"""

import json
import random
import re
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from lab import DEADLINE, HOST, ORIGIN_IPV4, ORIGIN_IPV6, OTHER_HOST, namespace
from lab.guest import INTERFACE, ROUTER, Guest
from lab.origin import Origin

PRIVATE = "10.2.0.7"
NAMES = [HOST, OTHER_HOST, "db.example.com"]
# Each host as a URL has it, and where its server listens.
SERVERS = {
    **dict.fromkeys(NAMES, ORIGIN_IPV4),
    ORIGIN_IPV4: ORIGIN_IPV4,
    PRIVATE: PRIVATE,
    f"[::ffff:{PRIVATE}]": PRIVATE,
    f"[{ORIGIN_IPV6}]": ORIGIN_IPV6,
    "localhost": "127.0.0.1",
    "127.0.0.1": "127.0.0.1",
}
PORTS = {"http": (80, 8080), "tcp": (8080, 5432), "https": (443, 8443), "tls": (443, 8443)}
DECOYS = {("127.0.0.1", 80), ("127.0.0.1", 443)}  # Other tests keep listeners there.
URLS = [
    f"{scheme}://{host}:{port}"
    for host in SERVERS
    for scheme in PORTS
    for port in PORTS[scheme]
    if (SERVERS[host], port) not in DECOYS
]
VISITOR = Path(__file__).parent.with_name("lab").joinpath("visitor.py").read_text()


@pytest.fixture
def servers(authority):
    names = ("*.example.com", "localhost", f"::ffff:{PRIVATE}", *set(SERVERS.values()))
    server = Origin(authority.server_context(names))
    for address in set(SERVERS.values()):
        for port in (80, 8080, 5432, 443, 8443):
            if (address, port) not in DECOYS:
                server.listen(address, port, tls=port in PORTS["https"])
    yield server
    server.stop()


@pytest.fixture
def guest():
    instance = Guest("veth")
    instance.add_ipv6()
    yield instance
    instance.remove()


def draw_rules(seed):
    """Every host gets a rule, so each seed covers every kind of host."""
    choose = random.Random(seed).choice
    rules = []
    for host in [*SERVERS, "*.example.com"]:
        schemes = ["http", "https"]
        schemes += ["tls"] if host.endswith("example.com") else []
        schemes += ["tcp"] if host[0] != "*" else []
        scheme = choose(schemes)
        rules.append(f"{scheme}://{host}:{choose(PORTS[scheme])}")
    return rules


def visit(urls, roots, **way):
    arguments = json.dumps({"urls": urls, "roots": roots, **way})
    return ["/usr/bin/python3", "-c", VISITOR, arguments]


def failures(command):
    return json.loads(subprocess.check_output(command, timeout=3 * DEADLINE))


DOCUMENTED = [f"http://{PRIVATE}:8080", "http://localhost:8080", "tcp://localhost:5432"]
LITERALS = [
    [f"{scheme}://{host}:{PORTS[scheme][1]}" for host in hosts for scheme in schemes]
    for hosts, schemes in [
        ([f"[::ffff:{PRIVATE}]", f"[{ORIGIN_IPV6}]"], ["http", "https", "tcp"]),
        ([f"[::ffff:{PRIVATE}]", PRIVATE], ["https"]),
    ]
]


@pytest.mark.parametrize("rules", [DOCUMENTED, *LITERALS, *map(draw_rules, range(4))])
def test_what_explain_allows_works_everywhere(keyhole, policy, authority, servers, guest, rules):
    policy.allow(*rules)
    policy.upstream["private"] = {
        host: address for host, address in SERVERS.items() if address in (PRIVATE, "127.0.0.1")
    }
    explained = keyhole.command("explain", "-c", policy.write(), *URLS)
    urls = [url for url, line in zip(URLS, explained.stdout.splitlines()) if line[:5] == "allow"]
    assert len(explained.stdout.splitlines()) == len(URLS) and len(urls) >= len(rules), explained

    with namespace.administering():
        server = keyhole.serve("--gateway", INTERFACE)
    roots = server.ca + authority.pem.decode()
    assert failures(visit(urls, roots, proxy=server.address)) == {}
    with namespace.visiting("guest"):
        failed = failures(visit(urls, roots, resolver=ROUTER))
    announced = re.findall(r"cannot reach (\S+), which is their own loopback", server.output)
    assert list(failed) == [url for url in urls if urlsplit(url).hostname in announced], failed
    assert json.loads(keyhole.run(*visit(urls, roots)).stdout) == {}
    assert len(servers.requests) == 3 * len(urls) - len(failed)


def test_a_mapped_host_is_judged_by_its_own_rule_and_address(keyhole, policy, authority, servers):
    policy.allow(f"https://{ORIGIN_IPV4}", f"https://[::ffff:{PRIVATE}]")
    policy.upstream["private"] = {f"[::ffff:{PRIVATE}]": PRIVATE}
    for host in (ORIGIN_IPV4, PRIVATE):
        keyhole.run("curl", "-sS", "-H", f"Host: [::ffff:{host}]", f"https://{ORIGIN_IPV4}/")
    assert [each["reason"] for each in keyhole.records(2)] == ["not-allowed", "host-mismatch"]


def test_a_wildcard_or_private_literal_takes_no_port_of_the_sandboxs_localhost(keyhole, policy):
    policy.allow("http://0.0.0.0:8080", "http://[::ffff:127.0.0.1]:8081", "http://*:8082")
    script = "import socket; [socket.create_server(('127.0.0.1', p)) for p in (8080, 8081, 8082)]"
    assert keyhole.run("/usr/bin/python3", "-c", script).returncode == 0


def test_a_reload_says_which_literal_stays_closed(keyhole, policy):
    policy.allow(f"http://{HOST}:8080")
    arguments = keyhole.run_arguments("sh", "-c", "echo; read line")
    child = keyhole.start(*arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    child.stdout.readline()
    policy.allow(f"http://{ORIGIN_IPV4}:8080")
    policy.write()
    result = keyhole.command("reload")
    child.communicate(b"\n", timeout=DEADLINE)
    assert f"port 8080 of {ORIGIN_IPV4} stays closed" in result.stdout + result.stderr, result


def test_a_port_refused_behind_a_gateway_is_logged_with_its_name(keyhole, policy, authority, guest):
    policy.allow(f"{HOST}:8443")
    with namespace.administering():
        keyhole.serve("--gateway", INTERFACE)
    urls = [f"tcp://{name}:22" for name in NAMES]
    with namespace.visiting("guest"):
        assert list(failures(visit(urls, authority.pem.decode(), resolver=ROUTER))) == urls
    assert [each["host"] for each in keyhole.records(3)] == NAMES
