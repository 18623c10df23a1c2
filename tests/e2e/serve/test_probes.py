"""/healthz, /readyz and --drain-delay, and what their port does with bad clients."""

import select
import signal
import socket

import pytest

from lab import HOST, wait_for
from lab.faults import fetch, small_disk
from lab.keyhole import Server
from lab.monitoring import Monitor
from lab.reloading import Gate
from lab.tunnels import receive

pytestmark = pytest.mark.any_user

OK, DRAINING = (200, "ok\n"), (503, "draining\n")
CLIENT_LIMIT, HEAD_LIMIT = 64, 8192


@pytest.fixture
def monitor():
    return Monitor()


def is_refused(server):
    with socket.socket() as probe:
        return probe.connect_ex(server.address) != 0


def test_new_clients_are_served_until_a_second_signal(keyhole, policy, origin, monitor):
    policy.allow(HOST)
    server = keyhole.serve(*monitor.flags, "--drain-delay", "1h")
    assert (monitor.get("/healthz"), monitor.get("/readyz")) == (OK, OK)

    server.process.terminate()
    wait_for(lambda: monitor.get("/readyz") == DRAINING, "/readyz to fail")
    assert server.get().body == b"ok"
    upload = server.connect()
    upload.send(upload.encode("POST", body=b"first second")[:-6])
    wait_for(lambda: len(origin.requests) == 2, "the upload to begin")

    server.process.terminate()
    wait_for(lambda: is_refused(server), "the drain")
    assert (monitor.get("/healthz"), monitor.get("/readyz")) == (OK, DRAINING)
    upload.send(b"second")
    assert upload.read_reply().status == 200


@pytest.mark.parametrize(
    "delay, number", [("50ms", signal.SIGTERM), ("0s", signal.SIGTERM), ("1h", signal.SIGINT)]
)
def test_one_signal_is_enough(keyhole, delay, number):
    server = keyhole.serve("--drain-delay", delay)
    server.process.send_signal(number)
    server.wait()


def test_only_a_known_request_line_is_answered(keyhole, monitor):
    keyhole.serve(*monitor.flags)
    padded = b"GET /healthz HTTP/1.1\r\nX: ".ljust(HEAD_LIMIT - 4, b"x")
    for request, status, ending in [
        (b"GET /readyz HTTP/1.0\r\n\r\n", 200, b"\r\n\r\nok\n"),
        (b"HEAD /readyz?verbose HTTP/1.1\r\nHost: x\r\n\r\n", 200, b"\r\n\r\n"),
        (padded + b"\r\n\r\n", 200, b"ok\n"),
        (padded + b"xxxx", 431, b"/readyz\n"),
        (b"GET /healthz/ HTTP/1.1\r\n\r\n", 404, b"/readyz\n"),
        (b"GET http://x/metrics HTTP/1.1\r\n\r\n", 404, b"/readyz\n"),
        (b"POST /metrics HTTP/1.1\r\n\r\n", 405, b"/readyz\n"),
        (b"PRI * HTTP/2.0\r\n\r\n", 400, b"/readyz\n"),
        (b"\0\xff\r\n\r\n", 400, b"/readyz\n"),
    ]:
        with monitor.dial() as client:
            client.sendall(request)
            reply = receive(client)
        assert reply.startswith(b"HTTP/1.1 %d " % status) and reply.endswith(ending), request[:40]


def test_idle_clients_give_way_to_a_probe_and_then_time_out(keyhole, monitor):
    keyhole.serve(*monitor.flags)
    idle = [monitor.dial() for _ in range(CLIENT_LIMIT)]
    assert monitor.get("/healthz") == OK
    assert select.select([idle[0]], [], [], 0)[0], "the oldest should be closed already"
    for client in idle:
        with client:
            assert client.recv(1) == b""


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--metrics", "localhost:9090"], "--metrics: "),
        (["--metrics", "127.0.0.1"], "--metrics: "),
        (["--metrics", "127.0.0.1:1", "--metrics", "127.0.0.1:2"], "--metrics is given twice"),
        (["--drain-delay", "5"], '"5" is not a duration'),
    ],
)
def test_a_bad_flag_is_named(keyhole, flags, message):
    result = keyhole.command("serve", *flags)
    assert result.returncode == 2 and message in result.stderr, result


def test_a_port_in_use_stops_the_start(keyhole, monitor):
    with socket.create_server(("127.0.0.1", monitor.port)):
        result = keyhole.command("serve", "--listen", f"127.0.0.2:{monitor.port}", *monitor.flags)
    assert result.returncode == 1 and "--metrics: cannot listen on" in result.stderr, result


def test_it_is_alive_but_not_ready_until_its_secrets_have_loaded(keyhole, policy, monitor):
    gate = Gate(policy, policy.secret(source="command"))
    gate.close()
    server = Server(keyhole, ("--workers", "1", *monitor.flags))
    keyhole.servers.append(server)
    gate.await_helper()
    assert (monitor.get("/healthz"), monitor.get("/readyz")) == (OK, (503, "starting\n"))
    gate.open()
    server.wait_until_ready()
    assert monitor.get("/readyz") == OK


def test_it_is_not_ready_while_a_child_is_down(keyhole, monitor):
    server = keyhole.serve(*monitor.flags)
    authority = keyhole.state / "ca" / "key.pem"
    key = authority.read_bytes()
    authority.write_bytes(b"not a key")
    server.kill_child("broker")
    wait_for(lambda: "restarting" in server.output, "the restart")
    assert monitor.get("/readyz") == (503, "the broker is restarting\n")
    assert (monitor.get("/healthz"), monitor.scrape()["ready"]) == (OK, 0)

    authority.write_bytes(key)
    wait_for(lambda: monitor.get("/readyz") == OK, "the broker to come back")
    server.expected_restarts = server.output.count("restarting")
    assert monitor.scrape()['restarts_total{role="broker"}'] == server.expected_restarts


def test_it_is_not_ready_while_the_log_cannot_be_written(keyhole, monitor):
    disk = keyhole.folder / "disk"
    with small_disk(disk):
        keyhole.audit = disk / "audit.jsonl"
        server = keyhole.serve(*monitor.flags)
        with pytest.raises(OSError):
            (disk / "filler").write_bytes(bytes(1 << 20))
        for _ in range(3):  # The file's last page has room for less.
            fetch(server, "/" + "x" * 2000)
        unready = (503, "the audit log cannot be written\n")
        wait_for(lambda: monitor.get("/readyz") == unready, "/readyz to fail")
        (disk / "filler").unlink()
        wait_for(lambda: monitor.get("/readyz") == OK, "/readyz to recover")
        server.stop()
