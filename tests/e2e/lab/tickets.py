"""Tickets from `keyhole ticket`, and clients that present them."""

import base64
import time

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from lab import HOST, http1
from lab.client import trusting
from lab.tunnels import receive, vector

PREFIX = "kht1_"


def issue(keyhole, name="alice", policy="policy", ttl="1h", **options):
    flags = ("--policy", policy, "--name", name, "--ttl", ttl, "--audit", keyhole.audit)
    result = keyhole.command("ticket", "issue", *flags, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.removesuffix("\n")


def revoke(keyhole, *arguments, input=""):
    result = keyhole.command("ticket", "revoke", "--audit", keyhole.audit, *arguments, input=input)
    assert result.returncode == 0, result.stderr
    return result.stdout


def bytes_of(ticket):
    return base64.urlsafe_b64decode(ticket.removeprefix(PREFIX) + "==")


def text_of(data):
    return PREFIX + base64.urlsafe_b64encode(data).decode().rstrip("=")


def id_of(ticket):
    return bytes_of(ticket)[:8].hex()


def craft(keyhole=None, lifetime=3600, name="alice", domain=b"keyhole ticket 1\0"):
    """Written from policy/ticket/ticket.h. With no keyhole, a stranger's key signs it."""
    key = Ed25519PrivateKey.generate()
    if keyhole:
        seed = base64.b64decode((keyhole.state / "ticket.key").read_text().split()[-1])
        key = Ed25519PrivateKey.from_private_bytes(seed)
    expires = int((time.time() + lifetime) * 1000)
    times = (expires - 7200_000).to_bytes(6) + expires.to_bytes(6)
    body = expires.to_bytes(8) + times + vector(1, b"policy") + vector(1, name.encode())
    return text_of(body + key.sign(domain + body))


def basic(password, user="anyone"):
    credentials = base64.b64encode(f"{user}:{password}".encode("latin-1")).decode()
    return {"Proxy-Authorization": f"Basic {credentials}"}


def send_connect(client, fields, authority=f"{HOST}:443"):
    client.send(http1.encode(f"CONNECT {authority} HTTP/1.1", fields))
    head = client.read_head()
    return head if head.status == 200 else client.read_body(head)


def tunnel(server, ticket, authority=f"{HOST}:443", host=HOST):
    client = server.dial(host)
    assert send_connect(client, basic(ticket), authority).outcome == (200, None)
    return client


def connect(server, ticket, host=HOST, protocol="http/1.1"):
    client = tunnel(server, ticket, f"{host}:443", host)
    context = trusting(server.ca)
    context.set_alpn_protocols([protocol])
    client.start_tls(context, host)
    return client


def socks_login(server, password, user="anyone"):
    """Returns the client, and whether it was let in."""
    client = server.dial()
    client.send(b"\5\2\0\2\1" + vector(1, user.encode()) + vector(1, password.encode()))
    reply = receive(client.socket, 4)
    assert reply[:3] == b"\5\2\1"
    return client, reply[3] == 0
