"""A refusal comes in the form that its client shows, and the agent's text stays text in each."""

import json
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest

from lab import HOST, OTHER_HOST

pytestmark = pytest.mark.any_user

PATH = "/api/\"'</Message>&amp;%0d%0aX:1"
AWS = "aws-cli/2.9.19 Python/3.11.2"


def text(reply):
    assert reply["Content-Type"].startswith("text/plain")
    return reply.body.decode()


def member(*steps):
    def read(reply):
        assert reply["Content-Type"] == "application/json"
        value = json.loads(reply.body)
        for step in steps:
            value = value[step]
        return value

    return read


def element(root, path):
    def read(reply):
        document = ElementTree.fromstring(reply.body)
        assert document.tag == root
        return document.findtext(path)

    return read


def phrase(reply):
    return reply.start.split(" ", 2)[2]


FORMS = [
    ({}, text),
    ({"User-Agent": "curl/7.88.1", "Content-Type": "application/json"}, text),
    ({"User-Agent": "git/2.39.5", "Accept": "application/json"}, text),
    ({"Accept": "application/json"}, member("error", "message")),
    ({"content-type": "application/json"}, member("error", "message")),
    ({"User-Agent": "codex_exec/0.177.3"}, member("error", "message")),
    ({"User-Agent": "GitHub CLI 2.23.0"}, member("message")),
    ({"User-Agent": "npm/11.0.0 node/v22", "Accept": "application/json"}, member("error")),
    ({"User-Agent": "npm/11.0.0 node/v22"}, lambda reply: reply["npm-notice"]),
    ({"User-Agent": "cargo/1.95.0"}, member("errors", 0, "detail")),
    ({"User-Agent": "Java/17.0.15"}, phrase),
    ({"User-Agent": "Debian APT-HTTP/1.3 (2.6.1)"}, phrase),
    ({"User-Agent": "Python-urllib/3.11"}, phrase),
    ({"User-Agent": AWS}, element("Error", "Message")),
    (
        {"User-Agent": AWS, "Content-Type": "application/x-www-form-urlencoded"},
        element("ErrorResponse", "Error/Message"),
    ),
    ({"User-Agent": AWS, "Content-Type": "application/x-amz-json-1.1"}, member("message")),
]


def test_each_client_finds_the_message_where_it_looks(keyhole):
    server = keyhole.serve()
    for fields, read in FORMS:
        reply = server.get(PATH, fields)
        assert reply.outcome == (403, "not-allowed"), fields
        assert read(reply).startswith(f"keyhole refused GET https://{HOST}{PATH} (not-allowed)")
        assert "not-allowed" in phrase(reply)


def test_a_long_path_does_not_swell_the_status_line(keyhole):
    reply = keyhole.serve().get("/" + "a" * 4000, {"User-Agent": "Java/17"})
    assert reply.status == 403 and len(phrase(reply)) <= 350


def test_grpc_gets_a_status_but_a_connect_never_gets_its_200(keyhole):
    server = keyhole.serve()
    grpc = {"Content-Type": "application/grpc+proto"}
    reply = server.connect().request("POST", PATH, grpc, b"\0" * 5)
    assert (reply.outcome, reply["grpc-status"], reply.body) == ((200, "not-allowed"), "7", b"")
    assert PATH in unquote(reply["grpc-message"])
    assert server.dial(f"{HOST}:22").request("CONNECT", f"{HOST}:22", grpc).status == 403


def test_a_retry_is_discouraged_only_where_it_cannot_help(keyhole, policy):
    policy.allow(HOST)  # Nothing listens there.
    server = keyhole.serve()
    assert server.get(host=OTHER_HOST)["X-Should-Retry"] == "false"
    failed = server.get()
    assert (failed.outcome, failed["X-Should-Retry"]) == ((502, "connect-failed"), None)


GRPC = f"""
import grpc, os
roots = grpc.ssl_channel_credentials(open(os.environ["SSL_CERT_FILE"], "rb").read())
try:
    grpc.secure_channel("{HOST}:443", roots).unary_unary("/a.B/C")(b"", timeout=30)
except grpc.RpcError as error:
    print(error.code(), error.details())
"""


@pytest.mark.clients
def test_a_real_grpc_client_shows_the_refusal(keyhole):
    result = keyhole.run("/usr/bin/python3", "-c", GRPC)
    assert result.stdout.startswith("StatusCode.PERMISSION_DENIED keyhole refused"), result.stderr
