"""Signature Version 4 written a second time, for a client and for a stand-in that verifies it."""

import base64
import dataclasses
import hashlib
import hmac
import posixpath
import re
import secrets
import time
import zlib
from urllib.parse import parse_qsl, quote, unquote

from lab import HOST, http1

REGION = "eu-west-1"
UNSIGNED = "UNSIGNED-PAYLOAD"
CHUNKS = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"
TRAILER = "STREAMING-UNSIGNED-PAYLOAD-TRAILER"
AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=([^/]+)/(\S+), SignedHeaders=(\S+), Signature=([0-9a-f]{64})"
)
IDENTITY = (
    b"<GetCallerIdentityResponse><GetCallerIdentityResult><Account>123456789012</Account>"
    b"</GetCallerIdentityResult></GetCallerIdentityResponse>"
)


@dataclasses.dataclass
class Key:
    identifier: str
    secret: str
    token: str = ""
    placeholder: str = ""

    @property
    def text(self):
        return ":".join(filter(None, (self.identifier, self.secret, self.token)))


def add_secret(policy, name="AWS", temporary=False, services=("s3", "sts"), **keys):
    """Binds a new key, which `name`.key in the policy's folder holds."""
    secret = policy.secret(name, aws={"services": list(services), "regions": [REGION]}, **keys)
    # Every token has the three characters of base64 that need escaping.
    token = "Fw+/" + base64.b64encode(secrets.token_bytes(197)).decode() if temporary else ""
    key = Key("AKIA" + secrets.token_hex(8).upper(), secret.value, token, secret.placeholder)
    (policy.folder / f"{name}.key").write_text(key.text + "\n")
    return key


def digest(data):
    return hashlib.sha256(data).hexdigest()


def canonical_target(target, service):
    path, _, query = target.partition("?")
    if service == "s3":
        path = unquote(path)
    else:
        slash = "/" if path.endswith("/") else ""
        path = posixpath.normpath(re.sub("/+", "/", path)).rstrip("/") + slash or "/"
    pairs = parse_qsl(query, keep_blank_values=True)
    pairs = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in pairs)
    return [quote(path), "&".join(map("=".join, pairs))]


def signature(request, secret, scope, names):
    lines = [request.method, *canonical_target(request.target, scope.split("/")[2])]
    for name in names.split(";"):
        lines.append(name + ":" + ",".join(" ".join(v.split()) for v in request.values(name)))
    lines += ["", names, (request.values("X-Amz-Content-SHA256") or [digest(request.body)])[0]]
    text = ["AWS4-HMAC-SHA256", request["X-Amz-Date"], scope, digest("\n".join(lines).encode())]
    return sign_text(secret, scope, text)


def sign_text(secret, scope, text):
    key = b"AWS4" + secret.encode()
    for part in [*scope.split("/"), "\n".join(text)]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


def sign(
    identifier, method="GET", target="/", fields=(), body=b"", service="s3", region=REGION, ahead=0
):
    """A request's fields, all signed, with `identifier` as both halves of the key."""
    date = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(time.time() + ahead))
    fields = [*(fields.items() if isinstance(fields, dict) else fields), ("X-Amz-Date", date)]
    request = http1.Message(f"{method} {target} HTTP/1.1", [("Host", HOST), *fields], body)
    scope = f"{date[:8]}/{region}/{service}/aws4_request"
    names = ";".join(sorted({name.lower() for name, _ in request.fields}))
    value = (
        f"AWS4-HMAC-SHA256 Credential={identifier}/{scope}, SignedHeaders={names}, "
        f"Signature={signature(request, identifier, scope, names)}"
    )
    return [*fields, ("Authorization", value)]


def sign_chunks(fields, secret, pieces):
    """The body that follows a head with these signed fields."""
    _, scope, _, latest = AUTHORIZATION.fullmatch(fields["Authorization"]).groups()
    body = b""
    for piece in [*pieces, b""]:
        text = ["AWS4-HMAC-SHA256-PAYLOAD", fields["X-Amz-Date"], scope, latest]
        latest = sign_text(secret, scope, [*text, digest(b""), digest(piece)])
        body += b"%x;chunk-signature=%b\r\n%b\r\n" % (len(piece), latest.encode(), piece)
    return body


def split_signed_chunks(body):
    pieces = []
    while size := int(body[: body.index(b";")], 16):
        body = body.partition(b"\r\n")[2]
        pieces.append(body[:size])
        body = body[size + 2 :]
    return pieces


def find_fault(request, key, token_field="X-Amz-Security-Token"):
    """The error code that AWS would answer a whole request with, or None."""
    match = AUTHORIZATION.fullmatch(request["Authorization"] or "")
    if not match or match[1] != key.identifier:
        return "InvalidAccessKeyId"
    _, scope, names, given = match.groups()
    signed = names.split(";")
    required = {name.lower() for name, _ in request.fields if name.lower().startswith("x-amz-")}
    if signed != sorted(set(signed)) or not {"host", *required} <= set(signed):
        return "AccessDenied"
    if (request[token_field] or "") != key.token:
        return "InvalidToken"
    if request["X-Amz-Content-SHA256"] == CHUNKS:
        if request.body != sign_chunks(request, key.secret, split_signed_chunks(request.body)):
            return "SignatureDoesNotMatch"
    elif request["X-Amz-Content-SHA256"] not in (None, UNSIGNED, TRAILER, digest(request.body)):
        return "XAmzContentSHA256Mismatch"
    if not all(map(request.values, signed)) or given != signature(
        request, key.secret, scope, names
    ):
        return "SignatureDoesNotMatch"
    return None


def decode_chunks(body):
    """The content of an aws-chunked body, whose trailer must hold if it is a CRC32."""
    content = b""
    while True:
        line, _, body = body.partition(b"\r\n")
        if not (size := int(line, 16)):
            break
        content, body = content + body[:size], body[size:].removeprefix(b"\r\n")
    checksum = base64.b64encode(zlib.crc32(content).to_bytes(4, "big"))
    name, _, value = body.strip().partition(b":")
    assert (name, value) == (b"x-amz-checksum-crc32", checksum) or name.endswith(b"-crc64nvme")
    return content


class Service:
    """Takes over an origin: a little of S3, and STS's GetCallerIdentity for any POST."""

    def __init__(self, origin, key):
        self.key = key
        self.objects = {}
        origin.routes = self

    def get(self, _path, _default):
        return self.serve

    def serve(self, stream, request):
        if request["Expect"]:
            stream.send(b"HTTP/1.1 100 Continue\r\n\r\n")
        reply = self.answer(stream.read_body(request))
        stream.send(reply[: reply.index(b"\r\n\r\n") + 4] if request.method == "HEAD" else reply)

    def answer(self, request):
        if fault := find_fault(request, self.key):
            # As S3 does, it echoes what it was sent.
            body = f"<Error><Code>{fault}</Code><Message>{request.fields}</Message></Error>"
            return http1.reply(body.encode(), status="403 Forbidden")
        name = unquote(request.target.partition("?")[0])
        if request.method == "POST":
            return http1.reply(IDENTITY)
        if request["X-Amz-Content-SHA256"] == CHUNKS:
            self.objects[name] = b"".join(split_signed_chunks(request.body))
            return http1.reply(b"")
        if request.method == "PUT":
            is_chunked = request["X-Amz-Content-SHA256"] == TRAILER
            self.objects[name] = decode_chunks(request.body) if is_chunked else request.body
            return http1.reply(b"")
        modified = {"Last-Modified": "Thu, 29 Feb 2024 12:00:00 GMT"}
        return http1.reply(self.objects.get(name, b""), modified)
