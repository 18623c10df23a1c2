"""Several workers at once. `scripts/test --threads` runs these under ThreadSanitizer."""

import collections
import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import HOST, OTHER_HOST, http1, http2, tickets, wait_for
from lab.approvals import Operator
from lab.client import trusting
from lab.issuers import Issuer
from lab.monitoring import Monitor
from lab.reloading import key, reload

pytestmark = [pytest.mark.any_user, pytest.mark.threads]

WORKERS = 3
ROUND_LIMIT = 2000
OK, LIMITED = (200, None), (429, "limit")
ALLOWANCE = 5


def test_connections_are_spread_evenly(keyhole, path, origin):
    server = keyhole.serve("--workers", str(WORKERS))
    for _ in range(4 * WORKERS):
        assert server.get().outcome == OK
    # Each worker has a pool of its own, so a connection to the origin stands for a worker.
    shares = collections.Counter(request.connection for request in origin.requests)
    assert list(shares.values()) == [4] * WORKERS


def test_a_clients_session_resumes_on_every_worker(keyhole, policy, origin):
    policy.allow(HOST)
    server = keyhole.serve("--workers", str(WORKERS))
    context, session, resumed = trusting(server.ca), None, []
    for _ in range(1 + WORKERS):
        client = server.dial()
        client.tunnel(f"{HOST}:443")
        client.socket = context.wrap_socket(client.socket, server_hostname=HOST, session=session)
        assert client.get().outcome == OK
        resumed.append(client.socket.session_reused)
        session = client.socket.session
    assert resumed == [False] + [True] * WORKERS


class Crowd:
    """Clients that keep every proxy and broker worker busy, each round on new connections."""

    def __init__(self, server, ticket, secret):
        self.server, self.ticket, self.secret = server, ticket, secret
        self.names = (f"host{number}.example.com" for number in range(10 * ROUND_LIMIT))
        self.rounds = itertools.count()
        self.passed_limit = []
        self.is_draining = threading.Event()
        self.lock = threading.Lock()

    def connect(self, host, protocol="http/1.1"):
        return contextlib.closing(tickets.connect(self.server, self.ticket, host, protocol))

    def go_round(self):
        with self.connect(HOST) as client:
            reply = client.get("/echo", key(self.secret))
            assert reply.outcome == OK and set(reply.body) == set(b"*")
            outcome = client.get("/scarce").outcome
            assert outcome in (OK, LIMITED)
            self.passed_limit.append(outcome == OK)
        with self.lock:
            name = next(self.names)
        with self.connect(name, "h2") as client:
            peer = http2.Peer(client, is_client=True)
            assert peer.request("POST", body=b"x" * 3000, authority=name).outcome == OK

    def keep_busy(self):
        while next(self.rounds) < ROUND_LIMIT:
            try:
                self.go_round()
            except (OSError, http1.Truncated):
                if self.is_draining.is_set():
                    return
                raise

    def await_rounds(self, running):
        enough = len(self.passed_limit) + 2 * WORKERS

        def is_enough():
            for each in running:
                assert not each.done(), each.result()
            return len(self.passed_limit) >= enough

        wait_for(is_enough, "more requests")


def test_everything_that_workers_share_changes_under_load(keyhole, policy, origin):
    origin.routes["/echo"] = lambda stream, request: stream.send(
        http1.reply(request["X-Api-Key"].encode())
    )
    secret = policy.secret()
    policy.allow("*.example.com")
    policy.document["ask"] = [f"{HOST}/pay", f"{OTHER_HOST}/pay"]
    policy.document["limits"] = [
        {"rule": f"{HOST}/scarce", "requests": ALLOWANCE, "per": "1h"},
        {"rule": "*", "requests": 1_000_000, "bytes_up": "1GiB", "per": "1h"},
    ]
    old, new = Issuer("Old"), Issuer("New")
    ticket, doomed = tickets.issue(keyhole), tickets.issue(keyhole, "bob")
    monitor, operator = Monitor(), Operator(keyhole)
    flags = ("--workers", str(WORKERS), "--tickets", *monitor.flags)
    server = keyhole.serve(*flags, *old.install(keyhole.folder))
    server.ca = old.pem + new.pem

    def rotate_secret():
        value = policy.rotate(secret).value
        wait_for(lambda: any(each["X-Api-Key"] == value for each in origin.requests), "rotation")

    def approve():
        clients = [tickets.connect(server, ticket, host) for host in (HOST, OTHER_HOST)]
        for client in clients:
            client.begin("POST", "/pay", body=b"1")
        for approval in operator.waiting(len(clients)):
            assert operator.answer(approval) == 0
        assert [client.read_reply().outcome for client in clients] == [OK, OK]

    def change_policy():
        policy.deny("denied.example.com")
        reload(server)

    def revoke_ticket():
        clients = [tickets.connect(server, doomed) for _ in range(WORKERS)]
        assert all(client.get().outcome == OK for client in clients)
        tickets.revoke(keyhole, tickets.id_of(doomed))
        assert all(client.is_closed() for client in clients)

    def change_authority():
        new.install(keyhole.folder)
        reload(server)

    def await_end_of_old_policy():
        wait_for(lambda: origin.connections[0].socket.fileno() < 0, "the old pool to close")

    crowd = Crowd(server, ticket, secret)
    with ThreadPoolExecutor() as pool:
        running = [pool.submit(crowd.keep_busy) for _ in range(WORKERS + 1)]
        try:
            crowd.await_rounds(running)
            for change in (change_policy, rotate_secret, approve, revoke_ticket, change_authority):
                change()
                crowd.await_rounds(running)
                assert monitor.scrape()
            await_end_of_old_policy()
        finally:
            crowd.is_draining.set()
            server.process.terminate()
        for each in running:
            each.result()
    server.wait()
    assert sum(crowd.passed_limit) == ALLOWANCE
