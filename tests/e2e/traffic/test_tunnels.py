"""tls:// and tcp:// rules: by CONNECT, under `keyhole run` and behind a gateway."""

import contextlib
import json
import os
import signal
import socket
import ssl
import struct
import subprocess
import threading
from pathlib import Path

import pytest

from lab import HOST, ORIGIN_IPV4, ORIGIN_IPV6, OTHER_HOST, OWN_ADDRESS
from lab import namespace, wait_for
from lab.daemons import AS_ORDINARY_USER, ordinary_server
from lab.guest import INTERFACE, ROUTER, STUB_ADDRESS, Guest
from lab.tunnels import BANNER, FAREWELL, RawServer, client_hello, finish, receive

pytestmark = pytest.mark.any_user

PORT = 7000
RULE = f"tcp://{HOST}:{PORT}"
ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"
ACCESS_DENIED = b"\x15\3\3\0\2\2\x31"


@pytest.fixture
def raw():
    with contextlib.closing(RawServer()) as server:
        server.listen(PORT)
        yield server


def connect(server, host=HOST, early=b""):
    connection = server.dial().socket
    connection.sendall(f"CONNECT {host}:{PORT} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode() + early)
    assert receive(connection, len(ESTABLISHED)) == ESTABLISHED
    return connection


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


@pytest.mark.leakcheck
def test_tcp_carries_bytes_both_ways_and_is_recorded_once(keyhole, policy, raw):
    policy.allow(RULE)
    server = keyhole.serve()
    connection = connect(server, early=b"early")
    assert receive(connection, len(BANNER) + 5) == BANNER + b"early"

    data = os.urandom(16 << 20)
    sender = threading.Thread(target=connection.sendall, args=(data,))
    sender.start()
    assert receive(connection, len(data)) == data
    sender.join()
    assert finish(connection) == FAREWELL

    server.stop()
    [record] = keyhole.records(1)
    expected = {"decision": "allow", "reason": None, "rule": RULE, "scheme": "tcp", "host": HOST}
    expected |= {"port": PORT, "address": ORIGIN_IPV4, "method": None, "status": None}
    expected |= {"bytes_up": len(data) + 5, "bytes_down": len(BANNER + data + FAREWELL) + 5}
    assert {key: record[key] for key in expected} == expected


@pytest.mark.leakcheck
def test_origins_half_close_and_resets_carry_over(keyhole, policy, raw):
    policy.allow(RULE)
    server = keyhole.serve()
    heard = []

    def listen_only(connection):
        connection.shutdown(socket.SHUT_WR)
        try:
            heard.append(receive(connection))
        except ConnectionResetError:
            heard.append("reset")

    raw.handler = listen_only
    for count, end in enumerate((lambda each: finish(each, b"still heard"), reset), 1):
        connection = connect(server)
        assert receive(connection) == b""
        end(connection)
        wait_for(lambda: len(heard) == count, "the origin to hear")
    assert heard == [b"still heard", "reset"]

    raw.handler = lambda connection: (connection.recv(1), reset(connection))
    with pytest.raises(ConnectionResetError):
        receive(connect(server, early=b"x"))


@pytest.mark.leakcheck
def test_what_follows_urgent_data_arrives(keyhole, policy, raw):
    policy.allow(RULE)
    connection = connect(keyhole.serve())
    connection.send(b"before!", socket.MSG_OOB)
    connection.sendall(b"after")
    assert receive(connection, len(BANNER) + 11) == BANNER + b"beforeafter"

    # Corked, the end arrives along with the urgent byte, and must not be taken for all there is.
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
    connection.send(b"!", socket.MSG_OOB)
    assert finish(connection, b"last") == b"last" + FAREWELL


def test_stalled_tunnel_holds_back_its_sender_and_no_other(keyhole, policy, raw):
    policy.allow(RULE)
    server = keyhole.serve()
    stalled = connect(server)
    stalled.settimeout(0.2)
    sent = 0
    with pytest.raises(TimeoutError):
        while sent < 1 << 28:
            sent += stalled.send(bytes(1 << 20))
    assert finish(connect(server)) == BANNER + FAREWELL
    stalled.settimeout(None)
    assert finish(stalled) == BANNER + bytes(sent) + FAREWELL


@pytest.mark.leakcheck
def test_connect_to_a_tcp_host_is_answered_with_the_outcome(keyhole, policy, dns, raw):
    dns.zone["inside.example.com"] = ["10.0.0.5"]
    raw.listen(PORT, "10.0.0.5")
    policy.allow(f"tcp://{HOST}:7001", f"tcp://inside.example.com:{PORT}")
    policy.allow(f"tcp://{OTHER_HOST}:{PORT}")
    policy.deny(OTHER_HOST)
    server = keyhole.serve()
    for authority, outcome in {
        f"{HOST}:{PORT}": (403, "not-allowed"),
        f"{OTHER_HOST}:{PORT}": (403, "denied"),
        f"inside.example.com:{PORT}": (403, "address-blocked"),
        f"{HOST}:7001": (502, "connect-failed"),
    }.items():
        assert server.dial().tunnel(authority).outcome == outcome
    assert server.dial().get(f"tcp://{HOST}:7001/").outcome == (400, "malformed")
    assert [each["decision"] for each in keyhole.records(5)].count("allow") == 1
    assert raw.reached == []


def test_silence_resets_a_tunnel(keyhole, policy, raw):
    policy.allow(RULE)
    policy.timeouts(reply="200ms")
    with pytest.raises(ConnectionResetError):
        receive(connect(keyhole.serve()))
    assert [(each["decision"], each["reason"]) for each in keyhole.records(1)] == [
        ("allow", "timeout")
    ]


def test_no_tunnel_opens_while_the_log_is_failing(keyhole, policy, raw):
    policy.allow(RULE)
    os.mkfifo(keyhole.audit)
    reader = os.open(keyhole.audit, os.O_RDONLY | os.O_NONBLOCK)
    server = keyhole.serve()
    server.expected_status = 1
    os.close(reader)
    wait_for(lambda: is_refused_unlogged(server), "the log to fail")


def is_refused_unlogged(server):
    client = server.dial()
    outcome = client.tunnel(f"{HOST}:{PORT}").outcome
    client.close()
    return outcome == (503, "audit-failed")


def test_run_ends_though_an_origin_keeps_its_side_open(keyhole, policy, raw):
    policy.allow(RULE)
    finished = threading.Event()
    raw.handler = lambda connection: (connection.sendall(BANNER), finished.wait())
    script = f"import socket; socket.create_connection(('{HOST}', {PORT})).recv(100)"
    result = keyhole.run("/usr/bin/python3", "-c", script)
    finished.set()
    assert (result.returncode, result.stderr) == (0, "")
    assert [each["bytes_down"] for each in keyhole.records(1)] == [len(BANNER)]


def test_draining_lets_a_tunnel_finish(keyhole, policy, raw):
    policy.allow(RULE)
    server = keyhole.serve()
    connection = connect(server)
    server.process.send_signal(signal.SIGTERM)

    def has_stopped_listening():
        with socket.socket() as probe:
            return probe.connect_ex(server.address) != 0

    wait_for(has_stopped_listening, "the drain")
    assert finish(connection, b"late") == BANNER + b"late" + FAREWELL
    server.wait()
    assert [each["reason"] for each in keyhole.records(1)] == [None]


def test_tls_is_not_decrypted_unless_its_host_is_denied(keyhole, policy, authority, origin):
    policy.allow("tls://*.example.com")
    policy.deny(OTHER_HOST)
    server = keyhole.serve()
    client = server.dial()
    assert client.tunnel(f"{HOST}:443").status == 200
    client.start_tls(ssl.create_default_context(cadata=authority.pem.decode()), HOST)
    assert client.get().outcome == (200, None)
    client.close()
    assert (keyhole.records(1)[0]["scheme"], origin.only_request.server_name) == ("tls", HOST)
    assert server.get(host=OTHER_HOST).outcome == (403, "denied")


@pytest.mark.leakcheck
def test_tls_needs_its_own_name_in_the_clear(keyhole, policy, raw):
    policy.allow(f"tls://{HOST}:{PORT}", f"tls://{OTHER_HOST}:{PORT}")
    server = keyhole.serve()
    hellos = [client_hello(None), client_hello(OTHER_HOST), client_hello("stranger.test")]
    hellos += [client_hello(HOST, kind + b"\0\1\0") for kind in (b"\xfe\x0d", b"\xff\xce")]
    for hello in hellos:
        assert finish(connect(server), hello) == ACCESS_DENIED
    cleartext = f"GET / HTTP/1.1\r\nHost: {HOST}:{PORT}\r\n\r\n".encode()
    assert finish(connect(server), cleartext).startswith(b"HTTP/1.1 403")
    reasons = ["host-mismatch"] * len(hellos) + ["not-allowed"]
    assert [each["reason"] for each in keyhole.records(len(reasons))] == reasons
    assert raw.reached == []

    for record_size in (1, 7, 16384):
        hello = client_hello(HOST.upper(), record_size=record_size)
        connection = connect(server)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in hello:
            connection.send(bytes([byte]))
        assert finish(connection, b"more") == BANNER + hello + b"more" + FAREWELL


SANDBOXED = """
import json, socket, ssl, sys
def talk(host, port):
    try:
        with socket.create_connection((host, port), 20) as connection:
            banner = connection.recv(100)
            connection.shutdown(socket.SHUT_WR)
            return (banner + connection.makefile("rb").read()).decode()
    except ConnectionError:
        return None
def issuer(host, port, **trust):
    context = ssl.create_default_context(**trust)
    plain = socket.create_connection((host, port), 20)
    with context.wrap_socket(plain, server_hostname=host) as connection:
        return connection.getpeercert()["issuer"]
socket.create_server(("127.0.0.1", 7000))
assert issuer("api.example.com", 8443) != issuer("pinned.example.com", 443, cadata=sys.argv[2])
print(json.dumps([talk(*each) for each in json.loads(sys.argv[1])]))
"""


def test_run_tells_tcp_hosts_apart_by_address(keyhole, policy, dns, raw, origin, authority):
    dns.zone[OTHER_HOST] = ["11.0.0.11"]
    allowed = {HOST: ORIGIN_IPV4, OTHER_HOST: "11.0.0.11", "11.0.0.12": "11.0.0.12"}
    allowed[ORIGIN_IPV6] = ORIGIN_IPV6
    for host, address in allowed.items():
        policy.allow(f"tcp://[{host}]:{PORT}" if ":" in host else f"tcp://{host}:{PORT}")
        if host != HOST:
            raw.listen(PORT, address)
    origin.listen(ORIGIN_IPV4, 8443)
    policy.allow(f"{HOST}:8443", "tls://pinned.example.com", f"tcp://denied.example.com:{PORT}")
    policy.allow(f"tcp://{OTHER_HOST}:7001")
    policy.deny("denied.example.com")
    refused = [(HOST, 7001), ("third.example.com", PORT), (ORIGIN_IPV4, PORT)]
    refused += [("denied.example.com", PORT), (OTHER_HOST, 7001)]
    dialled = json.dumps([(host, PORT) for host in allowed] + refused)

    result = keyhole.run("/usr/bin/python3", "-c", SANDBOXED, dialled, authority.pem.decode())
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == [(BANNER + FAREWELL).decode()] * 4 + [None] * len(refused)
    assert raw.reached == [(address, PORT) for address in allowed.values()]
    assert f"port 7001 of {HOST}: not-allowed" in result.stderr
    assert f"refused tcp://denied.example.com:{PORT}: denied" in result.stderr
    assert f"failed tcp://{OTHER_HOST}:7001: connect-failed" in result.stderr


def test_gateway_gives_a_tcp_host_an_address_of_its_own(keyhole, policy, raw):
    policy.allow(RULE)
    guest = Guest("veth")
    try:
        with namespace.administering():
            keyhole.serve("--gateway", INTERFACE)
        resolver = guest.socket(socket.SOCK_DGRAM)
        question = b"\3API\7example\3com\0\0\1\0\1"
        resolver.sendto(struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + question, (ROUTER, 53))
        address = socket.inet_ntoa(resolver.recv(512)[-4:])
        assert finish(guest.dial(address, PORT).socket) == BANNER + FAREWELL
        for elsewhere in (STUB_ADDRESS, ORIGIN_IPV4):
            with pytest.raises(ConnectionError):
                guest.dial(elsewhere, PORT).socket.recv(1)
        assert len(raw.reached) == 1
    finally:
        guest.remove()


def test_explain_and_check_know_tunnels(keyhole, policy):
    policy.allow(RULE, f"tls://{OTHER_HOST}")
    rules = {
        RULE: RULE,
        f"https://{HOST}:{PORT}/x": RULE,
        f"tls://{OTHER_HOST}": f"tls://{OTHER_HOST}",
        f"https://{OTHER_HOST}/x": f"tls://{OTHER_HOST}",
        f"http://{OTHER_HOST}:443/": None,
        f"tcp://{OTHER_HOST}:443": None,
        f"tcp://{HOST}": None,
        f"{RULE}/path": None,
    }
    result = keyhole.command("explain", "-c", policy.write(), "--json", *rules)
    assert [json.loads(line)["rule"] for line in result.stdout.splitlines()] == [*rules.values()]
    advice = keyhole.command("explain", "-c", policy.write(), f"tcp://{HOST}:22").stdout
    assert f"--allow 'tcp://{HOST}:22'" in advice
    check = keyhole.command("check", "-c", policy.write())
    assert (check.returncode, (check.stdout + check.stderr).count("domain fronting")) == (0, 1)


@pytest.mark.clients
def test_ssh_works_under_run(keyhole, policy, server_folder):
    host_key, user_key = server_folder / "host", keyhole.work / "identity"
    generate = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f"]
    subprocess.run([*AS_ORDINARY_USER, *generate, host_key], check=True)
    subprocess.run([*generate, user_key], check=True)
    (server_folder / "authorized").write_text(user_key.with_suffix(".pub").read_text())
    known = f"[{HOST}]:2222 {host_key.with_suffix('.pub').read_text()}"
    (keyhole.work / "known").write_text(known)
    policy.allow(f"tcp://{HOST}:2222")

    sshd = ["/usr/sbin/sshd", "-Def/dev/null", "-p2222", "-h", host_key, "-oPidFile=none"]
    sshd += ["-oStrictModes=no", f"-oAuthorizedKeysFile={server_folder}/authorized"]
    ssh = ["ssh", "-p2222", "-iidentity", "-oUserKnownHostsFile=known", "-oBatchMode=yes"]
    with ordinary_server(ORIGIN_IPV4, 2222, *sshd):
        result = keyhole.run(*ssh, f"tester@{HOST}", "tr a-z A-Z", input="through the keyhole\n")
    assert (result.returncode, result.stdout) == (0, "THROUGH THE KEYHOLE\n"), result.stderr
    assert [each["rule"] for each in keyhole.records(1)] == [f"tcp://{HOST}:2222"]


@pytest.mark.clients
def test_psql_works_under_run(keyhole, policy, server_folder):
    programs, data = max(Path("/usr/lib/postgresql").glob("*/bin")), server_folder / "data"
    initdb = [*AS_ORDINARY_USER, programs / "initdb", "--no-sync", "-Atrust", "-Utester", data]
    subprocess.run(initdb, check=True, cwd="/", env={})
    (data / "pg_hba.conf").write_text(f"host all all {OWN_ADDRESS}/32 trust\n")
    policy.allow(f"tcp://{HOST}:5432")

    with ordinary_server(
        ORIGIN_IPV4, 5432, programs / "postgres", "-D", data, "-h0.0.0.0", "-F", "-k", ""
    ):
        wait_for(lambda: "ready" in (data / "postmaster.pid").read_text(), "postgres")
        result = keyhole.run("psql", "-h", HOST, "-Utester", "-Atc", "select 6 * 7", "postgres")
    assert (result.returncode, result.stdout) == (0, "42\n"), result.stderr
    assert [each["rule"] for each in keyhole.records(1)] == [f"tcp://{HOST}:5432"]
