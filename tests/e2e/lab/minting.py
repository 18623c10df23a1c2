"""Stand-ins that mint credentials, and take only those: AWS, a registry, Git LFS and the Hub."""

import base64
import hashlib
import json
import secrets
import struct
import time
from urllib.parse import parse_qs

from lab import aws, http1
from lab.forge import LargeFiles
from lab.policy import random_value
from lab.registries import json_reply

UNAUTHORIZED = "401 Unauthorized"


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


def as_xml(members):
    if not isinstance(members, dict):
        return members
    return "".join(f"<{name}>{as_xml(value)}</{name}>\n" for name, value in members.items())


class StandIn:
    """Takes over an origin. `issued` has each value that it has minted."""

    def __init__(self, origin):
        self.issued = []
        self.others, origin.routes = origin.routes, self

    def get(self, _path, _default):
        return self.serve

    def serve(self, stream, request):
        reply = self.answer(stream.read_body(request), request.target.partition("?")[0])
        stream.send(reply[: reply.index(b"\r\n\r\n") + 4] if request.method == "HEAD" else reply)

    def mint(self):
        self.issued.append(random_value())
        return self.issued[-1]


class Amazon(StandIn):
    """STS, and the calls of IAM, S3 Express and ECR that give a credential. `edit` sees replies."""

    def __init__(self, origin, key):
        super().__init__(origin)
        self.keys = {key.identifier: key}
        self.lifetime = 3600
        self.edit = lambda body: body

    def new_key(self, temporary=True):
        token = "Fw+/" + base64.b64encode(secrets.token_bytes(600)).decode() if temporary else ""
        key = aws.Key("ASIA" + secrets.token_hex(8).upper(), self.mint(), token)
        self.keys[key.identifier] = key
        self.issued += filter(None, (key.identifier, token))
        names = ("AccessKeyId", "SecretAccessKey", "SessionToken")
        return dict(zip(names, key.text.split(":")))

    def result(self, action, caller, expiry):
        if action == "GetCallerIdentity":
            return {"Account": str(list(self.keys).index(caller))}
        if action == "GetWebIdentityToken":
            return {"WebIdentityToken": self.mint(), "Expiration": expiry}
        if action == "CreateAccessKey":
            return {"AccessKey": self.new_key(temporary=False)}
        return {"Credentials": {**self.new_key(), "Expiration": expiry}, "Note": "a &amp; b"}

    def answer(self, request, path):
        if path == "/v2/":
            is_known = request["Authorization"] in [basic(f"AWS:{each}") for each in self.issued]
            return http1.reply(status="200 OK" if is_known else UNAUTHORIZED)
        query = request.target.partition("?")[2]
        action = parse_qs(f"{query}&{request.body.decode()}").get("Action", [""])[0]
        signature = aws.AUTHORIZATION.fullmatch(request["Authorization"] or "")
        caller = signature and signature[1]
        if not action.startswith("AssumeRoleWith"):
            key = self.keys.get(caller, aws.Key("", ""))
            is_express = request["X-Amz-S3session-Token"] is not None
            name = "X-Amz-S3session-Token" if is_express else "X-Amz-Security-Token"
            if fault := aws.find_fault(request, key, name):
                return http1.reply(fault.encode(), status="403 Forbidden")
        end = time.time() + self.lifetime
        expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(end))
        seconds = f"{end / 1e9:.12f}E9"  # as AWS spells a time in JSON
        if request["X-Amz-Target"]:
            login = basic(f"AWS:{self.mint()}").split()[1]
            data = [{"authorizationToken": login, "expiresAt": "@"}]
            body = json.dumps({"authorizationData": data}).replace('"@"', seconds)
        elif query == "session":
            body = as_xml({"CreateSessionResult": self.result("", caller, expiry)})
        elif not action:
            body = request.body.decode()
        elif request["Accept"] == "application/json":
            result = {f"{action}Result": self.result(action, caller, "@")}
            body = json.dumps({f"{action}Response": result}).replace('"@"', seconds)
        else:
            result = as_xml({f"{action}Result": self.result(action, caller, expiry)})
            space = 'xmlns="https://sts.amazonaws.com/doc/2011-06-15/"'
            body = f"<{action}Response {space}>\n{result}</{action}Response>\n"
        return http1.reply(self.edit(body.encode()))


class Registry(StandIn):
    """Serves the earlier routes under /v2/ for a token, which `realm` gives for a login."""

    def __init__(self, origin, realm, login):
        super().__init__(origin)
        self.realm, self.login = realm, login

    def answer(self, request, path):
        if f"https://{request['Host']}{path}" == self.realm:
            renewal = parse_qs(request.body.decode()).get("refresh_token", [None])[0]
            if request["Authorization"] != basic(self.login) and renewal not in self.issued:
                return http1.reply(b"{}", status=UNAUTHORIZED)
            token = self.mint()
            more = {"refresh_token": self.mint()} if "offline_token" in request.target else {}
            return json_reply({"token": token, "access_token": token, "expires_in": 300, **more})
        is_known = (request["Authorization"] or "").removeprefix("Bearer ") in self.issued
        if path.startswith("/v2/") and not is_known:
            challenge = {"WWW-Authenticate": f'Bearer realm="{self.realm}",service="registry"'}
            return http1.reply(b"{}", challenge, UNAUTHORIZED)
        return self.others.get(path, http1.reply())


class Storage(LargeFiles):
    """Git LFS whose transfers need the header of their action. `urls` maps actions to templates."""

    def __init__(self, forge, **urls):
        super().__init__(forge)
        self.urls = urls
        self.issued = []
        self.verified = []

    def offer(self, operation, item):
        names = ("upload", "verify") if operation == "upload" else ("download",)
        actions = {name: self.action(name, item["oid"]) for name in names}
        return {**item, "authenticated": True, "actions": actions}

    def action(self, name, oid):
        self.issued.append(random_value())
        # The first is a signature for S3, as GitHub gives.
        scheme = "AWS4-HMAC-SHA256 Credential=A/b,Signature=" if name == "upload" else "RemoteAuth "
        header = {"Authorization": scheme + self.issued[-1], "x-amz-content-sha256": oid}

        def transfer(stream, request):
            body = stream.read_body(request).body
            if any(request[field] != value for field, value in header.items()):
                return stream.send(http1.reply(b"", status="403 Forbidden"))
            if name == "upload":
                self.objects[oid] = body
            if name == "verify":
                self.verified.append(oid)
            stream.send(http1.reply(self.objects[oid] if name == "download" else b""))

        href = self.urls[name].format(oid)
        self.forge.origin.routes["/" + href.split("/", 3)[3].partition("?")[0]] = transfer
        return {"href": href, "header": header, "expires_in": 900}


class Hub(StandIn):
    """Hugging Face's Hub with one file, which Xet has as one uncompressed chunk."""

    HOSTS = HUB, CAS, TRANSFER = (
        "huggingface.co",
        "cas-server.xethub.hf.co",
        "transfer.xethub.hf.co",
    )
    FILE = "/acme/model/resolve/main/weights.bin"
    TOKEN = "/api/models/acme/model/xet-read-token/main"
    CONTENT = b"weights " * 1000
    HASH = hashlib.sha256(CONTENT).hexdigest()
    PLAN = f"/v1/reconstructions/{HASH}"

    def __init__(self, origin, token):
        super().__init__(origin)
        self.token = token

    def token_fields(self):
        return {
            "X-Xet-Access-Token": self.mint(),
            "X-Xet-Cas-Url": f"https://{self.CAS}",
            "X-Xet-Token-Expiration": str(int(time.time()) + 900),
        }

    def answer(self, request, path):
        size = len(self.CONTENT)
        xorb = struct.pack("<II", size << 8, size << 8) + self.CONTENT
        if request["Host"] == self.TRANSFER:
            part = {"Content-Range": f"bytes 0-{len(xorb) - 1}/{len(xorb)}"}
            return http1.reply(xorb, part, "206 Partial Content")
        known = self.issued if request["Host"] == self.CAS else [self.token]
        if self.token and (request["Authorization"] or "").removeprefix("Bearer ") not in known:
            return http1.reply(b"", status=UNAUTHORIZED)
        if path == self.FILE:
            fields = {
                "Location": "https://cas-bridge.xethub.hf.co/unused",
                "Link": f'<https://{self.HUB}{self.TOKEN}>; rel="xet-auth"',
                "X-Repo-Commit": self.HASH[:40],
                "X-Linked-Etag": f'"{self.HASH}"',
                "X-Linked-Size": str(size),
                "X-Xet-Hash": self.HASH,
            }
            return http1.reply(b"", {**fields, **self.token_fields()}, "302 Found")
        if path == self.TOKEN:
            fields = self.token_fields()
            token, url, expiry = fields.values()
            body = {"accessToken": token, "casUrl": url, "exp": int(expiry)}
            return http1.reply(json.dumps(body).encode(), fields)
        if path != self.PLAN:
            return http1.reply(b"", status="404 Not Found")
        if int((request["Range"] or "bytes=0-")[6:].partition("-")[0]) >= size:
            return http1.reply(b"", status="416 Range Not Satisfiable")
        chunks = {"start": 0, "end": 1}
        source = {
            "range": chunks,
            "url": f"https://{self.TRANSFER}/xorbs/default/{self.HASH}?Signature=0",
            "url_range": {"start": 0, "end": len(xorb) - 1},
        }
        terms = [{"hash": self.HASH, "unpacked_length": size, "range": chunks}]
        plan = {"offset_into_first_range": 0, "terms": terms, "fetch_info": {self.HASH: [source]}}
        return json_reply(plan)
