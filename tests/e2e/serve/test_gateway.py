"""`keyhole serve --gateway`, with a guest network behind a veth pair or a bridge."""

import contextlib
import errno
import re
import select
import signal
import socket
import struct
from pathlib import Path

import pytest

from lab import (
    HOST,
    ORIGIN_IPV4,
    ORIGIN_IPV6,
    OTHER_HOST,
    OWN_ADDRESS,
    namespace,
    processes,
    wait_for,
)
from lab.guest import (
    ADDRESS,
    INTERFACE,
    LINKS,
    ROUTER,
    ROUTER_IPV6,
    ROUTER_LINK_LOCAL,
    STUB_ADDRESS,
    Guest,
    nft,
)

UDP = socket.SOCK_DGRAM
TABLE = f"table inet keyhole-{INTERFACE}\n"
QUERY = struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + b"\6secret\7example\3com\0\0\1\0\1"
PR_CAPBSET_DROP, CAP_NET_ADMIN, CAP_NET_RAW = 24, 12, 13

on_each_link = pytest.mark.parametrize("guest", LINKS, indirect=True)


@pytest.fixture
def guest(request):
    instance = Guest(getattr(request, "param", "veth"))
    yield instance
    instance.remove()


def serve(keyhole):
    with namespace.administering():
        return keyhole.serve("--gateway", INTERFACE)


def remove(keyhole):
    with namespace.administering():
        return keyhole.command("gateway", "remove", INTERFACE)


def open_up(keyhole, server):
    server.stop()
    assert (remove(keyhole).returncode, nft("list", "tables")) == (0, "")


def refusal_to_start(keyhole, name=INTERFACE, status=1, **options):
    with namespace.administering():
        result = keyhole.command("serve", "--gateway", name, **options)
    assert result.returncode == status and "listening" not in result.stderr, result
    return result.stderr


def listener_ports():
    """For TCP and UDP to port 53, and for all other TCP."""
    table = nft("list", *TABLE.split())
    rules = ("tcp dport 53", "udp dport 53", "l4proto tcp")
    return [int(re.search(rf"{rule} dnat ip to [\d.]+:(\d+)", table)[1]) for rule in rules]


def listen(guest, address, port, kind=socket.SOCK_STREAM, network="near"):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    result = guest.socket(kind, family, network=network)
    result.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    result.setsockopt(socket.SOL_IP, namespace.IP_FREEBIND, 1)
    result.bind((address, port))
    if kind == socket.SOCK_STREAM:
        result.listen()
    return result


def assert_refused(connection, address):
    with pytest.raises((ConnectionRefusedError, ConnectionResetError)):
        connection.connect(address)
        connection.recv(1)


def is_waiting(listener):
    return bool(select.select([listener], [], [], 0)[0])


@on_each_link
def test_guest_sends_the_placeholder_and_the_origin_gets_the_key(guest, keyhole, policy, origin):
    secret = policy.secret()
    server = serve(keyhole)
    fields = {"Authorization": f"Bearer {secret.placeholder}"}
    assert guest.get(server.ca, fields=fields).outcome == (200, None)
    assert origin.only_request["Authorization"] == f"Bearer {secret.value}"
    assert guest.get(server.ca, OTHER_HOST).outcome == (403, "not-allowed")
    assert server.get(fields=fields).outcome == (200, None)


def test_proxy_learns_the_dialled_address_and_port(guest, keyhole, policy, origin):
    origin.listen(ORIGIN_IPV4, 8443)
    policy.allow(f"{HOST}:8443")
    assert guest.get(serve(keyhole).ca, port=8443).outcome == (200, None)
    client = guest.dial(ORIGIN_IPV4, 80)
    client.send(b"GET / HTTP/1.0\r\n\r\n")
    assert client.read_reply().outcome == (403, "not-allowed")
    dialled = {(each["host"], each["port"]) for each in keyhole.records(2)}
    assert dialled == {(HOST, 8443), (ORIGIN_IPV4, 80)}


@on_each_link
def test_dns_to_any_address_is_answered_by_the_stub(guest, keyhole):
    serve(keyhole)
    for address in (ROUTER, ORIGIN_IPV4):
        for kind, prefix in ((UDP, b""), (socket.SOCK_STREAM, struct.pack("!H", len(QUERY)))):
            client = guest.socket(kind)
            client.connect((address, 53))
            client.send(prefix + QUERY)
            assert socket.inet_ntoa(client.recv(512)[-4:]).startswith("198.19.")


@on_each_link
def test_other_ports_are_reset_and_logged(guest, keyhole):
    listeners = [listen(guest, ROUTER, 2222), listen(guest, ORIGIN_IPV4, 5432, network="far")]
    serve(keyhole)
    for address in ((ROUTER, 2222), (ORIGIN_IPV4, 5432), (STUB_ADDRESS, 22)):
        assert_refused(guest.socket(), address)
    records = keyhole.records(3)
    assert {(each["scheme"], each["reason"]) for each in records} == {("tcp", "not-allowed")}
    dialled = [(each["host"], each["port"]) for each in records]
    assert dialled == [(ROUTER, 2222), (ORIGIN_IPV4, 5432), (None, 22)]
    assert not any(map(is_waiting, listeners))


@on_each_link
def test_datagrams_and_pings_pass_only_once_the_table_is_removed(guest, keyhole):
    ipv6 = guest.socket(UDP, socket.AF_INET6)
    link_local = (ROUTER_LINK_LOCAL, 4001, 0, 21)
    routes = [
        (guest.socket(UDP), (ROUTER, 4000), listen(guest, ROUTER, 4000, UDP)),
        (guest.socket(UDP), (ORIGIN_IPV4, 443), listen(guest, ORIGIN_IPV4, 443, UDP, "far")),
        (ipv6, link_local, listen(guest, "::", 4001, UDP)),
        (
            listen(guest, "11.0.1.2", 0, UDP, "far"),
            (ADDRESS, 4000),
            listen(guest, ADDRESS, 4000, UDP, "guest"),
        ),
    ]
    ping = guest.socket(UDP, protocol=socket.IPPROTO_ICMP)
    routes.append((ping, (ROUTER, 0), ping))

    def send_everywhere(word):
        for sender, address, _ in routes:
            sender.sendto(b"\x08" + bytes(7) + word, address)  # As an echo request.

    server = serve(keyhole)
    send_everywhere(b"served")
    server.stop()
    send_everywhere(b"stopped")
    open_up(keyhole, server)
    send_everywhere(b"removed")
    assert [receiver.recv(64)[8:] for _, _, receiver in routes] == [b"removed"] * len(routes)


def test_host_port_is_out_of_reach_over_link_local_ipv6(guest, keyhole):
    listener = listen(guest, "::", 2222)
    namespace.configure_network(f"neighbour add fe80::2 lladdr 02:00:00:00:01:02 dev {INTERFACE}")
    address = (ROUTER_LINK_LOCAL, 2222, 0, 21)
    server = serve(keyhole)
    with guest.socket(family=socket.AF_INET6) as early:
        early.setblocking(False)
        early.connect_ex(address)
        assert_refused(guest.socket(), (ROUTER, 2222))  # It follows the other over the link.
        assert not is_waiting(listener)
    open_up(keyhole, server)
    guest.socket(family=socket.AF_INET6).connect(address)


@on_each_link
def test_ipv6_carries_only_tcp_to_the_proxy(guest, keyhole):
    guest.add_ipv6()
    listeners = [listen(guest, "::", 2222), listen(guest, "::", 4001, UDP)]
    serve(keyhole)
    assert_refused(guest.socket(family=socket.AF_INET6), (ORIGIN_IPV6, 22))
    guest.socket(UDP, socket.AF_INET6).sendto(b"out", (ROUTER_IPV6, 4001))
    assert_refused(guest.socket(family=socket.AF_INET6), (ROUTER_IPV6, 2222))
    dialled = [(each["host"], each["port"]) for each in keyhole.records(2)]
    assert dialled == [(f"[{ORIGIN_IPV6}]", 22), (f"[{ROUTER_IPV6}]", 2222)]
    assert not any(map(is_waiting, listeners))


def test_ipv6_listener_serves_neither_the_host_nor_a_new_owner_of_its_port(guest, keyhole):
    guest.add_ipv6()
    server = serve(keyhole)
    port = int(re.search(r"dnat ip6 to \S+:(\d+)", nft("list", "ruleset"))[1])
    with pytest.raises(ConnectionRefusedError):
        guest.socket(family=socket.AF_INET6, network="near").connect((ROUTER_IPV6, port))
    server.stop()
    listen(guest, ROUTER_IPV6, port)
    with pytest.raises(ConnectionRefusedError):
        guest.socket(family=socket.AF_INET6).connect((ORIGIN_IPV6, 443))


def test_rules_out_of_a_guests_reach_are_named_at_the_start_and_on_reload(guest, keyhole, policy):
    policy.allow(HOST, ORIGIN_IPV4, f"[::ffff:{ORIGIN_IPV4}]", f"[{ORIGIN_IPV6}]", "[::1]")
    output = serve(keyhole).output
    assert re.findall(r"cannot reach (\S+)[,;]", output) == [f"[{ORIGIN_IPV6}]", "[::1]"]
    assert f"give {INTERFACE} an IPv6 address" in output
    policy.allow("localhost:8443")
    policy.write()
    result = keyhole.command("reload")
    assert "cannot reach localhost" in result.stdout + result.stderr, result


def test_resolver_that_keeps_its_port_is_answered_after_a_restart(guest, keyhole):
    client = guest.socket(UDP)
    for _ in range(2):
        server = serve(keyhole)
        client.sendto(QUERY, (ROUTER, 53))
        assert client.recv(512)
        server.stop()


@pytest.mark.parametrize("tracked", [False, True])
def test_connections_from_before_the_start_carry_nothing_more(guest, keyhole, tracked):
    if tracked:
        nft(
            "table inet other { chain input { type filter hook input priority 0; ct state new; }; }"
        )
    pairs = []
    for address, network in ((ROUTER, "near"), (ORIGIN_IPV4, "far")):
        listener = listen(guest, address, 2222, network=network)
        client = guest.socket()
        client.connect((address, 2222))
        pairs.append((client, guest.sockets.enter_context(listener.accept()[0])))
    serve(keyhole)
    for client, _ in pairs:
        client.send(b"late")
    assert_refused(guest.socket(), (ROUTER, 22))  # It follows the others over the link.
    assert not any(is_waiting(accepted) for _, accepted in pairs)


def test_forged_source_is_not_answered(guest, keyhole):
    with namespace.visiting("guest"):
        namespace.configure_network("address add 11.0.1.2/32 dev lo")
    serve(keyhole)
    nft("table inet count { chain out { type filter hook output priority 0; }; }")
    nft("add rule inet count out ip daddr 11.0.1.2 counter")
    forged = listen(guest, "11.0.1.2", 0, UDP, "guest")
    honest = guest.socket(UDP)
    for client in (forged, honest):
        client.sendto(QUERY, (ROUTER, 53))
    assert honest.recv(512)
    assert "packets 0 " in nft("list table inet count")


@pytest.mark.parametrize("network", ["near", "far"])
def test_listeners_serve_no_other_interface(guest, keyhole, network):
    serve(keyhole)
    dns_tcp, dns_udp, traffic = listener_ports()
    for port in (dns_tcp, traffic):
        with pytest.raises(ConnectionRefusedError):
            source = guest.socket(network=network)
            source.bind((OWN_ADDRESS if network == "near" else "11.0.1.2", 0))
            source.connect((ROUTER, port))
    outsider, insider = guest.socket(UDP, network=network), guest.socket(UDP)
    outsider.sendto(QUERY, (ROUTER, dns_udp))
    insider.sendto(QUERY, (ROUTER, 53))
    assert insider.recv(512) and not is_waiting(outsider)


@on_each_link
def test_after_a_crash_nothing_passes_even_to_a_new_owner_of_the_ports(
    guest, keyhole, policy, origin
):
    policy.allow(HOST)
    server = serve(keyhole)
    children = [server.pid("proxy"), server.pid("broker")]
    server.expected_status = -signal.SIGKILL
    server.process.kill()
    server.wait()
    wait_for(lambda: not any(map(processes.is_running, children)), "the children to die")
    dns_tcp, dns_udp, traffic = listener_ports()

    def take_over(port, kind=socket.SOCK_STREAM):
        with contextlib.suppress(OSError):  # The last thread of a child process may still hold it.
            return listen(guest, ROUTER, port, kind)

    ports = [(dns_tcp,), (dns_udp, UDP), (traffic,)]
    squatters = [wait_for(lambda: take_over(*each), "a port") for each in ports]
    guest.socket(UDP).sendto(QUERY, (ROUTER, 53))
    clients = []
    for address in ((ORIGIN_IPV4, 443), (ROUTER, 53), (ROUTER, traffic)):
        clients.append(guest.socket())
        clients[-1].setblocking(False)
        clients[-1].connect_ex(address)
    # The table lets ARP through, so the answer to a new request comes after all of the above.
    with namespace.visiting("guest"):
        namespace.configure_network("neighbour flush dev eth0")
    guest.socket(UDP).sendto(QUERY, (ROUTER, 53))
    with namespace.visiting("guest"):
        wait_for(
            lambda: "02:00:00:00:01:01" in Path("/proc/thread-self/net/arp").read_text(), "ARP"
        )
    assert not any(map(is_waiting, squatters))
    for client in clients:
        if guest.link == "veth":  # With br_netfilter, a bridge's clients get no usable reset.
            wait_for(lambda: is_waiting(client), "a reset")
            assert client.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == errno.ECONNREFUSED
        client.close()

    assert guest.get(serve(keyhole).ca).outcome == (200, None)
    assert nft("list", "tables") == TABLE


def test_interface_in_use_is_neither_taken_nor_opened(guest, keyhole):
    serve(keyhole)
    table = nft("list", "ruleset")
    assert "another keyhole is the gateway" in refusal_to_start(keyhole)
    result = remove(keyhole)
    assert result.returncode == 1 and "stop it first" in result.stderr
    assert nft("list", "ruleset") == table


@pytest.mark.parametrize("name", ["gate*", 'a" accept', "a\nb", "a;b", "-a", "a" * 16, "a:1"])
def test_bad_name_never_reaches_nft(keyhole, name):
    assert "not an interface's name" in refusal_to_start(keyhole, name, status=2)
    assert keyhole.command("gateway", "remove", "--", name).returncode == 2


@pytest.mark.parametrize("guest", ["bridge"], indirect=True)
def test_unfit_interface_stops_the_start(guest, keyhole):
    namespace.configure_network(f"link property add dev {INTERFACE} altname alias0")
    namespace.configure_network(f"address delete {ROUTER}/24 dev {INTERFACE}")
    for name, advice in {
        "absent0": "there is no interface absent0",
        "lo": "loopback",
        "port0": f"use --gateway {INTERFACE}",
        "alias0": f"use --gateway {INTERFACE}",
        INTERFACE: "ip address add",
    }.items():
        assert advice in refusal_to_start(keyhole, name)
    assert nft("list", "tables") == ""


def test_lack_of_permission_stops_the_start(guest, keyhole):
    def give_up_capabilities():
        namespace.hand_down_capabilities(False)
        for capability in (CAP_NET_ADMIN, CAP_NET_RAW):
            with contextlib.suppress(PermissionError):  # Only root would get them back.
                namespace.call("prctl", PR_CAPBSET_DROP, capability, 0, 0, 0)

    assert "CAP_NET_ADMIN" in refusal_to_start(keyhole, preexec_fn=give_up_capabilities)
    result = keyhole.command("gateway", "remove", INTERFACE, preexec_fn=give_up_capabilities)
    assert result.returncode == 1 and "CAP_NET_ADMIN" in result.stderr


@pytest.mark.parametrize(
    "mode, advice",
    [
        (0o644, "install the package nftables"),
        (0o755, "(in / with 0 bytes of environment); the kernel needs nf_tables"),
    ],
)
def test_missing_or_failing_nft_stops_the_start(guest, keyhole, folder, mode, advice):
    stand_in = folder / "nft"
    stand_in.write_text(
        '#!/bin/sh\necho "in $PWD with $(wc -c </proc/$$/environ) bytes of environment"; exit 1\n'
    )
    stand_in.chmod(mode)
    with namespace.replaced_file("/usr/sbin/nft", stand_in):
        assert advice in refusal_to_start(keyhole)
