"""What /metrics says after known traffic, and that no client of the proxy can reach it."""

import re
import subprocess
from pathlib import Path

import pytest

from lab import HOST, OTHER_HOST, OWN_ADDRESS, namespace, wait_for
from lab.approvals import Operator
from lab.guest import INTERFACE, ROUTER, Guest
from lab.monitoring import Monitor
from lab.reloading import begin_reload, key, reload
from lab.tunnels import RawServer

pytestmark = pytest.mark.any_user

BLOCKED = (403, "address-blocked")
EVERYWHERE = ["0.0.0.0/0", "::/0"]
MANUAL = Path(__file__).parents[3] / "docs" / "metrics.md"


@pytest.fixture
def monitor():
    return Monitor()


def decisions(decision, reason, policy="policy"):
    return f'decisions_total{{policy="{policy}",decision="{decision}",reason="{reason}"}}'


def counted(samples, prefix):
    return {name: value for name, value in samples.items() if name.startswith(prefix) and value}


def test_known_traffic_gives_exact_values(keyhole, policy, origin, dns, monitor):
    secret = policy.secret()
    policy.allow(OTHER_HOST, "gone.example.com")
    dns.zone["gone.example.com"] = ["11.0.0.99"]
    server = keyhole.serve(*monitor.flags, "--workers", "2")
    monitor.check_format()
    assert server.connect().request("POST", "/", key(secret), b"12345").body == b"ok"
    assert server.connect(OTHER_HOST).request("POST", "/", (), b"123").body == b"ok"
    client = server.dial()
    assert client.get("http://" + "x" * 70_000).outcome == (414, "too-large")
    client = server.dial()
    assert client.get(f"https://{HOST}/", {"X": "x" * 70_000}).outcome == (431, "too-large")
    assert server.get(host="gone.example.com").outcome == (502, "connect-failed")
    for number in range(3):
        assert server.get(f"/{number}", host=f"host{number}.example.com").status == 403
    records = keyhole.records(8)

    samples = monitor.scrape()
    assert counted(samples, "decisions") == {
        decisions("allow", "none"): 2,
        decisions("allow", "connect-failed"): 1,
        decisions("deny", "not-allowed"): 3,
        decisions("deny", "too-large"): 2,
    }
    assert counted(samples, "transferred") == {
        'transferred_bytes_total{policy="policy",direction="up"}': 8,
        'transferred_bytes_total{policy="policy",direction="down"}': 4,
    }
    durations = [each["duration_ms"] for each in records if each["decision"] == "allow"]
    assert samples["request_duration_seconds_count"] == 3
    assert samples["request_duration_seconds_sum"] * 1000 == pytest.approx(sum(durations), abs=0.3)
    for name, count in samples.items():
        if bound := re.search('{le="(.*)"', name):
            limit = float(bound[1]) * 1000
            # The log rounds to a tenth of a millisecond.
            assert sum(each < limit - 0.1 for each in durations) <= count
            assert sum(each <= limit + 0.1 for each in durations) >= count
    version = keyhole.command("--version").stdout.split()[1]
    assert samples[f'build_info{{version="{version}"}}'] == samples["ready"] == 1
    assert samples["connections_total"] == 8
    assert not any("example" in name for name in samples)
    monitor.check_format()

    families = re.findall(r"# TYPE (\w+)", monitor.get("/metrics")[1])
    assert sorted(families) == sorted(re.findall(r"(?m)^\| `(keyhole_\w+)", MANUAL.read_text()))


def test_connections_are_counted_through_tunnels_and_a_restart(keyhole, policy, monitor):
    echo = RawServer()
    echo.listen(7000)
    policy.allow(f"tcp://{HOST}:7000")
    server = keyhole.serve(*monitor.flags, "--workers", "2")
    tunnel, *idle = [server.dial() for _ in range(4)]
    assert tunnel.tunnel(f"{HOST}:7000").status == 200
    tunnel.send(b"ping")
    tunnel.read_until(b"ping")
    monitor.await_value("connections_open", 4)

    wait_for(lambda: any(each.get("event") == "open" for each in keyhole.audit_lines()), "5 s")
    assert counted(monitor.scrape(), "decisions") == {}
    tunnel.close()
    echo.close()
    monitor.await_value(decisions("allow", "none"), 1)
    monitor.await_value("connections_open", 3)
    assert monitor.scrape()["request_duration_seconds_count"] == 0

    server.kill_child("proxy")
    monitor.await_value('restarts_total{role="proxy"}', 1)
    assert counted(monitor.scrape(), "connections") == {"connections_total": 4}
    server.dial()
    monitor.await_value("connections_open", 1)
    assert monitor.scrape()["connections_total"] == 5


def test_reloads_refreshes_and_approvals_are_counted(keyhole, policy, origin, monitor):
    secret = policy.secret()
    policy.document["ask"] = [f"{HOST}/held"]
    server = keyhole.serve(*monitor.flags)
    monitor.await_value('secret_refreshes_total{outcome="ok"}', 1)
    client = server.connect()
    client.begin("GET", "/held")
    monitor.await_value("approvals_waiting", 1)
    Operator(keyhole).settle()
    assert client.read_reply().status == 200
    assert monitor.scrape()["approvals_waiting"] == 0

    reload(server)
    secret.file.unlink()
    policy.allow(OTHER_HOST)
    for _ in range(2):
        assert "not reloaded" in begin_reload(server)()
    samples = monitor.scrape()
    assert samples['secret_refreshes_total{outcome="failed"}'] == 2
    assert counted(samples, "reloads") == {
        'reloads_total{outcome="ok"}': 1,
        'reloads_total{outcome="failed"}': 2,
    }


def test_the_manuals_alerts_are_valid_rules(folder):
    rules = folder / "rules.yaml"
    rules.write_text(re.search(r"(?s)```yaml\n(groups:.*?)```", MANUAL.read_text())[1])
    result = subprocess.run(["promtool", "check", "rules", rules], capture_output=True, text=True)
    assert result.returncode == 0, result


@pytest.mark.parametrize("listen", ["127.0.0.1", "[::]"])
def test_no_policy_opens_the_port_to_the_proxy_or_the_broker(keyhole, policy, origin, dns, listen):
    monitor = Monitor(listen)
    port = monitor.port
    raw = "raw.example.com"
    policy.secret(to=[f"{HOST}:{port}"])
    policy.allow(f"http://{OTHER_HOST}:{port}", f"tcp://{raw}:{port}", f"http://{OTHER_HOST}:8099")
    policy.upstream["private"] = {"*.example.com": EVERYWHERE}
    # As a control: the same policy does open another port of this machine.
    origin.listen(OWN_ADDRESS, 8099, tls=False)
    addresses = ["127.0.0.1", "127.0.0.2", "0.0.0.0", OWN_ADDRESS, "::1", "::", "::ffff:127.0.0.1"]
    dns.zone.update(dict.fromkeys((HOST, OTHER_HOST, raw), addresses))
    server = keyhole.serve(*monitor.flags)

    assert server.dial(f"{OTHER_HOST}:8099").get(f"http://{OTHER_HOST}:8099/").body == b"ok"
    for scheme, host in [("http", OTHER_HOST), ("https", HOST)]:
        reply = server.dial(f"{host}:{port}").get(f"{scheme}://{host}:{port}/metrics")
        assert reply.outcome == BLOCKED and b"--metrics" in reply.body
    assert server.dial().tunnel(f"{raw}:{port}").outcome == BLOCKED


def test_the_port_is_out_of_reach_from_behind_a_gateway(keyhole, policy, dns):
    monitor = Monitor("0.0.0.0")
    authority = f"{HOST}:{monitor.port}"
    policy.allow(f"http://{authority}")
    policy.upstream["private"] = {HOST: EVERYWHERE}
    dns.zone[HOST] = [ROUTER]
    guest = Guest("veth")
    try:
        with namespace.administering():
            server = keyhole.serve("--gateway", INTERFACE, *monitor.flags)
        assert monitor.get("/healthz")[0] == 200
        assert guest.dial(ROUTER, monitor.port, authority).get("/metrics").outcome == BLOCKED
        server.stop()
    finally:
        guest.remove()
