"""Under `keyhole run`, connections to ports that the policy does not name."""

import os
import signal
from subprocess import PIPE

import pytest

from lab import DEADLINE, HOST, ORIGIN_IPV4, ORIGIN_IPV6, OTHER_HOST, processes

PRELUDE = """
import socket, struct
def refused(host, port):
    try:
        socket.create_connection((host, port), 20)
    except ConnectionRefusedError:
        return
    raise SystemExit(f"{host}:{port} accepted")
"""


def run(keyhole, script):
    result = keyhole.run("/usr/bin/python3", "-c", PRELUDE + script)
    assert result.returncode == 0, result
    return result.stderr


def test_refused_connection_is_in_the_log_and_the_summary(keyhole):
    dialled = [(OTHER_HOST, 8443), (HOST, 22), (ORIGIN_IPV4, 5432), (ORIGIN_IPV6, 25)]
    summary = run(keyhole, f"for each in {dialled}: refused(*each)")
    records = keyhole.records(4)
    assert {(each["decision"], each["reason"], each["scheme"]) for each in records} == {
        ("deny", "not-allowed", "tcp")
    }
    assert sorted((each["port"], each["host"]) for each in records) == [
        (22, HOST),
        (25, f"[{ORIGIN_IPV6}]"),
        (5432, ORIGIN_IPV4),
        (8443, OTHER_HOST),
    ]
    advice = f"--allow tcp://{OTHER_HOST}:8443, or if it is HTTPS, --allow {OTHER_HOST}:8443"
    assert f"port 8443 of {OTHER_HOST}: not-allowed; allow it: {advice}\n" in summary
    assert f"port 22 of {HOST}: not-allowed; for SSH, allow it: --allow tcp://{HOST}:22" in summary
    assert f"port 5432 of {ORIGIN_IPV4}: not-allowed" in summary


def test_a_name_is_logged_only_if_no_other_has_its_address(keyhole, policy):
    policy.allow("*.example.com:8443")
    script = f"""
refused("{HOST}", 22)
refused("{OTHER_HOST}", 23)
"""
    run(keyhole, script)
    assert [each["host"] for each in keyhole.records(2)][1] is None


def test_names_whose_hashes_collide_are_told_apart(keyhole):
    script = """
names = [f"n{number}.example.com" for number in range(500)]
addresses = list(map(socket.gethostbyname, names))
assert len(set(addresses)) == len(names) and addresses == list(map(socket.gethostbyname, names))
"""
    run(keyhole, script)


@pytest.mark.not_under("vm", reason="a name does not lead to a server in the guest")
def test_the_commands_own_traffic_is_not_logged(keyhole):
    script = f"""
for host in ("127.0.0.1", "127.9.9.9", "::1", "0.0.0.0"):
    refused(host, 7000)
server = socket.create_server(("", 7001))
for host in ("127.0.0.1", "{HOST}"):
    client = socket.create_connection((host, 7001))
    accepted = server.accept()[0]
    accepted.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    accepted.close()
"""
    assert run(keyhole, script) == ""
    assert keyhole.records() == []


@pytest.mark.not_under("gvisor", "vm", reason="it reads the sandbox's own /proc/net")
def test_bulk_traffic_is_not_copied_to_the_proxy(keyhole):
    """With the proxy stopped, whatever the filter let through would stay queued."""
    script = f"""
import sys
print(flush=True), sys.stdin.readline()
server = socket.create_server(("::", 7001), family=socket.AF_INET6, dualstack_ipv6=True)
for host in ("127.0.0.1", "::1", "{ORIGIN_IPV4}", "{ORIGIN_IPV6}"):
    client = socket.create_connection((host, 7001))
    accepted = server.accept()[0]
    client.send(bytes(10000)), accepted.recv(1), accepted.close()
for name in ("raw", "raw6"):
    print(*(line.split()[4] for line in list(open("/proc/net/" + name))[1:]), flush=True)
"""
    arguments = keyhole.run_arguments("/usr/bin/python3", "-c", PRELUDE + script)
    child = keyhole.start(*arguments, stdin=PIPE, stdout=PIPE, text=True)
    child.stdout.readline()
    proxy = processes.descendant_named(child.pid, "keyhole-proxy")
    os.kill(proxy, signal.SIGSTOP)
    try:
        print(file=child.stdin, flush=True)
        queues = [child.stdout.readline(), child.stdout.readline()]
    finally:
        os.kill(proxy, signal.SIGCONT)
    child.communicate(timeout=DEADLINE)
    assert queues == ["00000000:00000000\n"] * 2


def test_port_scan_is_bounded_and_its_first_attempts_are_kept(keyhole):
    summary = run(keyhole, f"for port in range(2000, 7000): refused('{ORIGIN_IPV4}', port)")
    ports = [each["port"] for each in keyhole.records()]
    assert ports[:100] == list(range(2000, 2100))
    assert len(ports) < 1000  # The burst, and what the harness's longest run could earn.
    assert summary.count("\n") == 9 and "more refused connections in the audit log" in summary
