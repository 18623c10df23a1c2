"""Red takes all that it can get of something, and blue is still served."""

import base64
import contextlib
import resource
import signal
import threading

import pytest

from lab import DEADLINE, HOST, OTHER_HOST, http1, wait_for
from lab.dns import SILENT
from lab.faults import limit
from lab.tunnels import client_hello

pytestmark = pytest.mark.any_user

OK, OVERLOADED, REFUSED = (200, None), (503, "overloaded"), (403, "not-allowed")
DESCRIPTORS = 256  # This makes 144 client slots, 108 of them for tenants, and 64 open requests.


@pytest.fixture(autouse=True)
def policies(red, blue, origin):
    for tenant in (red, blue):
        tenant.policy.allow("http://*.example.com", f"http://{HOST}")


def fill(tenant, attempts):
    """The connections that were served, which stay open, and the first refusal."""
    clients = []
    for _ in range(attempts):
        client = tenant.dial()
        if (reply := client.get()).outcome != OK:
            return clients, reply
        clients.append(client)
    pytest.fail("nothing was refused")


@pytest.mark.threads
def test_the_connection_cap_is_exact_across_workers(team, red, blue):
    team.serve("--tenant-connections", "5", "--workers", "3")
    clients, refusal = fill(red, 10)
    assert (len(clients), refusal.outcome) == (5, OVERLOADED)
    assert b"--tenant-connections" in refusal.body
    assert len(fill(blue, 10)[0]) == 5
    clients.pop().close()

    def is_served():
        # Left open, a connection that was just refused could take the slot that comes free.
        with contextlib.closing(red.dial()) as client:
            return client.get().outcome == OK

    wait_for(is_served, "room for one more")


def test_holders_of_one_policy_have_a_cap_each(team, keyhole):
    server = team.serve("--tickets", "--tenant-connections", "2")

    def issue(name):
        result = keyhole.command("ticket", "issue", "--policy=red", f"--name={name}", "--ttl=1h")
        return base64.b64encode(f"agent:{result.stdout.strip()}".encode()).decode()

    def visit(login):
        client = server.dial()
        fields = {"Host": f"{HOST}:80", "Proxy-Authorization": f"Basic {login}"}
        client.send(http1.encode(f"CONNECT {HOST}:80 HTTP/1.1", fields))
        assert client.read_head().status == 200
        return client.get().outcome

    first, renewed, other = issue("one"), issue("one"), issue("two")
    assert [visit(each) for each in (first, renewed, renewed, other)] == [OK, OK, OVERLOADED, OK]


def test_neither_a_tenant_nor_silent_strangers_take_all_client_slots(team, red, blue, keyhole):
    limit(keyhole, resource.RLIMIT_NOFILE, DESCRIPTORS)
    server = team.serve()
    clients, refusal = fill(red, 150)
    assert (len(clients), refusal.outcome) == (54, OVERLOADED)
    silent = [dial() for dial in (red.dial, server.dial) for _ in range(150)]
    assert silent[-30].read_to_end() == b""
    assert blue.dial().get().outcome == OK
    assert clients[0].get().outcome == OK


def test_a_tenant_gets_half_of_the_open_requests(team, red, blue, keyhole, origin):
    release = threading.Event()

    def answer_late(stream, request):
        release.wait(DEADLINE)
        stream.close()

    origin.routes["/slow"] = answer_late
    limit(keyhole, resource.RLIMIT_NOFILE, DESCRIPTORS)
    team.serve()
    for _ in range(32):
        red.dial().begin(target="/slow")
    wait_for(lambda: len(origin.requests) == 32, "the slow requests")
    assert (red.dial().get().outcome, blue.dial().get().outcome) == (OVERLOADED, OK)
    release.set()
    wait_for(lambda: red.dial().get().outcome == OK, "room for one more")


def test_a_policy_gets_half_of_the_look_ups(team, red, blue, dns):
    names = [f"n{number}.example.com" for number in range(256)]
    red.policy.secret(to=[OTHER_HOST])
    dns.zone.update(dict.fromkeys(names, SILENT))
    red.policy.timeouts(connect="1s")  # A look-up outlasts its request, and goes on counting.
    team.serve()
    for name in names:
        red.dial(host=name).begin()
    wait_for(lambda: len(dns.names) == len(names), "the look-ups")
    assert (red.dial().get().outcome, blue.dial().get().outcome) == (OVERLOADED, OK)
    assert red.connect(OTHER_HOST).get().outcome == OK, "the broker's share"


def test_a_tenant_at_its_limit_leaves_the_others_theirs(team, red, blue):
    for tenant in (red, blue):
        tenant.policy.document["limits"] = [{"rule": f"http://{HOST}", "requests": 3, "per": "1h"}]
    team.serve()
    for tenant in (red, blue):
        clients, refusal = fill(tenant, 10)
        assert (len(clients), refusal.outcome) == (3, (429, "limit"))


def count_certificates(tenant, numbers):
    clients = [tenant.dial(443) for _ in numbers]
    for client, number in zip(clients, numbers, strict=True):
        client.send(client_hello(f"{tenant.name}{number}.example.org"))
    # This hello gets no further than an alert, but only a leaf starts TLS at all.
    count = sum(bool(client.socket.recv(1)) for client in clients)
    tenant.clients.close()
    return count


def test_each_policy_has_its_own_budget_for_certificates(team, red, blue):
    team.serve()
    batches = (range(start, start + 100) for start in range(0, 3000, 100))
    assert any(count_certificates(red, batch) < 100 for batch in batches)
    assert count_certificates(blue, range(100)) == 100


def test_a_flood_of_refusals_neither_stops_nor_hides_another_tenant(team, red, blue, keyhole):
    server = team.serve()
    client = red.dial(host="example.org")
    request = client.encode(target="/".ljust(2048, "x"))
    server.process.send_signal(signal.SIGSTOP)
    try:
        for _ in range(100):
            client.send(request * 50)
            assert {client.read_reply().outcome for _ in range(50)} == {REFUSED}
        assert blue.dial().get().outcome == OK
        assert blue.dial(host="example.org").get().outcome == REFUSED
    finally:
        server.process.send_signal(signal.SIGCONT)
    server.stop()
    lines = keyhole.audit_lines()
    assert [each["status"] for each in lines if each.get("policy") == "blue"] == [200, 403]
    lost = sum(int(each["detail"]) for each in lines if each.get("event") == "records-lost")
    kept = sum(each.get("count", 1) for each in lines if each.get("policy") == "red")
    assert lost > 0 and lost + kept == 5000
    assert sum(each.get("event") == "records-lost" for each in lines) < 5


def test_a_tenant_pays_for_the_windows_of_its_compressed_replies(team, red, blue, keyhole, origin):
    frame = b"\x28\xb5\x2f\xfd\x00\x68" + b"\x18\x00\x00ok."  # 8 MiB of window, and a raw block.
    coding = {"Content-Encoding": "zstd"}
    head = http1.encode("HTTP/1.1 200 OK", {**coding, "Transfer-Encoding": "chunked"})
    origin.routes["/open"] = head + http1.chunk(frame)
    origin.routes["/"] = http1.reply(frame + b"\x01\x00\x00", coding)
    for tenant in (red, blue):
        tenant.policy.secret()
    team.serve()
    for _ in range(16):
        red.connect().begin("GET", "/open")
    assert {each["reason"] for each in keyhole.records(5)} == {"overloaded"}
    assert blue.connect().get().body.startswith(frame)
