"""Requests that come together share new HTTP/2 connections, and do not suffer for the first."""

import queue
import threading

import h2.events
import pytest
from h2.settings import SettingCodes, Settings

from lab import DEADLINE, HOST, ORIGIN_IPV4, ORIGIN_IPV6, http1, http2, tickets
from lab.http2 import CANCEL, request_fields
from lab.origin import shut_down
from lab.reloading import reload

pytestmark = [pytest.mark.leakcheck, pytest.mark.any_user]


@pytest.fixture(autouse=True)
def endless_wait(policy):
    """No request here gives up waiting for another's connection, unless a test says so."""
    policy.timeouts(connect="1d")


def hold_handshakes(origin, count):
    """Each of the first connections puts an event in the queue, and goes on when that is set."""
    held, shake_hands = queue.Queue(), origin.shake_hands

    def hold(stream):
        if origin.connections.index(stream) < count:
            held.put(event := threading.Event())
            event.wait(DEADLINE)
        shake_hands(stream)

    origin.shake_hands = hold
    return lambda: held.get(timeout=DEADLINE)


def limit_streams(monkeypatch, count):
    limit = {SettingCodes.MAX_CONCURRENT_STREAMS: count}

    def initiate(connection, initiate=http2.Connection.initiate_connection):
        if not connection.config.client_side:  # h2 ends a connection that goes over this.
            connection.local_settings = Settings(False, limit)
        initiate(connection)

    monkeypatch.setattr(http2.Connection, "initiate_connection", initiate)


def answer_all(peer):
    while True:
        for event in peer.receive():
            if isinstance(event, h2.events.StreamEnded):
                peer.reply(event.stream_id)


def burst(client, count):
    numbers = [client.open(request_fields()) for _ in range(count)]
    client.ping()
    return numbers


def statuses(client, numbers):
    return [client.whole(number).status for number in numbers]


@pytest.fixture
def server(keyhole, policy, origin2):
    policy.allow(HOST)
    origin2.handler = answer_all
    return keyhole.serve()


def test_a_cold_burst_takes_one_connection(keyhole, path, origin2):
    origin2.handler = answer_all
    client = http2.connect(keyhole.serve())
    assert statuses(client, burst(client, 100)) == [200] * 100
    assert len(origin2.connections) == 1
    assert [record["address"] for record in keyhole.records(100)] == [ORIGIN_IPV4] * 100


def test_a_small_stream_limit_is_kept_to_with_no_spare_connection(server, origin2, monkeypatch):
    limit_streams(monkeypatch, 3)
    origin2.handler = None
    next_held = hold_handshakes(origin2, 1)
    client = http2.connect(server)
    numbers = burst(client, 12)
    next_held().set()
    peers = [origin2.next_peer() for _ in range(4)]
    for peer in peers:
        peer.whole(5)
    for peer in peers:
        for number in (1, 3, 5):
            peer.reply(number)
    assert statuses(client, numbers) == [200] * 12
    assert len(origin2.connections) == 4


def test_a_full_connection_does_not_lend_its_address(keyhole, server, origin2, dns, monkeypatch):
    dns.zone[HOST] = addresses = [ORIGIN_IPV4, ORIGIN_IPV6]
    limit_streams(monkeypatch, 1)
    origin2.handler = None
    next_held = hold_handshakes(origin2, 1)
    client = http2.connect(server)
    numbers = burst(client, 1)
    event = next_held()
    address = origin2.connections[0].socket.getsockname()[0]
    shut_down(origin2.listeners[addresses.index(address)])
    client.open(request_fields("POST"), end=False)
    origin2.next_peer().ping()
    event.set()
    peer = origin2.next_peer()
    peer.whole(1)
    peer.reply(1)
    assert statuses(client, numbers) == [200]
    assert keyhole.records(1)[0]["address"] == address


def test_the_bodies_that_wait_arrive_whole(server, origin2):
    origin2.handler = None
    next_held = hold_handshakes(origin2, 1)
    client = http2.connect(server)
    bodies = [letter * 60000 for letter in (b"a", b"b", b"c")]
    for body in bodies:
        number = client.open(request_fields("POST", fields=[("content-length", "60000")]), False)
        client.send_data(number, body, end=True)
    client.ping()
    next_held().set()
    peer = origin2.next_peer()
    assert [peer.whole(number).body for number in (1, 3, 5)] == bodies


def test_a_failed_first_connection_fails_only_its_own_request(server, origin2):
    next_held = hold_handshakes(origin2, 5)
    client = http2.connect(server)
    numbers = burst(client, 5)
    events = [next_held()]
    shut_down(origin2.connections[0].socket)
    events[0].set()
    events += [next_held() for _ in range(4)]  # All at once, and not in turn.
    for event in events:
        event.set()
    assert statuses(client, numbers) == [502, 200, 200, 200, 200]


def test_a_stuck_first_connection_holds_up_nobody(keyhole, policy, origin2):
    policy.allow(HOST)
    policy.timeouts(connect="30s")
    origin2.handler = answer_all
    next_held = hold_handshakes(origin2, 1)
    server = keyhole.serve()
    first, second = http2.connect(server), http2.connect(server)
    stuck = burst(first, 1)
    event = next_held()
    assert statuses(second, burst(second, 3)) == [200] * 3
    assert statuses(first, stuck) == [200]
    event.set()


def test_the_next_request_connects_when_the_first_is_cancelled(server, origin2):
    next_held = hold_handshakes(origin2, 1)
    client = http2.connect(server)
    first, *rest, last = burst(client, 6)
    event = next_held()
    client.reset(last, CANCEL)
    client.reset(first, CANCEL)
    assert statuses(client, rest) == [200] * 4
    assert len(origin2.connections) == 2
    event.set()


def test_a_reload_judges_the_requests_that_wait(server, policy, origin2):
    next_held = hold_handshakes(origin2, 1)
    client = http2.connect(server)
    numbers = [client.open(request_fields(target=each)) for each in ("/", "/private", "/")]
    client.ping()
    event = next_held()
    policy.deny(f"{HOST}/private")
    reload(server)
    assert statuses(client, numbers[1:2]) == [403]
    event.set()
    assert statuses(client, numbers) == [200, 403, 200]


def test_a_revoked_request_that_waits_is_never_sent(keyhole, policy, origin2):
    policy.allow(HOST)
    next_held = hold_handshakes(origin2, 1)
    good, bad = tickets.issue(keyhole), tickets.issue(keyhole, "bob")
    server = keyhole.serve("--tickets", "--workers", "1")
    kept, revoked = (
        http2.Peer(tickets.connect(server, each, protocol="h2"), is_client=True)
        for each in (good, bad)
    )
    numbers = burst(kept, 1)
    event = next_held()
    burst(revoked, 2)
    numbers += burst(kept, 1)
    tickets.revoke(keyhole, tickets.id_of(bad))
    assert [record.get("address") for record in keyhole.records(2)] == [None, None]
    origin2.handler = answer_all
    event.set()
    assert statuses(kept, numbers) == [200, 200]
    assert len(origin2.connections) == 1


def test_a_drain_lets_the_requests_that_wait_finish(server, origin2):
    next_held = hold_handshakes(origin2, 1)
    idle, client = server.connect(), http2.connect(server)
    numbers = burst(client, 3)
    event = next_held()
    server.process.terminate()
    assert idle.is_closed()
    event.set()
    assert statuses(client, numbers) == [200] * 3


def test_an_origin_may_go_away_after_each_request(server, origin2):
    def answer_one(peer):
        peer.whole(1)
        peer.go_away(1)
        peer.reply(1)
        peer.read_to_end()

    origin2.handler = answer_one
    next_held = hold_handshakes(origin2, 1)
    client = http2.connect(server)
    numbers = burst(client, 8)
    next_held().set()
    assert statuses(client, numbers) == [200] * 8


@pytest.mark.parametrize("fields", [[], [("content-length", "70000")]], ids=["unknown", "large"])
def test_a_body_that_could_not_be_sent_again_does_not_wait(server, origin2, fields):
    next_held = hold_handshakes(origin2, 2)
    client = http2.connect(server)
    for _ in range(2):
        client.open(request_fields("POST", fields=fields), end=False)
    for event in [next_held(), next_held()]:
        event.set()
    assert len(origin2.connections) == 2


def test_an_http1_origin_is_waited_for_only_once(keyhole, policy, origin):
    policy.allow(HOST)
    origin.reply_and_close("/", http1.reply(fields=[("Connection", "close")]))
    next_held = hold_handshakes(origin, 8)
    client = http2.connect(keyhole.serve())
    for groups in ((1, 3), (4,)):
        numbers = burst(client, 4)
        for size in groups:
            for event in [next_held() for _ in range(size)]:
                event.set()
        assert statuses(client, numbers) == [200] * 4
