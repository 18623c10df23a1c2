"""A reload is whole or not at all, drops no request, and closes what the new policy forbids."""

import concurrent.futures
import contextlib
import itertools
import os
import ssl
import threading
import types

import pytest

from lab import HOST, ORIGIN_IPV4, OTHER_HOST, OWN_ADDRESS, namespace
from lab import http1, http2, wait_for, websocket
from lab.corporate import CorporateProxy
from lab.guest import INTERFACE, Guest
from lab.reloading import begin_reload, key, reload
from lab.tunnels import BANNER, RawServer, receive

pytestmark = pytest.mark.any_user

PORT = 7000
INTERNAL = "10.2.0.7"
THIRD_HOST = "third.example.com"
OPEN_STREAM = http1.encode("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"})


def echo_pieces(stream, request):
    stream.send(OPEN_STREAM)
    for piece in stream.body_pieces(request):
        stream.send(http1.chunk(piece))


class Duplex:
    """A request and a reply that both stay open."""

    def __init__(self, client, target="/duplex", fields=()):
        self.client = client
        client.begin("POST", target, {"Transfer-Encoding": "chunked", **dict(fields)})
        assert client.read_head().status == 200

    def is_open(self):
        with contextlib.suppress(OSError, http1.Truncated):
            self.client.send(http1.chunk(b"word\n"))
            return self.client.read_until(b"word\n\r\n")
        return False


@pytest.fixture
def origin(origin):
    origin.routes["/duplex"] = echo_pieces
    return origin


@pytest.mark.leakcheck
def test_under_load_no_request_is_dropped_and_none_sees_half_a_policy(keyhole, policy, origin):
    policy.allow(OTHER_HOST)
    first, second = policy.secret("SPARE"), policy.secret("SPARE_TOO")
    policy.document["secrets"].clear()
    secret = policy.secret()
    server = keyhole.serve("--workers", "2")
    stop = threading.Event()

    def load(client, fields):
        outcomes = []
        while not stop.is_set() and len(outcomes) < 1500:
            outcomes.append(client.request("POST", "/load", fields, b"body").outcome)
            stop.wait(0.002)
        return outcomes

    loads = [(HOST, key(secret)), (HOST, key(secret)), (OTHER_HOST, {}), (OTHER_HOST, {})]
    idle = [server.connect() for _ in range(2)]  # One on each worker.
    with concurrent.futures.ThreadPoolExecutor(len(loads)) as pool:
        results = [pool.submit(load, server.connect(host), fields) for host, fields in loads]
        try:
            for turn, source in zip(range(12), itertools.cycle((first, second))):
                rules = [f"{HOST}/load", f"{HOST}/{turn}"]
                policy.document["secrets"]["KEY"].update(to=rules, file=source.file.name)
                reload(server)
                for client in idle:
                    assert client.get(f"/{turn - 1}", key(secret)).outcome == (403, "not-allowed")
                    assert client.get(f"/{turn}", key(secret)).status == 200
                keys = {each["X-Api-Key"] for each in origin.requests if each.target == f"/{turn}"}
                assert keys == {source.value}
        finally:
            stop.set()
    outcomes = [outcome for result in results for outcome in result.result()]
    assert set(outcomes) == {(200, None)}
    assert origin.targets.count("/load") == len(outcomes)


@pytest.mark.leakcheck
def test_a_failed_reload_is_reported_and_changes_nothing(keyhole, policy, origin):
    secret = policy.secret()
    server = keyhole.serve("--workers", "2")
    duplex = Duplex(server.connect(), fields=key(secret))
    (policy.folder / "garbage.pem").write_text("no certificate\n")
    (policy.folder / "lines.key").write_text("two\nlines\n")
    (policy.folder / "lines.key").chmod(0o600)
    good = policy.document

    def with_secret(**source):
        return {"secrets": {"NEW": {"to": [THIRD_HOST], **source}}}

    faults = {
        "policy.yaml:": {"alow": []},
        "missing.key": with_secret(file="missing.key"),
        "must be one line": with_secret(file="lines.key"),
        "secret NEW": with_secret(command=["/bin/false"]),
        "keyhole secret set NEW": with_secret(),
        "upstream.dns": {"upstream": {**policy.upstream, "dns": ["127.0.0.54"]}},
        "the CA file": {"upstream": {**policy.upstream, "ca_file": "garbage.pem"}},
    }
    for cause, fault in faults.items():
        policy.document = {**good, "allow": [OTHER_HOST], "deny": [HOST], **fault}
        answer = begin_reload(server)()
        assert answer.startswith("keyhole: not reloaded: ") and cause in answer
        assert duplex.is_open()
        assert server.get(host=OTHER_HOST).outcome == (403, "not-allowed")
    assert server.get("/", key(secret)).status == 200
    assert origin.requests[-1]["X-Api-Key"] == secret.value


def test_a_reload_never_asks_for_a_passphrase(keyhole, policy, folder):
    (folder / "keyhole-passphrase").write_text("four words typed unseen\n")
    (folder / "keyhole-passphrase").chmod(0o600)
    unlocked = {"CREDENTIALS_DIRECTORY": str(folder)}
    for arguments in (["init", "--passphrase"], ["set", "KEY"]):
        result = keyhole.command("secret", *arguments, input="a-stored-value\n", env=unlocked)
        assert result.returncode == 0, result.stderr
    server = keyhole.serve()
    policy.document["secrets"] = {"KEY": {"to": [HOST]}}
    assert "the store needs its passphrase; restart" in begin_reload(server)()


@pytest.mark.leakcheck
def test_streams_go_on_until_the_policy_forbids_them(keyhole, proxy, policy, origin):
    events = []

    def serve_events(stream, request):
        stream.send(OPEN_STREAM)
        events.append(stream)
        stream.is_closed()

    origin.routes |= {"/live": websocket.echo, "/events": serve_events, "/two": serve_events}
    peer = websocket.connect(proxy.connect())
    listener, idle, multiplexed = proxy.connect(), proxy.connect(), http2.connect(proxy)
    listener.begin("GET", "/events")
    assert listener.read_head().status == idle.get().status == 200
    streams = []
    for target in ("/events", "/two"):
        streams.append(multiplexed.open(http2.request_fields("GET", target)))
        assert multiplexed.head(streams[-1]).status == 200
    wait_for(lambda: len(events) == 3, "the origin")

    policy.deny(f"{HOST}/unrelated")
    reload(proxy)
    peer.send(b"still here")
    assert peer.receive() == b"still here"
    events[0].send(http1.chunk(b"data: one\n\n"))
    listener.read_until(b"data: one\n\n\r\n")

    policy.deny(f"{HOST}/live", f"{HOST}/events")
    reload(proxy)
    for cut in (peer.stream, listener):
        with pytest.raises(http1.Truncated):
            cut.read_to_end()
    assert multiplexed.whole(streams[0]).reset
    events[2].send(http1.chunk(b"the end") + http1.last_chunk())
    assert multiplexed.whole(streams[1]).body == b"the end"
    assert idle.get("/events").outcome == (403, "denied")
    assert multiplexed.request("GET", "/events").status == 403
    closed = [each for each in keyhole.records(7) if each["status"] != 403 and each["reason"]]
    assert [(each["decision"], each["reason"]) for each in closed] == [("allow", "denied")] * 3


@pytest.mark.leakcheck
def test_tunnels_go_on_until_the_policy_forbids_them(keyhole, policy, origin, authority):
    policy.allow(f"tcp://{HOST}:{PORT}", f"tls://{OTHER_HOST}")
    server = keyhole.serve()
    with contextlib.closing(RawServer()) as raw:
        raw.listen(PORT)
        tcp, tls = server.dial(), server.dial(OTHER_HOST)
        assert tcp.tunnel(f"{HOST}:{PORT}").status == tls.tunnel(f"{OTHER_HOST}:443").status == 200
        assert tcp.read_until(b"\n") == BANNER
        tls.start_tls(ssl.create_default_context(cadata=authority.pem.decode()), OTHER_HOST)

        policy.secret()  # For the same host as the tunnel, on another port.
        reload(server)
        tcp.send(b"word")
        assert receive(tcp.socket, 4) == b"word" and tls.get().status == 200

        policy.document["allow"] = [OTHER_HOST]
        reload(server)
        for cut in (tcp, tls):
            with pytest.raises(http1.Truncated):
                cut.read_to_end()


@pytest.mark.leakcheck
def test_a_request_is_closed_if_it_began_without_a_check_that_now_applies(keyhole, policy, origin):
    policy.allow(HOST)
    server = keyhole.serve()
    secret = policy.secret(exclusive=False)
    entry = policy.document["secrets"].pop("KEY")
    graphql = [f"{HOST}/duplex"]
    changes = [
        ({}, lambda: policy.document["secrets"].update(KEY=entry)),
        ({"X-Api-Key": "somebody-elses"}, lambda: entry.pop("exclusive")),
        (key(secret), lambda: entry.update({"in": ["header:X-Api-Key", "query:key"]})),
        (key(secret), lambda: entry.update(to=[f"{HOST}/elsewhere"])),
        ({}, lambda: policy.secret("SECOND")),
        ({}, lambda: policy.document.update(graphql_read_only=graphql)),
    ]
    for turn, (fields, change) in enumerate(changes):
        duplex = Duplex(server.connect(), fields=fields)
        policy.allow(f"unrelated-{turn}.example.com")
        reload(server)
        assert duplex.is_open(), turn
        change()
        reload(server)
        assert not duplex.is_open(), turn


@pytest.mark.leakcheck
def test_a_held_request_is_judged_again_before_it_leaves(keyhole, path, policy, origin, dns):
    query = b'{"query": "{ viewer { login } }"}'
    origin.listen(INTERNAL, 443)
    dns.zone[HOST] = [INTERNAL]
    policy.upstream["private"] = {HOST: [f"{INTERNAL}/32"]}
    policy.document["graphql_read_only"] = [f"{HOST}/graphql/*"]
    server = keyhole.serve()

    def hold(name):
        client = server.connect()
        fields = {"Content-Type": "application/json", "Content-Length": str(len(query))}
        client.begin("POST", f"/graphql/{name}", {**fields, "Expect": "100-continue"})
        assert client.read_head().status == 100
        return client

    def finish(client):
        client.send(query)
        return client.read_reply().outcome

    permitted, denied, late = hold("permitted"), hold("denied"), hold("late")
    policy.deny(f"{HOST}/graphql/denied")
    reload(server)
    assert denied.read_reply().outcome == (403, "denied")
    assert finish(permitted) == (200, None)
    # That has left a connection to the address in the old policy's pool.
    del policy.upstream["private"]
    reload(server)
    assert finish(late) == (403, "address-blocked")
    assert origin.targets == ["/graphql/permitted"]


@pytest.mark.leakcheck
def test_an_address_is_judged_again_even_while_it_is_looked_up(
    keyhole, policy, origin, dns, monkeypatch
):
    policy.allow(HOST, f"tcp://{OTHER_HOST}:{PORT}", f"tcp://{THIRD_HOST}:{PORT}")
    policy.upstream["private"] = {"*.example.com": [f"{INTERNAL}/32", f"{OWN_ADDRESS}/32"]}
    dns.zone.update({HOST: [INTERNAL], OTHER_HOST: [INTERNAL], THIRD_HOST: [OWN_ADDRESS]})
    origin.listen(INTERNAL, 443)
    server = keyhole.serve()
    with contextlib.closing(RawServer()) as raw:
        raw.listen(PORT, INTERNAL)
        raw.listen(PORT, OWN_ADDRESS)
        own = server.dial()
        assert own.tunnel(f"{THIRD_HOST}:{PORT}").status == 200

        held = []
        sender = types.SimpleNamespace(recvfrom=dns.socket.recvfrom)
        sender.sendto = lambda *reply: held.append(reply)
        monkeypatch.setattr(dns, "socket", sender)
        request, tunnel = server.connect(), server.dial()
        request.begin()
        tunnel.send(http1.encode(f"CONNECT {OTHER_HOST}:{PORT} HTTP/1.1", {"Host": OTHER_HOST}))
        wait_for(lambda: {HOST, OTHER_HOST} <= dns.names, "both look-ups")
        del policy.upstream["private"]
        reload(server)
        monkeypatch.undo()
        for reply in held:
            dns.socket.sendto(*reply)

        for each in (request, tunnel):
            assert each.read_reply().outcome == (403, "address-blocked")
        with pytest.raises(http1.Truncated):
            own.read_to_end()
    assert origin.requests == []


@pytest.mark.leakcheck
def test_an_earlier_value_is_still_scrubbed_after_reloads(keyhole, policy, origin):
    old = policy.secret()
    server = keyhole.serve()
    new = policy.rotate(old)
    origin.routes["/echo"] = http1.reply(f"{old.value} {new.value}\n".encode())
    for name in ("A", "B", "C"):  # Each comes first, so that KEY has another index.
        policy.secret(name, to=[OTHER_HOST])
        policy.document["secrets"] = dict(sorted(policy.document["secrets"].items()))
        reload(server)
    assert server.get("/echo", key(new)).body.split() == [b"*" * len(old.value)] * 2
    assert origin.only_request["X-Api-Key"] == new.value


@pytest.mark.leakcheck
def test_reloads_good_and_bad_leave_no_descriptor_behind(keyhole, policy, origin):
    secret = policy.secret()
    policy.allow(OTHER_HOST)
    (policy.folder / "garbage.pem").write_text("no certificate\n")
    server = keyhole.serve("--workers", "2")
    supervisor = f"/proc/{server.pid('supervisor')}/fd"
    clients = [(server.connect(), key(secret)), (server.connect(OTHER_HOST), {})]
    before = len(os.listdir(supervisor))
    for turn in range(8):
        policy.deny(f"{HOST}/{turn}")
        policy.upstream["ca_file"] = "garbage.pem" if turn % 2 else "origin-ca.pem"
        assert ("not reloaded" in begin_reload(server)()) == turn % 2
        assert [client.get("/", fields).status for client, fields in clients] == [200, 200]

    # The first policy's file is kept. The children's descriptors are connections to the origin.
    wait_for(lambda: len(os.listdir(supervisor)) == before + 1, "the old policies to go")
    wait_for(lambda: sum(each.socket.fileno() >= 0 for each in origin.connections) == 2, "closes")


@pytest.mark.leakcheck
def test_an_http2_origin_loses_the_old_connection_only_after_its_last_stream(
    keyhole, path, policy, authority
):
    origin = http2.Http2Origin(authority.server_context())
    origin.listen(ORIGIN_IPV4, 443)
    try:
        server = keyhole.serve()
        client = server.connect()
        client.begin()
        peer = origin.next_peer()
        peer.whole(1)
        policy.deny(OTHER_HOST)
        reload(server)
        peer.reply(1)
        assert client.read_reply().body == b"ok"
        peer.read_to_end()
        client.begin()
        peer = origin.next_peer()
        peer.whole(1)
        peer.reply(1)
        assert client.read_reply().body == b"ok"
    finally:
        origin.stop()


@pytest.mark.leakcheck
def test_an_upstream_proxy_with_a_login_can_be_added(keyhole, policy, origin):
    policy.allow(OTHER_HOST)
    secret = policy.secret(source="store")
    server = keyhole.serve("--workers", "2")
    corporate = CorporateProxy(policy)
    try:
        corporate.require_login()
        reload(server)
        assert server.get("/", key(secret)).status == server.get(host=OTHER_HOST).status == 200
        assert corporate.targets == [f"{HOST}:443", f"{OTHER_HOST}:443"]
    finally:
        corporate.stop()


def test_a_gateway_takes_new_ports_and_says_that_it_takes_no_tcp_host(keyhole, policy, origin):
    origin.listen(ORIGIN_IPV4, 8443)
    guest = Guest("veth")
    try:
        with namespace.administering():
            server = keyhole.serve("--gateway", INTERFACE)
        policy.allow(f"{HOST}:8443", f"tcp://{OTHER_HOST}:{PORT}")
        reload(server)
        assert guest.get(server.ca, port=8443).status == 200
        assert f"but tcp://{OTHER_HOST} has no address" in server.output
        policy.allow(f"{HOST}:53")
        assert "not reloaded: a rule names port 53" in begin_reload(server)()
    finally:
        guest.remove()
