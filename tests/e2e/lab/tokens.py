"""A stand-in token server, which checks what it is sent as an OAuth server, GitHub or Google."""

import base64
import functools
import json
import time
from urllib.parse import parse_qsl, unquote_plus

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from lab import http1
from lab.policy import random_value

TOKEN_HOST = "login.example.com"
TOKEN_URL = f"https://{TOKEN_HOST}/token"
CLIENT = "client: one"
ACCOUNT = "robot@project.example.com"
NARROWING = {"repositories": ["one", "two.js"], "permissions": {"contents": "read"}}


@functools.cache
def private_key():
    return rsa.generate_private_key(65537, 2048)


def private_pem(form):
    encoding, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    return private_key().private_bytes(encoding, form, plain).decode().strip()


def verified_claims(token):
    parts = [base64.urlsafe_b64decode(part + "==") for part in token.split(".")]
    signed = token.rpartition(".")[0].encode()
    private_key().public_key().verify(parts[2], signed, padding.PKCS1v15(), hashes.SHA256())
    assert json.loads(parts[0])["alg"] == "RS256" and not set(token) & set("+/=")
    claims = json.loads(parts[1])
    assert claims.pop("iat") <= time.time() < claims.pop("exp") <= time.time() + 600
    return claims


class TokenServer:
    """Lives in `origin`. Each of oauth(), refresh(), github_app() and google() adds a secret.

    `issued` has the access tokens, and `asked` the parameters or claims that got each one.
    `failure`, if set, is sent in place of every answer. A refresh token works once.
    """

    def __init__(self, origin, policy):
        self.policy = policy
        self.lifetime = 3600
        self.failure = None
        self.issued, self.asked = [], []
        self.client_secret = random_value() + " +&%:"
        self.refresh_token = random_value()
        origin.routes["/token"] = functools.partial(self.answer, self.grant)
        origin.routes["/v3/app/installations/42/access_tokens"] = functools.partial(
            self.answer, self.grant_installation
        )

    def oauth(self, name="OAUTH", source="file", **keys):
        recipe = {"token_url": TOKEN_URL, "client_id": CLIENT, **keys}
        return self.policy.secret(name, source=source, value=self.client_secret, oauth=recipe)

    def refresh(self, name="REFRESH", source="file", **keys):
        recipe = {"token_url": TOKEN_URL, "client_id": CLIENT, "grant": "refresh_token", **keys}
        return self.policy.secret(name, source=source, value=self.refresh_token, oauth=recipe)

    def github_app(self, name="GITHUB", source="file"):
        api = f"https://{TOKEN_HOST}/v3/"
        recipe = {"app_id": 7, "installation_id": 42, "api": api, **NARROWING}
        pem = private_pem(serialization.PrivateFormat.TraditionalOpenSSL)
        return self.policy.secret(name, source=source, value=pem, github_app=recipe)

    def google(self, name="GOOGLE", source="file", **keys):
        account = {
            "type": "service_account",
            "client_email": ACCOUNT,
            "private_key": private_pem(serialization.PrivateFormat.PKCS8),
            "token_uri": TOKEN_URL,
        }
        recipe = {"scopes": ["read", "write"], **keys}
        return self.policy.secret(name, source=source, value=json.dumps(account), google=recipe)

    def answer(self, grant, stream, request):
        stream.read_body(request)
        try:
            assert request.method == "POST" and request["Host"] == TOKEN_HOST
            stream.send(self.failure or http1.reply(json.dumps(grant(request)).encode()))
        except (AssertionError, KeyError, InvalidSignature):
            stream.send(http1.reply(b'{"error":"invalid_grant"}', status="400 Bad Request"))

    def issue(self, asked):
        self.asked.append(asked)
        self.issued.append(random_value())
        return self.issued[-1]

    def grant(self, request):
        assert request["Content-Type"] == "application/x-www-form-urlencoded"
        form = dict(parse_qsl(request.body.decode(), strict_parsing=True))
        reply = {"token_type": "Bearer", "expires_in": self.lifetime}
        if form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer":
            return {**reply, "access_token": self.issue(verified_claims(form["assertion"]))}
        if request["Authorization"]:
            pair = base64.b64decode(request["Authorization"].removeprefix("Basic ")).decode()
            assert [unquote_plus(half) for half in pair.split(":")] == [CLIENT, self.client_secret]
            form["basic"] = True
        else:
            assert form.pop("client_id") == CLIENT
        if form["grant_type"] == "refresh_token":
            assert form.pop("refresh_token") == self.refresh_token
            reply["refresh_token"] = self.refresh_token = random_value()
        else:
            assert form["grant_type"] == "client_credentials"
            assert "basic" in form or form.pop("client_secret") == self.client_secret
        return {**reply, "access_token": self.issue(form)}

    def grant_installation(self, request):
        assert request["User-Agent"]
        claims = verified_claims(request["Authorization"].removeprefix("Bearer "))
        expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + self.lifetime))
        return {"token": self.issue({**claims, **json.loads(request.body)}), "expires_at": expiry}
