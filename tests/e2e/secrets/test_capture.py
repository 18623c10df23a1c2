"""Credentials that replies mint. tests/unit/broker/capture has the odd spellings of replies."""

import base64
import json
import secrets
from urllib.parse import parse_qs, urlencode

import pytest

from lab import HOST, http1

pytestmark = [pytest.mark.leakcheck, pytest.mark.any_user]

OK = (200, None)
NOT_BOUND = (403, "secret-not-bound")
FOREIGN = (403, "foreign-credential")
EXPIRED = (401, "credential-expired")
FAILED = (502, "capture-failed")
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
JSON = {"Content-Type": "application/json"}
GRANT = b"grant_type=client_credentials"


def token():
    return f"minted-{secrets.token_hex(16)}"


def bearer(value):
    return {"Authorization": f"Bearer {value}"}


def as_json(document, fields=()):
    return http1.reply(json.dumps(document).encode(), {**JSON, **dict(fields)})


def post(server, secret, path="/oauth/token", body=GRANT, fields=FORM):
    return server.connect().request("POST", path, {**bearer(secret.placeholder), **fields}, body)


def test_an_oauth_token_is_captured_swapped_scrubbed_and_refreshed(keyhole, policy, origin):
    secret = policy.secret()
    access, refresh, later = token(), token() + "/+=", token()
    origin.routes["/oauth/token"] = as_json(
        {"access_token": access, "refresh_token": refresh, "expires_in": 60, "copy": access}
    )
    origin.routes["/echo"] = http1.reply(base64.b64encode(access.encode()), {"X-Seen": refresh})
    server = keyhole.serve()
    got = json.loads(post(server, secret).body)
    assert (got["expires_in"], got["copy"]) == (60, "*" * len(access))
    assert "minted" not in repr(got)

    echo = server.get("/echo", bearer(got["access_token"]))
    assert origin.requests[-1]["Authorization"] == f"Bearer {access}"
    assert (set(echo.body), set(echo["X-Seen"])) == (set(b"*"), {"*"})

    origin.routes["/oauth/token"] = as_json({"access_token": later})
    body = urlencode({"grant_type": "refresh_token", "refresh_token": got["refresh_token"]})
    renewed = server.connect().request("POST", "/oauth/token", FORM, body.encode())
    assert parse_qs(origin.requests[-1].body.decode())["refresh_token"] == [refresh]
    assert server.get("/", bearer(json.loads(renewed.body)["access_token"])).outcome == OK
    assert origin.requests[-1]["Authorization"] == f"Bearer {later}"

    minting, using, *_ = records = keyhole.records(4)
    assert minting["captured"] == ["oauth:access_token", "oauth:refresh_token"]
    assert (using["secrets"], using["scrubbed"]) == (["KEY"], ["(captured)"])
    assert "minted" not in repr(records)
