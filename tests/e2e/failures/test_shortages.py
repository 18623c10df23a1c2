"""Memory, locked memory, descriptors or client slots run short, and others are still served."""

import contextlib
import base64
import functools
import resource
import select
import ssl
import threading

import pytest

from lab import DEADLINE, HOST, ORIGIN_IPV4, OTHER_HOST, http1, http2, processes, wait_for
from lab.client import trusting
from lab.faults import OK, fetch, limit
from lab.reloading import key, reload

pytestmark = pytest.mark.any_user

KIB, MIB = 1 << 10, 1 << 20
NARROW = 32 * KIB
OVERLOADED = (503, "overloaded")


@pytest.fixture
def h2_origin(authority):
    server = http2.Http2Origin(authority.server_context())
    server.listen(ORIGIN_IPV4, 443)
    yield server
    server.stop()


def connect_in_http2(tenant):
    client = tenant.dial(443)
    context = trusting(tenant.team.server.ca)
    context.set_alpn_protocols(["h2"])
    client.start_tls(context, HOST)
    return http2.Peer(client, is_client=True)


class Downloads:
    """Streams on one connection to the origin, of which the client reads nothing."""

    def __init__(self, client, h2_origin, count):
        self.client = client
        client.h2.update_settings({4: 0})  # SETTINGS_INITIAL_WINDOW_SIZE
        first = client.open(http2.request_fields())
        self.origin = h2_origin.next_peer()
        self.origin.head(1)
        self.numbers = [first, *(client.open(http2.request_fields()) for _ in range(count - 1))]
        for number in self.numbers:
            self.origin.head(number)
            self.origin.send_fields(number, [(":status", "200")])

    def push(self):
        """Sends until no window opens any more, and gives the number of bytes."""
        total = quiet = 0
        while quiet < 3:
            sent = sum(self.origin.offer(number, bytes(MIB)) for number in self.numbers)
            total, quiet = total + sent, 0 if sent else quiet + 1
            self.origin.ping()
            self.client.ping()
        return total


@pytest.mark.parametrize("brokered", [False, True], ids=["direct", "brokered"])
def test_unread_downloads_are_held_back_at_the_origin(team, red, blue, h2_origin, brokered):
    for tenant in (red, blue):
        tenant.policy.secret() if brokered else tenant.policy.allow(HOST)
    team.serve("--memory", "32MiB")  # A tenant may keep 6 MiB.
    downloads = Downloads(connect_in_http2(red), h2_origin, 24)
    assert downloads.origin.h2.local_flow_control_window(1) == NARROW
    assert downloads.push() < 6 * MIB  # With wide windows, it would be 12 MiB and more.

    other = connect_in_http2(blue)
    number = other.open(http2.request_fields())
    origin = h2_origin.next_peer()
    origin.head(1)
    origin.reply(1, bytes(NARROW))
    assert len(other.whole(number).body) == NARROW

    # Nothing was lost, and a reader gets it all.
    downloads.origin.send_data(1, b"", end=True)
    downloads.client.h2.increment_flow_control_window(4 * MIB, 1)
    downloads.client.flush()
    assert downloads.client.whole(1).ended


def test_a_fast_download_gets_a_wide_window(keyhole, path, h2_origin):
    client = http2.connect(keyhole.serve())
    client.open(http2.request_fields())
    origin = h2_origin.next_peer()
    origin.head(1)
    origin.send_fields(1, [(":status", "200")])
    origin.send_data(1, bytes(NARROW - 1))
    origin.until(lambda: origin.h2.local_flow_control_window(1) > 8 * NARROW)


def test_a_tenant_is_refused_until_it_reads_its_replies(team, red, blue, origin):
    """These replies are whole, so no request is open for what waits."""
    origin.routes["/"] = http1.reply(bytes(NARROW - KIB))
    for tenant in (red, blue):
        tenant.policy.allow(HOST)
    team.serve("--memory", "16MiB")
    client = connect_in_http2(red)
    client.h2.update_settings({4: 0})
    numbers = []
    while not numbers or client.head(numbers[-1]).outcome == OK:
        numbers.append(client.open(http2.request_fields()))
    assert len(numbers) > 80  # Seven eighths of 3 MiB.
    assert blue.connect().get().outcome == OK
    client.h2.update_settings({4: MIB})
    client.flush()
    *served, refused = map(client.whole, numbers)
    assert {len(each.body) for each in served} == {NARROW - KIB}
    assert refused.outcome == OVERLOADED and b"--memory" in refused.body
    assert client.request().outcome == OK


def test_room_that_is_made_for_a_declared_length_counts_too(team, red, origin):
    origin.routes["/graphql"] = http1.reply(b"{}")
    red.policy.allow(HOST)
    red.policy.document["graphql_read_only"] = [f"{HOST}/graphql"]
    team.serve("--memory", "16MiB")
    client = connect_in_http2(red)
    start = b'{"query": "{a}"}'.ljust(NARROW // 2 - KIB)  # Too little to earn a wide window.

    def count_held(rest):
        fields = [("content-type", "application/json"), ("content-length", f"{len(start + rest)}")]
        fields.append(("x-padding", "x" * 4 * KIB))  # So that memory runs out before streams do.
        numbers = []
        while not numbers or not client.messages[numbers[-1]].fields:
            numbers.append(client.open(http2.request_fields("POST", "/graphql", fields), end=False))
            client.offer(numbers[-1], start)
            client.ping()
        *held, refused = numbers
        assert client.whole(refused).outcome == OVERLOADED
        # The first was given room ahead. The last was not, and grows as its bytes come.
        for number in held[1:-1]:
            client.reset(number, 8)  # CANCEL
        for number in held[0], held[-1]:
            client.send_data(number, rest, end=True)
            assert client.whole(number).outcome == OK
        return len(held)

    assert count_held(b" " * 400 * KIB) + 5 < count_held(b" ")


def test_uploads_that_an_origin_does_not_take_count_too(keyhole, policy, h2_origin):
    policy.allow(HOST)
    client = http2.connect(keyhole.serve("--memory", "16MiB"))
    number = client.open(http2.request_fields("POST"), end=False)
    origin = h2_origin.next_peer()
    origin.head(1)  # It reads no more.
    total = 0
    while not client.messages[number].fields:
        if sent := client.offer(number, bytes(MIB)):
            total += sent
        else:
            number = client.open(http2.request_fields("POST"), end=False)
        client.ping()
    assert client.messages[number].outcome == OVERLOADED and total < 8 * MIB


def test_a_connection_that_outgrows_its_tenants_share_is_reset(team, red, blue, origin):
    """All are admitted before any is answered, so it is too late to refuse them."""
    admitted = threading.Barrier(120, timeout=DEADLINE)
    reply = http1.reply(bytes(NARROW - KIB))
    origin.routes["/late"] = lambda stream, _: (admitted.wait(), stream.send(reply))
    for tenant in (red, blue):
        tenant.policy.allow(HOST)
    team.serve("--memory", "16MiB")  # A tenant may keep 3 MiB.
    with pytest.raises((ConnectionError, ssl.SSLError, http1.Truncated)):
        # Now and then the replies are paused early enough to fit, and the client starts over.
        for _ in range(5):
            client = connect_in_http2(red)
            client.h2.update_settings({4: 0})
            client.ping()
            for _ in range(120):
                client.open(http2.request_fields(target="/late"))
            client.until(lambda: sum(bool(each.fields) for each in client.messages.values()) == 120)
            client.ping()
            for number in list(client.messages):
                client.h2.reset_stream(number)
            client.ping()
    assert blue.connect().get().outcome == OK
    assert red.connect().get().outcome == OK


@pytest.mark.parametrize("place", ["target", "field", "trailer"])
def test_the_heads_of_open_requests_count(team, red, h2_origin, place):
    red.policy.allow(HOST)
    team.serve("--memory", "16MiB")  # A tenant may keep 3 MiB.
    client = connect_in_http2(red)
    client.h2.encoder.encode = functools.partial(client.h2.encoder.encode, huffman=False)  # Speed.
    large = [("large", "x" * 60 * KIB)]
    target = "/?" + large[0][1] * (place == "target")
    fields = http2.request_fields("POST", target, large * (place == "field"))
    for _ in range(24):
        number = client.open(fields, end=False)
        client.send_fields(number, large if place == "trailer" else [("a", "b")], end=True)
        client.ping()
        if client.messages[number].fields:
            break
    assert client.messages[number].fields and client.messages[number].outcome == OVERLOADED


@pytest.mark.parametrize("in_http2", [False, True])
def test_heads_that_never_end_count(team, red, blue, origin, in_http2):
    for tenant in (red, blue):
        tenant.policy.allow(HOST)
    team.serve("--memory", "16MiB")
    large = "x" * 60 * KIB
    block = http2.literal([(f"f{number}", large[:KIB]) for number in range(60)])
    frames = [block[start:][: 15 * KIB] for start in range(0, 60 * KIB, 15 * KIB)]
    clients = [connect_in_http2(red).stream if in_http2 else red.connect() for _ in range(64)]
    for client in clients:
        with contextlib.suppress(OSError):  # It may be reset before all of it has gone.
            if in_http2:  # HEADERS, then CONTINUATION, and no END_HEADERS.
                kinds = zip((1, 9, 9, 9), frames, strict=True)
                client.send(b"".join(http2.frame(kind, 0, 1, part) for kind, part in kinds))
            else:
                client.send(f"GET /{large}".encode())
    ends = select.poll()
    for client in clients:
        ends.register(client.socket, select.POLLHUP)
    wait_for(lambda: len(ends.poll(0)) >= 8, "those past 3 MiB to be reset")
    assert blue.connect().get().outcome == OK


def test_the_heads_of_unread_replies_count(team, red, origin):
    origin.routes["/"] = http1.reply(b"body", fields=[("large", "x" * 60 * KIB)])
    red.policy.allow(HOST)
    team.serve("--memory", "16MiB")
    client = connect_in_http2(red)
    client.h2.update_settings({4: 0})
    assert any(client.head(client.open(http2.request_fields())).outcome != OK for _ in range(60))


def test_the_budget_sets_the_number_of_client_slots(keyhole, policy, origin):
    policy.allow(HOST)
    server = keyhole.serve("--memory", "16MiB")  # This makes 512.
    silent = [server.dial() for _ in range(520)]
    assert fetch(server) == OK
    assert select.select([silent[0].socket], [], [], 2)[0] and silent[0].read_to_end() == b""


@pytest.mark.parametrize("size", ["512", "15MiB", "2TiB", "lots", "-1GiB"])
def test_a_bad_memory_budget_is_a_usage_error(keyhole, size):
    result = keyhole.command("serve", f"--memory={size}")
    assert result.returncode == 2 and "16MiB to 1TiB" in result.stderr


def test_slow_replies_leave_the_broker_descriptors_for_its_secrets(keyhole, policy, origin):
    release = threading.Event()
    origin.routes["/slow"] = lambda stream, _: (release.wait(DEADLINE), stream.send(http1.reply()))
    secret = policy.secret()
    limit(keyhole, resource.RLIMIT_NOFILE, 64)
    server = keyhole.serve()
    client = http2.connect(server)
    fields = http2.request_fields(target="/slow", fields=[("x-api-key", secret.placeholder)])
    try:
        numbers = [client.open(fields) for _ in range(70)]
        assert client.whole(numbers[-1]).outcome == OVERLOADED
        policy.allow(OTHER_HOST)
        reload(server)  # The policy and the secret each come as a descriptor.
    finally:
        release.set()
    assert {client.whole(number).outcome for number in numbers} == {OK, OVERLOADED}


def test_silent_connections_make_way_where_there_are_no_tenants(keyhole, policy, origin):
    policy.allow(HOST)
    limit(keyhole, resource.RLIMIT_NOFILE, 256)  # This makes 144 client slots.
    server = keyhole.serve()
    established = server.connect()
    assert established.get().outcome == OK
    silent = [server.dial() for _ in range(300)]
    assert silent[150].read_to_end() == b""
    assert (fetch(server), established.get().outcome) == (OK, OK)


@pytest.mark.release  # The sanitizer turns mlock() into nothing.
def test_policies_start_reload_and_rotate_in_4_kib_of_locked_memory_each(team, keyhole, origin):
    """`bench/run --workload tenants` does this with 1,000."""
    tenant = team.tenant("first")
    policies = [tenant.policy, *(team.policy(f"p{number}") for number in range(31))]
    secrets = [each.secret(value=f"{n:04}".ljust(108, "k")) for n, each in enumerate(policies)]
    limit(keyhole, resource.RLIMIT_MEMLOCK, 128 * KIB)
    server = team.serve()
    for turn in "ab":
        for number, each in enumerate(policies):
            each.allow(f"{turn}.example.com")
            secrets[number] = each.rotate(secrets[number], f"{number:04}".ljust(108, turn))
        team.write()
        reload(server)
        assert tenant.connect().get("/", key(secrets[0])).outcome == OK
        assert origin.requests[-1]["X-Api-Key"] == secrets[0].value
    assert 0 < processes.kibibytes(server.pid("broker"), "VmLck") <= 128


@pytest.mark.release
def test_idle_scrubbers_make_way_for_those_in_use(team, keyhole, origin):
    names = [f"p{number}" for number in range(8)]
    secrets = [team.policy(name).secret(value=name.ljust(1000, "k")) for name in names]
    limit(keyhole, resource.RLIMIT_MEMLOCK, 128 * KIB)  # Each scrubber takes over 20 KiB.
    server = team.serve("--tickets")
    for name, secret in [*zip(names, secrets, strict=True), (names[0], secrets[0])]:
        ticket = keyhole.command("ticket", "issue", f"--policy={name}", "--name=one", "--ttl=1h")
        login = base64.b64encode(f"agent:{ticket.stdout.strip()}".encode()).decode()
        origin.routes["/"] = http1.reply(secret.value.encode())
        reply = server.dial().get(f"https://{HOST}/", {"Proxy-Authorization": f"Basic {login}"})
        assert reply.outcome == OK and secret.value.encode() not in reply.body
