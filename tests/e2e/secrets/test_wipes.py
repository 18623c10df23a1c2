"""What passes through a library's own memory in the broker is gone when the library is done."""

import json
import os

import pytest
from hpack import NeverIndexedHeaderTuple

from lab import aws, http1, wait_for
from lab.codings import CODINGS
from lab.policy import random_value
from lab.processes import read_memory


def reads_memory(test):
    """Only root can read the broker's memory, so the ordinary user's pass has no such test."""
    test.__test__ = os.getuid() == 0
    return test


def padded(marker):
    """An allocator writes over the start of a freed block."""
    return f"{'. ' * 300}{marker}{' .' * 300}"


def expect_wiped(server, marker, placeholder):
    pid = server.pid("broker")
    assert placeholder.encode() in read_memory(pid)
    wait_for(lambda: marker.encode() not in read_memory(pid), "the marker to be wiped")


@reads_memory
def test_nothing_else_is_kept_of_json_credentials(keyhole, policy):
    key, marker = aws.add_secret(policy), random_value()
    document = {"Version": 1, "AccessKeyId": key.identifier, "SecretAccessKey": key.secret}
    (policy.folder / "AWS.key").write_text(json.dumps({**document, "Other": padded(marker)}))
    expect_wiped(keyhole.serve(), marker, key.placeholder)


@reads_memory
def test_openssl_keeps_nothing_of_a_reply(keyhole, policy, origin):
    secret, marker = policy.secret(), random_value()
    origin.routes["/"] = http1.reply(f"{'. ' * 4000}{marker}".encode())
    server = keyhole.serve()
    assert marker.encode() in server.get("/").body
    origin.drop_connections()
    expect_wiped(server, marker, secret.placeholder)


@reads_memory
@pytest.mark.parametrize("coding", CODINGS)
def test_a_decoder_keeps_nothing_of_a_reply(keyhole, policy, origin, coding):
    secret, marker = policy.secret(), random_value()
    body = CODINGS[coding](padded(marker).encode() * 100)
    origin.routes["/"] = http1.reply(body, {"Content-Encoding": coding})
    server = keyhole.serve()
    assert server.get("/").body == body
    origin.drop_connections()
    expect_wiped(server, marker, secret.placeholder)


@reads_memory
def test_nghttp2_keeps_nothing_of_a_request_while_its_connection_lasts(keyhole, policy, origin2):
    secret, marker = policy.secret(), random_value()
    server = keyhole.serve()
    client = server.connect()
    client.begin("GET", "/", {"X-Note": padded(marker)})
    peer = origin2.next_peer()
    assert marker in peer.whole(1)["x-note"]
    peer.reply(1)
    assert client.read_reply().status == 200
    expect_wiped(server, marker, secret.placeholder)


def test_a_key_never_enters_the_hpack_table(keyhole, policy, origin2):
    secret = policy.secret(places=["header:X-Api-Key", "header:Authorization", "query:token"])
    fields = {"X-Api-Key": secret.placeholder, "Authorization": f"Bearer {secret.placeholder}"}
    keyhole.serve().connect().begin("GET", f"/?token={secret.placeholder}", fields)
    peer = origin2.next_peer()
    carriers = [field for field in peer.whole(1).fields if secret.value in field[1]]
    assert [type(field) for field in carriers] == [NeverIndexedHeaderTuple] * 3
    assert secret.value not in repr(peer.h2.decoder.header_table.dynamic_entries)
