"""During --drain-delay, clients are told to leave, so that the drain closes nothing under them."""

import pytest

from lab import HOST, http2, wait_for

pytestmark = pytest.mark.any_user

EVERY_STREAM = 2**31 - 1


@pytest.fixture
def server(keyhole, policy, origin):
    policy.allow(HOST)
    return keyhole.serve("--drain-delay", "1h")


def withdraw(server):
    server.process.terminate()
    wait_for(lambda: server.get().values("Connection") == ["close"], "replies to say so")


def test_an_idle_http1_connection_stays_open_and_its_next_reply_is_its_last(server):
    client = server.connect()
    assert client.get().values("Connection") == []
    withdraw(server)
    reply = client.request("POST", body=b"once")
    assert (reply.status, reply.values("Connection")) == (200, ["close"])
    assert client.read_to_end() == b""

    server.kill_child("proxy")
    wait_for(lambda: "restarting" in server.output, "the restart")
    assert server.get().values("Connection") == ["close"]


def test_http2_clients_get_a_goaway_that_refuses_no_stream(server):
    old = http2.connect(server)
    assert old.request().status == 200 and old.h2.goaway is None
    withdraw(server)
    new = http2.connect(server)
    new.ping()
    assert new.h2.goaway is None, "a new connection must be good for one request"
    for client in (old, new):
        assert client.request().status == 200
        assert (client.h2.goaway.last_stream_id, client.h2.goaway.error_code) == (EVERY_STREAM, 0)
        assert client.request().status == 200  # as if it had crossed the GOAWAY

    server.process.terminate()
    new.read_to_end()
    assert new.h2.goaway.last_stream_id == 3
