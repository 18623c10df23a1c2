"""HTTP/2 on either side, and between it and HTTP/1.1."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import h2.events
import pytest

from lab import DEADLINE, HOST, OTHER_HOST, http1, http2, namespace
from lab.http2 import CANCEL, ENHANCE_YOUR_CALM, INTERNAL_ERROR, REFUSED_STREAM, request_fields

pytestmark = pytest.mark.leakcheck

OK = [(":status", "200")]
ALT_SVC = ("alt-svc", 'h3=":443"')
GRPC_PORT = 8443  # A child of the tests may not have the right to bind 443.
BLOCK = bytes(1 << 18)


@pytest.fixture
def proxy2(keyhole, path, origin2):
    return keyhole.serve()


def test_an_http2_client_reaches_an_http1_origin(proxy, path, origin, keyhole):
    client = http2.connect(proxy)
    large = os.urandom(700_000)
    origin.routes["/large"] = http1.reply(large, [ALT_SVC, ("Keep-Alive", "timeout=5")])
    reply = client.request("POST", "/large?q", [("cookie", "a=1"), ("cookie", "b=2")], large)
    assert (reply.status, reply.body, reply.ended) == (200, large, True)
    assert (reply["alt-svc"], reply["keep-alive"]) == (None, None)
    seen = origin.only_request
    assert (seen.start, seen.body) == ("POST /large?q HTTP/1.1", large)
    assert (seen["Host"], seen["Cookie"]) == (HOST, "a=1; b=2" if path == "direct" else None)
    record = keyhole.records(1)[0]
    assert (record["status"], record["bytes_up"], record["bytes_down"]) == (200, 700_000, 700_000)

    chunked = http1.encode("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"})
    origin.routes["/trailers"] = chunked + http1.chunk(b"down") + http1.last_chunk({"X-Sum": "2"})
    number = client.open(request_fields("POST", "/trailers"), end=False)
    client.send_data(number, b"up")
    client.send_fields(number, [("x-sum", "1")], end=True)
    assert client.whole(number).trailers == [("x-sum", "2")]
    assert origin.requests[-1].trailers == [("x-sum", "1")]

    origin.reply_and_close("/cut", chunked + http1.chunk(b"half\n"))
    reply = client.request("GET", "/cut")
    assert (reply.body, reply.ended, reply.reset) == (b"half\n", False, INTERNAL_ERROR)


def test_an_http1_client_reaches_an_http2_origin(proxy2, origin2):
    client = proxy2.connect()
    client.begin("POST", "/a", {"Transfer-Encoding": "chunked", "Connection": "keep-alive"})
    client.send(http1.chunk(b"up") + http1.last_chunk({"X-Sum": "1"}))
    origin = origin2.next_peer()
    seen = origin.whole(1)
    assert seen.fields[:4] == request_fields("POST", "/a")
    assert (seen["host"], seen["connection"], seen["transfer-encoding"]) == (None, None, None)
    assert (seen.body, seen.trailers) == (b"up", [("x-sum", "1")])
    origin.send_fields(1, [*OK, ALT_SVC])
    origin.send_data(1, b"down")
    origin.send_fields(1, [("x-sum", "2")], end=True)
    reply = client.read_reply()
    assert (reply.body, reply.trailers, reply["Alt-Svc"]) == (b"down", [("x-sum", "2")], None)

    client.begin()
    origin.whole(3)
    origin.send_fields(3, OK, end=True)
    assert client.read_reply().body == b""

    bad_heads = [
        [*OK, ("x", "a\r\nset-cookie: b")],
        [*OK, ("transfer-encoding", "chunked")],
        [*OK, ("content-length", "1"), ("content-length", "2")],
        [(":status", "101")],
        [(":status", "999")],
        [(":status", "0200")],
        [*OK, *OK],
        [*OK, (":path", "/")],
        [("x", "y")],
    ]
    for index, head in enumerate(bad_heads):
        client = proxy2.connect()
        client.begin()
        number = 5 + 2 * index
        origin.whole(number)
        block = origin.h2.encoder.encode(head)
        origin.stream.send(http2.frame(http2.HEADERS, http2.END_HEADERS, number, block))
        assert client.read_reply().outcome == (502, "origin-malformed"), head


def test_the_key_is_swapped_and_scrubbed_in_http2(keyhole, policy, origin2):
    secret = policy.secret()
    client = http2.connect(keyhole.serve())
    number = client.open(request_fields(fields=[("x-api-key", secret.placeholder)]))
    origin = origin2.next_peer()
    assert origin.whole(1)["x-api-key"] == secret.value
    origin.send_fields(1, [*OK, ("x-echo", secret.value)])
    origin.send_data(1, secret.value[:20].encode())
    origin.send_data(1, secret.value[20:].encode())
    origin.send_fields(1, [("x-echo", secret.value)], end=True)
    reply = client.whole(number)
    assert reply.ended and reply["x-echo"] and reply.body and reply.trailers
    assert secret.value not in repr(reply)


def fill(sender, number):
    """Sends until the window stays shut, and returns how much went."""
    total = shut = 0
    while shut < 20:
        sent = sender.offer(number, BLOCK)
        total += sent
        shut = 0 if sent else shut + 1
        assert total < 16 << 20, "nothing holds the sender back"
        sender.ping()
    return total


def test_a_stalled_stream_holds_back_its_sender_and_no_other_stream(proxy2, origin2):
    client = http2.connect(proxy2)
    number = client.open(request_fields("POST"), end=False)
    origin = origin2.next_peer()
    origin.head(number)
    origin.send_fields(number, OK)
    for sender, receiver in ((origin, client), (client, origin)):
        receiver.stalled.add(number)
        total = fill(sender, number)

        other = client.open(request_fields())
        origin.whole(other)
        origin.reply(other)
        assert client.whole(other).body == b"ok"

        receiver.h2.increment_flow_control_window(1 << 28, number)
        receiver.flush()
        receiver.until(lambda: len(receiver.messages[number].body) == total)
        sender.send_data(number, b"end", end=True)
        assert len(receiver.whole(number).body) == total + 3


def test_resets_carry_over_with_their_codes(proxy2, origin2):
    client = http2.connect(proxy2)
    client.open(request_fields())
    origin = origin2.next_peer()
    origin.whole(1)
    client.reset(1, ENHANCE_YOUR_CALM)
    origin.until(lambda: origin.messages[1].reset == ENHANCE_YOUR_CALM)

    origin.whole(client.open(request_fields()))
    origin.send_fields(3, OK)
    origin.send_data(3, b"half\n")
    origin.reset(3, ENHANCE_YOUR_CALM)
    reply = client.whole(3)
    assert (reply.body, reply.ended, reply.reset) == (b"half\n", False, ENHANCE_YOUR_CALM)

    # The origin may have acted on this one, so it is not sent again.
    origin.whole(client.open(request_fields("POST")))
    origin.reset(5, INTERNAL_ERROR)
    assert client.whole(5).outcome == (502, "connect-failed")

    client.send_data(client.open(request_fields("POST"), end=False), b"again", end=True)
    origin.whole(7)
    origin.reset(7, REFUSED_STREAM)
    second = origin2.next_peer()
    assert second.whole(1).body == b"again"
    client.stream.close()
    second.until(lambda: second.messages[1].reset == CANCEL)


def test_no_request_fails_or_is_doubled_when_an_origin_keeps_going_away(proxy2, origin2):
    answered = []

    def answer_five(peer):
        while True:
            for event in peer.receive():
                if isinstance(event, h2.events.StreamEnded) and event.stream_id <= 9:
                    answered.append(peer.messages[event.stream_id].body)
                    peer.reply(event.stream_id, peer.messages[event.stream_id].body)
                    if event.stream_id == 9:
                        peer.go_away(9)

    origin2.handler = answer_five
    client = http2.connect(proxy2)
    for _ in range(8):
        numbers = [client.open(request_fields("POST"), end=False) for _ in range(8)]
        for number in numbers:
            client.send_data(number, b"%d" % number, end=True)
        for number in numbers:
            assert client.whole(number).body == b"%d" % number
    assert len(answered) == len(set(answered)) == 64


def test_a_drain_says_goaway_and_lets_open_streams_finish(proxy2, origin2):
    client = http2.connect(proxy2)
    client.open(request_fields())
    origin = origin2.next_peer()
    origin.whole(1)
    proxy2.process.terminate()
    client.until(lambda: client.h2.goaway)
    assert (client.h2.goaway.last_stream_id, client.h2.goaway.error_code) == (1, 0)
    origin.reply(1)
    assert client.whole(1).body == b"ok"
    client.read_to_end()
    client.stream.close()
    proxy2.wait()


def test_only_silence_for_the_reply_timeout_ends_a_stream(keyhole, path, policy, origin2):
    policy.timeouts(idle="700ms", reply="1500ms")
    client = http2.connect(keyhole.serve())
    lasting = client.open(request_fields())
    origin = origin2.next_peer()
    origin.whole(lasting)
    silent = client.open(request_fields())
    origin.whole(silent)
    origin.send_fields(lasting, OK)
    while not client.messages[silent].ended:
        origin.send_data(lasting, b".")
        time.sleep(0.05)
        client.ping()
    assert client.messages[silent].outcome == (504, "timeout")
    origin.send_data(lasting, b"end", end=True)
    assert client.whole(lasting).body.endswith(b".end")

    for idle in (client, origin):
        idle.read_to_end()
        assert idle.h2.goaway.error_code == 0


def test_each_stream_is_judged_by_its_own_authority_and_path(keyhole, path, policy, origin):
    policy.allow(OTHER_HOST)
    policy.deny(f"{HOST}/private")
    client = http2.connect(keyhole.serve())
    mismatch = (403, "host-mismatch")
    assert client.request().outcome == (200, None)
    assert client.request(authority=OTHER_HOST).outcome == mismatch
    assert client.request(authority=f"{HOST}:8443").outcome == mismatch
    assert client.request(target="/private").outcome == (403, "denied")
    assert client.send_raw(request_fields(fields=[("host", OTHER_HOST)])).outcome == mismatch
    assert client.request(authority=f"{HOST.upper()}:443").outcome == (200, None)
    assert [request["Host"] for request in origin.requests] == [HOST, f"{HOST}:443"]


def test_curl_and_h2load_speak_http2(proxy, origin, keyhole):
    def run(*command):
        return subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE).stdout

    authority = keyhole.folder / "ca.pem"
    authority.write_text(proxy.ca)
    curl = ["curl", "-q", "--http2", "--proxy", proxy.listen, "--noproxy", "", "--cacert"]
    assert run(*curl, authority, "-w", " %{http_version}", f"https://{HOST}/") == "ok 2"
    report = run(
        "h2load", "-n200", "-c2", "-m8", f"--connect-to={proxy.listen}", f"https://{HOST}/"
    )
    assert "Application protocol: h2" in report and "200 2xx" in report, report


@contextlib.contextmanager
def grpc_program(part, network, **setting):
    """Gives its output."""
    command = [sys.executable, "-m", "lab.grpc_call", part]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with namespace.visiting(network):
        child = subprocess.Popen(command, cwd=Path(__file__).parents[1], **pipes)
    with child:
        try:
            print(json.dumps({"port": GRPC_PORT, **setting}), file=child.stdin, flush=True)
            yield child.stdout
        finally:
            child.kill()


def test_grpc_streams_both_ways_and_keeps_its_status(keyhole, policy, path, authority):
    destination = f"{HOST}:{GRPC_PORT}"
    if path == "direct":
        policy.allow(destination)
    else:
        policy.secret("GRPC", to=[destination])
    key, certificate = http2.server_pair(authority)
    with grpc_program("serve", "far", key=key, certificate=certificate) as origin:
        server = keyhole.serve()
        assert origin.readline() == "ready\n"
        with grpc_program("call", "near", proxy=server.listen, ca=server.ca) as client:
            result = json.load(client)
    assert result == {
        "replies": ["ONE", "TWO", "THREE"],
        "trailers": [["x-count", "3"]],
        "refusal": ["NOT_FOUND", "no such thing"],
    }
    assert {record["path"] for record in keyhole.records(2)} == {"/lab/Shout", "/lab/Refuse"}
