"""Origins and clients that are not hostile, and only get something wrong."""

import socket
import ssl

import pytest

from lab import HOST, ORIGIN_IPV4, http2
from lab.certificates import Authority
from lab.client import trusting


def test_white_space_around_an_http2_origins_values_is_trimmed(keyhole, path, authority, request):
    origin = http2.Http2Origin(authority.server_context())
    request.addfinalizer(origin.stop)
    origin.listen(ORIGIN_IPV4, 443)
    client = keyhole.serve().connect()
    client.begin()
    peer = origin.next_peer()
    peer.head(1)
    fields = [(":status", "200"), ("a", "one "), ("b", "\t two  words\t"), ("c", " ")]
    peer.stream.send(http2.block_frames(1, http2.literal(fields)))
    reply = client.read_reply()
    assert (reply.status, reply["a"], reply["b"], reply["c"]) == (200, "one", "two  words", "")


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_client_that_distrusts_the_ca_is_logged_as_such(keyhole, policy, version):
    policy.allow(HOST)
    client = keyhole.serve().dial()
    client.tunnel(f"{HOST}:443")
    context = trusting(Authority("Another CA").pem.decode())
    context.maximum_version = version
    with pytest.raises(ssl.SSLCertVerificationError):
        client.start_tls(context, HOST)
    assert [(each["reason"], each["host"]) for each in keyhole.records(1)] == [
        ("ca-untrusted", HOST)
    ]


def client_hello(server, version=ssl.TLSVersion.TLSv1_3):
    context, hello = trusting(server.ca), ssl.MemoryBIO()
    context.maximum_version = version
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), hello, server_hostname=HOST).do_handshake()
    return hello.read()


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize(
    "last_words, reason", [(b"", "ca-untrusted"), (b"this is not a TLS record", "malformed")]
)
def test_hanging_up_at_the_certificate_is_distrust_too(
    keyhole, policy, version, last_words, reason
):
    policy.allow(HOST)
    server = keyhole.serve()
    client = server.dial()
    client.tunnel(f"{HOST}:443")
    client.send(client_hello(server, version))
    assert client.socket.recv(65536)
    client.send(last_words)
    client.socket.shutdown(socket.SHUT_WR)
    assert keyhole.records(1)[0]["reason"] == reason


@pytest.mark.parametrize("moment", ["before it is made", "before it is sent", "with it unread"])
def test_leaving_without_the_certificate_is_not_a_refusal(keyhole, policy, origin, moment):
    policy.allow(HOST)
    server = keyhole.serve()
    if moment != "before it is made":
        server.connect()
    client = server.dial()
    client.tunnel(f"{HOST}:443")
    if moment == "with it unread":
        client.send(client_hello(server))
        assert client.socket.recv(1, socket.MSG_PEEK)
    else:  # The hello is held back until the socket closes.
        client.socket.send(client_hello(server), socket.MSG_MORE)
    client.close()
    assert server.get().status == 200
    server.stop()
    assert [each["reason"] for each in keyhole.records(1)] == [None]


def test_the_summary_says_how_to_trust_the_ca(keyhole, policy):
    policy.allow(HOST)
    result = keyhole.run(
        "curl", "-s", "--cacert", "/dev/stdin", f"https://{HOST}/", input=Authority().pem.decode()
    )
    assert "ca-untrusted" in result.stderr and "`keyhole ca`" in result.stderr, result
