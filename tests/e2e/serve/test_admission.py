"""Who may connect to `serve`: several ports, --clients and the PROXY protocol."""

import resource
import shutil
import socket
import subprocess

import pytest

from lab import DEADLINE, HOST, wait_for
from lab.client import trusting
from lab.faults import limit
from lab.keyhole import ports
from lab.listeners import LOCAL, binary_header, dial_from, text_header, verifying, write_identity
from lab.monitoring import Monitor

pytestmark = pytest.mark.any_user

WELCOME, STRANGER, BALANCER = "127.0.1.1", "127.0.2.1", "127.0.3.1"
BEHIND_BALANCER = ("--proxy-protocol", BALANCER, "--clients", "127.0.1.0/24")


@pytest.fixture
def allowed(policy, origin):
    policy.allow(f"http://{HOST}")


def refusals(keyhole, server):
    server.stop()
    return [(each["reason"], each.get("client")) for each in keyhole.records() if each["reason"]]


def test_flags_that_would_not_guard_the_port_are_refused(keyhole):
    for flags, cause in [
        (["--listen", "127.0.0.1:1", "--listen", "[::]:2"], "[::]:2 is not a loopback"),
        (["--listen", "0.0.0.0:1", "--proxy-protocol", "10.0.0.0/8"], "not a loopback"),
        (["--clients", "10.1.2.3/8"], "bits set after its prefix"),
        (["--clients", "::ffff:10.0.0.0/104"], "as IPv4"),
        (["--clients", "::1"] * 65, "at most 64"),
        (["--listen", "127.0.0.1:1"] * 17, "at most 16"),
        (["--listen", "unix:socket", "--clients", "::1"], "need a TCP address"),
        (["--listen", "unix:@name"], "path of a file"),
        (["--listen", "systemd"], "no socket was passed"),
        (["--socket-group", "0"], "needs --listen unix:"),
    ]:
        result = keyhole.command("serve", *flags)
        assert result.returncode == 2 and cause in result.stderr, result.stderr


def test_only_named_clients_are_served_on_every_port(keyhole, allowed):
    port = next(ports)
    others = [f"--clients=2001:db8:aaaa:bbbb:cccc:dddd:eeee:{n:x}" for n in range(63)]
    server = keyhole.serve("--listen", f"[::]:{port}", *others, "--clients", "127.0.1.0/24")
    # On the second port, IPv4 clients have mapped addresses.
    for address in (server.address, ("127.0.0.1", port)):
        assert dial_from(server, WELCOME, address).fetch().status == 200
        assert dial_from(server, STRANGER, address).is_shut_out()
    assert dial_from(server, "::1", ("::1", port)).is_shut_out()
    clients = [STRANGER, STRANGER, "::1"]
    assert refusals(keyhole, server) == [("client-not-allowed", each) for each in clients]


def test_a_stranger_cannot_fill_the_log(keyhole):
    server = keyhole.serve("--clients", WELCOME)
    for _ in range(500):
        socket.create_connection(server.address, DEADLINE, (STRANGER, 0)).close()
    assert dial_from(server, "127.0.2.2").is_shut_out()
    recorded = refusals(keyhole, server)
    assert 64 <= len(recorded) < 500
    assert recorded[-1] == ("client-not-allowed", "127.0.2.2")


def test_a_balancer_must_name_a_welcome_client(keyhole, allowed):
    server = keyhole.serve(*BEHIND_BALANCER, "--clients", "2001:db8::/32")
    for header in [
        text_header(WELCOME),
        text_header("2001:db8::1"),
        binary_header(WELCOME, b"\4\0\2ab"),
        binary_header(f"::ffff:{WELCOME}"),
    ]:
        client = dial_from(server, BALANCER)
        client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for at in range(len(header) - 1):
            client.send(header[at : at + 1])
        client.send(header[-1:] + client.encode(target=f"http://{HOST}/"))
        assert client.read_reply("GET").status == 200

    cases = [
        (BALANCER, text_header(STRANGER), "client-not-allowed", STRANGER),
        (BALANCER, binary_header("2002:7f00:101::"), "client-not-allowed", "2002:7f00:101::"),
        (BALANCER, b"", "malformed", BALANCER),
        (BALANCER, LOCAL, "client-not-allowed", BALANCER),
        (BALANCER, b"PROXY UNKNOWN\r\n", "client-not-allowed", BALANCER),
        (STRANGER, text_header(WELCOME), "client-not-allowed", STRANGER),
    ]
    for source, header, _, _ in cases:
        assert dial_from(server, source).is_shut_out(header)
    assert refusals(keyhole, server) == [case[2:] for case in cases]


def test_a_header_from_a_client_is_a_malformed_request(keyhole):
    client = dial_from(keyhole.serve(*BEHIND_BALANCER), WELCOME)
    client.send(text_header("127.0.1.2"))
    assert client.fetch().outcome == (400, "malformed")


def test_health_checks_are_not_refusals(keyhole):
    server = keyhole.serve(*BEHIND_BALANCER)
    for check in (b"", LOCAL, text_header(BALANCER)):
        connection = dial_from(server, BALANCER).socket
        connection.sendall(check)
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(1) == b""
    assert refusals(keyhole, server) == []


@pytest.mark.parametrize("keyword", ["send-proxy", "send-proxy-v2 proxy-v2-options crc32c"])
def test_haproxy_names_its_clients(keyhole, allowed, folder, keyword):
    server = keyhole.serve(*BEHIND_BALANCER)
    front = ("127.0.0.1", next(ports))
    (folder / "haproxy.cfg").write_text(
        "global\n maxconn 16\n nbthread 1\n"
        "listen keyhole\n mode tcp\n option log-health-checks\n log stdout format raw daemon\n"
        " timeout connect 30s\n timeout client 30s\n timeout server 30s\n"
        f" bind {front[0]}:{front[1]}\n"
        f" server one {server.listen} source {BALANCER} check inter 30s {keyword}\n"
    )
    program = shutil.which("haproxy") or "/usr/sbin/haproxy"
    log = folder / "haproxy.log"
    with log.open("wb") as output:
        command = [program, "-db", "-f", folder / "haproxy.cfg"]
        haproxy = subprocess.Popen(command, stdout=output)
    keyhole.children.append(haproxy)
    wait_for(lambda: "check passed" in log.read_text(), "a health check")
    assert dial_from(server, WELCOME, front).fetch().status == 200
    assert dial_from(server, STRANGER, front).is_shut_out()
    assert refusals(keyhole, server) == [("client-not-allowed", STRANGER)]


def test_a_header_must_be_exactly_as_specified(keyhole):
    good = binary_header(WELCOME)
    headers = [
        *(
            f"PROXY {rest}".encode()
            for rest in [
                f"TCP4 {WELCOME} 127.0.0.1 1 2\n",
                f"TCP4 {WELCOME} 127.0.0.1 1 2 \r\n",
                f"TCP4  {WELCOME} 127.0.0.1 1 2\r\n",
                f"TCP4 {WELCOME} 127.0.0.1 01 2\r\n",
                f"TCP4 {WELCOME} 127.0.0.1 1 65536\r\n",
                f"TCP4 {WELCOME} 127.0.0.1 1\r\n",
                f"TCP4 {WELCOME} ::1 1 2\r\n",
                f"TCP6 {WELCOME} 127.0.0.1 1 2\r\n",
                f"UDP4 {WELCOME} 127.0.0.1 1 2\r\n",
                "TCP4 127.0.01.1 127.0.0.1 1 2\r\n",
                f"UNKNOWN {'x' * 92}\r\n",
            ]
        ),
        *(good[:12] + bytes([command]) + good[13:] for command in (0x11, 0x22)),
        *(good[:13] + bytes([protocol]) + good[14:] for protocol in (0x41, 0x13, 0x21)),
        binary_header(WELCOME, b"\4\0\3ab"),
        binary_header(WELCOME, b"\4\x10\0" + bytes(4096)),
    ]
    server = keyhole.serve(*BEHIND_BALANCER)
    for header in headers:
        assert dial_from(server, BALANCER).is_shut_out(header), header
    assert refusals(keyhole, server) == [("malformed", BALANCER)] * len(headers)


def test_records_name_the_client_whichever_child_writes_them(keyhole, path, origin):
    server = keyhole.serve(*BEHIND_BALANCER)
    client = dial_from(server, BALANCER)
    client.send(binary_header(WELCOME))
    assert client.tunnel(f"{HOST}:443").status == 200
    client.start_tls(trusting(server.ca), HOST)
    assert client.get().status == 200
    assert keyhole.records(1)[0]["client"] == WELCOME


@pytest.mark.parametrize("awaited", ["header", "handshake"])
def test_silent_arrivals_make_way_for_a_client(keyhole, folder, authority, awaited):
    limit(keyhole, resource.RLIMIT_NOFILE, 256)  # This makes 144 client slots.
    flags = BEHIND_BALANCER if awaited == "header" else write_identity(folder, authority)
    server = keyhole.serve("--tickets", *flags)
    for _ in range(200):
        dial_from(server, BALANCER)
    client = dial_from(server, BALANCER)
    if awaited == "header":
        client.send(text_header(WELCOME))
    else:
        client.start_tls(verifying(authority), "127.0.0.1")
    assert client.fetch().status == 407


def test_each_connection_is_counted_once_whether_or_not_it_is_admitted(keyhole, allowed):
    monitor = Monitor()
    server = keyhole.serve(*BEHIND_BALANCER, *monitor.flags)
    assert dial_from(server, STRANGER).is_shut_out()
    assert dial_from(server, BALANCER).is_shut_out(text_header(STRANGER))
    assert dial_from(server, WELCOME).fetch().status == 200
    assert monitor.scrape()["connections_total"] == 3
