"""The placeholder of a masked value is refused as a credential, with the lines that bind it."""

import base64
import re

import yaml

from lab import HOST, OTHER_HOST
from lab.job import shell

NOT_BOUND = (403, "secret-not-bound")
UNBOUND = "keyhole-unbound-STRIPE_KEY-0123456789abcdef"
BEARER = {"Authorization": f"Bearer {UNBOUND}"}


def basic(login):
    return {"Authorization": "Basic " + base64.b64encode(login.encode()).decode()}


CREDENTIALS = [
    ("/", BEARER),
    ("/", {"X-Api-Key": UNBOUND}),
    ("/", basic(f"me:{UNBOUND}")),
    ("/", basic(f"{UNBOUND}:")),
    ("/", {"Authorization": f"AWS4-HMAC-SHA256 Credential={UNBOUND}/20260101/a/s3/aws4_request"}),
    (f"/?a=1&key={UNBOUND}", {}),
]


def advised_policy(text):
    assert "`keyhole secret set STRIPE_KEY`" in text
    return yaml.safe_load(re.search(r"`(secrets: .*?)`", text)[1])


def test_it_is_refused_as_a_credential_at_any_host(keyhole, policy, origin):
    policy.secret(to=[HOST])
    policy.allow(OTHER_HOST)
    server = keyhole.serve()
    for host in (HOST, OTHER_HOST, "unlisted.example.com"):
        for target, fields in CREDENTIALS:
            reply = server.get(target, fields, host)
            assert reply.outcome == NOT_BOUND, (host, target, fields)
            assert advised_policy(reply.body.decode()) == {
                "secrets": {"STRIPE_KEY": {"to": [host]}}
            }
    assert origin.requests == []


def test_a_denied_host_gets_no_advice(keyhole, policy):
    policy.allow(OTHER_HOST)
    policy.deny(HOST)
    reply = keyhole.serve().get("/", BEARER)
    assert reply.outcome == (403, "denied") and b"secret set" not in reply.body


def test_cleartext_is_advised_to_use_https(keyhole, policy, origin):
    policy.allow(f"http://{HOST}")
    text = keyhole.serve().dial().get(f"http://{HOST}/", BEARER).body.decode()
    assert advised_policy(text)["secrets"]["STRIPE_KEY"] == {"to": [HOST]} and "over HTTPS" in text


def test_a_name_that_is_not_a_variable_is_never_advised(keyhole, policy, origin):
    policy.secret()
    server = keyhole.serve()
    for name in ("A;id", "$(id)", "\x1b[2J", "1A", "A" * 65, ""):
        reply = server.get("/", basic(f"me:keyhole-unbound-{name}-0123456789abcdef"))
        assert reply.outcome == (403, "foreign-credential") and b"secret set" not in reply.body


def test_it_passes_in_a_body_and_the_summary_says_how_to_bind_it(keyhole, policy, origin):
    policy.allow(HOST)
    result = shell(
        keyhole,
        f"curl -so /dev/null -d KEY={UNBOUND} https://{HOST}/upload; "
        f"curl -so /dev/null -u me:{UNBOUND} https://{HOST}/login",
    )
    assert origin.only_request.body == f"KEY={UNBOUND}".encode()
    assert advised_policy(result.stderr) == {"secrets": {"STRIPE_KEY": {"to": [HOST]}}}
    names = [line["unbound"] for line in keyhole.audit_lines() if "unbound" in line]
    assert names == ["STRIPE_KEY"]
