"""The tokens of container registries, Git LFS and Xet stay in the broker."""

import json
import secrets

import pytest

from lab import HOST, OTHER_HOST, aws, http1, registries, tickets
from lab.minting import Hub, Registry, basic
from lab.registries import json_reply

pytestmark = pytest.mark.any_user

OK = (200, None)
NOT_BOUND = (403, "secret-not-bound")
FOREIGN = (403, "foreign-credential")
BATCH = "/acme/app.git/info/lfs/objects/batch"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_a_realm_on_another_host_gives_tokens_for_the_secrets_hosts(keyhole, policy, origin):
    realm = "auth.example.com"
    login = policy.secret(to=[realm, f"GET {HOST}/v2/**"])
    policy.secret("OTHER", [OTHER_HOST])
    registry = Registry(origin, f"https://{realm}/token/", f"me:{login.value}")
    server = keyhole.serve()
    fields = {"Authorization": basic(f"me:{login.placeholder}")}
    account = f"account={login.placeholder}"
    for query, sent in [(account, ""), (f"a&{account}", "?a"), ("account=me", "?account=me")]:
        server.get(f"/token/?{query}", fields, realm)
        assert origin.targets[-1] == f"/token/{sent}"
    reply = server.get(f"/token/?{account}&service=registry&offline_token=true", fields, realm)
    assert origin.targets[-1] == "/token/?service=registry&offline_token=true"
    tokens = json.loads(reply.body)
    assert not any(each.encode() in reply.body for each in registry.issued)
    assert tokens["token"] == tokens["access_token"] != tokens["refresh_token"]
    assert server.get("/v2/", bearer(tokens["token"])).outcome == OK
    assert server.get("/v2/", bearer(tokens["token"]), OTHER_HOST).outcome == NOT_BOUND
    assert server.get("/v2/", bearer(tokens["refresh_token"])).outcome == NOT_BOUND

    form = f"grant_type=refresh_token&refresh_token={tokens['refresh_token']}".encode()
    kind = {"Content-Type": "application/x-www-form-urlencoded"}
    reply = server.connect(realm).request("POST", "/token/", kind, form)
    assert registry.issued[-1].encode() not in reply.body
    assert server.get("/v2/", bearer(json.loads(reply.body)["access_token"])).outcome == OK
    assert origin.requests[-1]["Authorization"] == f"Bearer {registry.issued[-1]}"


def test_the_images_preset_gives_each_registry_its_own_login(keyhole, policy, programs):
    hub, other, quay = "registry-1.docker.io", "a-b.example.com", "quay.io"
    origin = programs.stand_in_for(hub, "auth.docker.io", other, quay, f"cdn01.{quay}")
    origin.routes.update(registries.image("me/private", "https://unused/x"))
    origin.routes["/token"] = json_reply({})
    logins = {name: f"me:{name}-password" for name in ("DOCKER_IO", "A__B_EXAMPLE_COM", "QUAY_IO")}
    for name, login in logins.items():
        policy.secret(f"REGISTRY_LOGIN_{name}", value=login, source="store")
    del policy.document["secrets"]
    policy.document["presets"] = [f"images={each}" for each in ("docker.io", other, quay, HOST)]
    registry = Registry(origin, "https://auth.docker.io/token", logins["DOCKER_IO"])
    script = f"""
        login() {{ sed "s/.*\\"$1\\": //" "$REGISTRY_AUTH_FILE" | cut -d'"' -f4; }}
        token() {{ curl -sH "Authorization: Basic $(login $1)" https://$2 | cut -d'"' -f4; }}
        try() {{ curl -so /dev/null -w '%{{http_code}} %header{{keyhole-reason}}\\n' "$@"; }}
        cat "$REGISTRY_AUTH_FILE"
        token=$(token docker.io auth.docker.io/token)
        echo "$token"
        try -H "Authorization: Bearer $token" https://{hub}/v2/me/private/manifests/latest
        try -H "Authorization: Bearer $token" -X PUT https://{hub}/v2/me/private/manifests/latest
        try -H "Authorization: Bearer $token" https://{other}/v2/
        try -H "Authorization: Basic $(login docker.io)" https://{other}/token
        try -H "Authorization: Basic $(login {other})" https://{other}/token
    """
    result = keyhole.run("sh", "-ec", script)
    auths, token, *outcomes = result.stdout.splitlines()
    assert list(json.loads(auths)["auths"]) == ["docker.io", other, quay]
    assert token.startswith("keyhole-capture-")
    refused = "403 secret-not-bound"
    assert outcomes == ["200 ", "403 not-allowed", refused, refused, "200 "]
    assert origin.requests[-1]["Authorization"] == basic(logins["A__B_EXAMPLE_COM"])

    registry.realm, registry.login = f"https://{quay}/v2/auth", logins["QUAY_IO"]
    server = keyhole.serve()
    login = {"Authorization": "Basic " + json.loads(auths)["auths"][quay]["auth"]}
    token = json.loads(server.get("/v2/auth", login, quay).body)["token"]
    assert server.get("/layer?Signature=0", bearer(token), f"cdn01.{quay}").outcome == OK

    # A client that ignores the file gets a token with no login.
    registry.answer = lambda *_: json_reply({"token": registry.mint()})
    for issuer, path, host in [
        ("auth.docker.io", "/token", hub),
        (quay, "/v2/auth", quay),
        (other, "/token", other),
    ]:
        token = json.loads(server.get(path, {}, issuer).body)["token"]
        assert server.get("/v2/a/b", bearer(token), host).outcome == OK
        assert server.get("/v2/a/b", bearer("theirs"), host).outcome == FOREIGN
    assert server.get("/v2/a/b", bearer(token), hub).outcome == NOT_BOUND


def test_the_images_preset_does_not_widen_the_to_of_a_login(keyhole, policy, origin):
    name = "REGISTRY_LOGIN_" + HOST.upper().replace(".", "_")
    login = bearer(policy.secret(name, [f"GET {HOST}/token", f"GET {HOST}/v2/a/**"]).placeholder)
    origin.routes["/token"] = json_reply({"token": "minted-for-a-registry"})
    server = keyhole.serve("--preset", f"images={HOST}")
    token = bearer(json.loads(server.get("/token", login).body)["token"])
    assert [server.get(path, token).outcome for path in ("/v2/a/x", "/v2/b/x")] == [OK, NOT_BOUND]


def test_an_lfs_header_goes_only_to_the_href_of_its_action(keyhole, policy, origin):
    secret = policy.secret()
    storage = {"like": "git-lfs", "from": f"POST {HOST}{BATCH}", "to": OTHER_HOST}
    policy.document["capture"] = {"storage": storage}
    server = keyhole.serve()

    def batch(*actions, target=BATCH):
        origin.routes[target] = json_reply({"objects": [{"actions": each} for each in actions]})
        return server.connect().request("POST", target, bearer(secret.placeholder), b"{}")

    def headers(reply, name):
        assert reply.outcome == OK and b"minted-" not in reply.body, reply
        return [each["actions"][name]["header"] for each in json.loads(reply.body)["objects"]]

    # One token for all objects, as GitLab gives, is kept once.
    header = {"authorization": "Basic minted-for-all", "Accept": "text/plain"}
    actions = [{"download": {"href": f"https://{HOST}/{n}", "header": header}} for n in range(100)]
    for _ in range(15):
        for action in actions:
            action["download"]["href"] += "x"
        first, second, *_ = headers(batch(*actions), "download")
    assert first["Accept"] == "text/plain"
    assert server.get("/0" + "x" * 15, first).outcome == OK
    assert origin.requests[-1]["Authorization"] == header["authorization"]
    for target, fields in [
        ("/0" + "x" * 15, second),
        ("/0" + "x" * 15 + "?a", first),
        ("/", first),
    ]:
        assert server.get(target, fields).outcome == NOT_BOUND
    assert server.get("/0" + "x" * 15, first, OTHER_HOST).outcome == NOT_BOUND

    harmless = {"x-amz-date": "20300101T000000Z", "00001": "https://signed.example.com/1"}
    header = {"X-Amz-Security-Token": "minted-for-storage", "X-Own": "minted-too", **harmless}
    upload = {"upload": {"href": f"https://{OTHER_HOST}/a?b=c", "header": header}}
    [fields] = headers(batch(upload), "upload")
    assert server.get("/a?b=c", fields, OTHER_HOST).outcome == OK
    assert origin.requests[-1]["X-Amz-Security-Token"] == "minted-for-storage"
    assert origin.requests[-1]["X-Own"] == "minted-too" and harmless.items() < fields.items()
    [fields] = headers(batch(upload, target="/other.git/info/lfs/objects/batch"), "upload")
    assert server.get("/a?b=c", fields, OTHER_HOST).outcome == NOT_BOUND
    assert batch({"upload": {"header": header}}).outcome == (502, "capture-failed")


def new_batch(origin, count):
    """Has the origin give a new header for each of so many objects, and returns the last."""
    actions = [
        {"href": f"https://{HOST}/{n}", "header": bearer(secrets.token_hex(100))}
        for n in range(count)
    ]
    origin.routes[BATCH] = json_reply({"objects": [{"actions": {"upload": a}} for a in actions]})
    return actions[-1]["header"]


def headers_of(reply):
    assert reply.outcome == OK, reply
    return [each["actions"]["upload"]["header"] for each in json.loads(reply.body)["objects"]]


def test_old_lfs_headers_make_room_only_for_their_own_tenant(keyhole, policy, origin):
    login = bearer(policy.secret().placeholder)
    alice, bob = (tickets.issue(keyhole, name) for name in ("alice", "bob"))
    server = keyhole.serve("--tickets")

    def ask(ticket):
        return tickets.connect(server, ticket).request("POST", BATCH, login, b"{}")

    def use(ticket, target, fields):
        return tickets.connect(server, ticket).get(target, fields).outcome

    origin.routes["/token"] = json_reply({"token": "minted-for-a-registry"})
    token = bearer(json.loads(tickets.connect(server, alice).get("/token", login).body)["token"])
    new_batch(origin, 1)
    [bobs], [oldest] = headers_of(ask(bob)), headers_of(ask(alice))
    for _ in range(7):
        real = new_batch(origin, 200)
        newest = headers_of(ask(alice))
    assert use(alice, "/0", newest[0]) == use(alice, "/199", newest[199]) == OK
    assert origin.requests[-1]["Authorization"] == real["Authorization"]
    assert use(alice, "/", token) == use(bob, "/0", bobs) == OK
    assert use(alice, "/0", oldest) == use(bob, "/0", newest[0]) == (401, "credential-expired")
    new_batch(origin, 1100)
    assert ask(alice).outcome == (502, "capture-failed")


def test_a_request_cannot_pose_as_a_batch_or_hide_that_it_is_one(keyhole, policy, origin):
    login = bearer(policy.secret().placeholder)
    other = policy.secret("OTHER", [OTHER_HOST], exclusive=False)
    policy.document["capture"] = {"own": {"like": "git-lfs", "from": f"POST {HOST}{BATCH}"}}
    server = keyhole.serve()
    # The reply to a GET may be a file in which the agent has put an attacker's token.
    new_batch(origin, 1)
    origin.routes[f"{BATCH}?_method=POST"] = origin.routes[BATCH]
    for query, fields in [("?_method=POST", {}), ("", {"X-HTTP-Method-Override": "POST"})]:
        reply = server.get(BATCH + query, {**login, **fields})
        assert reply.status == 403 or server.get("/0", *headers_of(reply)).status == 403

    fields = aws.sign("AKIAEXAMPLE", fields={"X-Api-Key": other.placeholder}, service="s3")
    [header] = headers_of(server.connect(OTHER_HOST).request("POST", BATCH, fields, b"{}"))
    assert "keyhole-capture-" in header["Authorization"]


def test_xet_gets_its_token_and_its_range(keyhole, policy, programs):
    origin = programs.stand_in_for(*Hub.HOSTS)
    secret = policy.secret("HF_TOKEN")
    del policy.document["secrets"]["HF_TOKEN"]["to"]
    hub = Hub(origin, secret.value)
    server = keyhole.serve("--preset", "huggingface")
    login = bearer(secret.placeholder)

    reply = server.get(hub.TOKEN, login, hub.HUB)
    redirect = server.get(hub.FILE, {**login, "Range": "bytes=0-9"}, hub.HUB)
    assert origin.requests[-1]["Range"].startswith("bytes=0-")
    tokens = [json.loads(reply.body)["accessToken"]]
    tokens += [each["X-Xet-Access-Token"] for each in (reply, redirect)]
    for token in tokens:
        assert token.startswith("keyhole-capture-")
        fields = {**bearer(token), "Range": "bytes=5000-5999"}
        assert server.get(hub.PLAN, fields, hub.CAS).outcome == OK
        assert origin.requests[-1]["Range"] == "bytes=5000-5999"
    assert server.get("/", bearer(token), hub.TRANSFER).outcome == NOT_BOUND
    assert server.get(hub.PLAN, login, hub.CAS).outcome == NOT_BOUND
    assert server.get(hub.PLAN, bearer("theirs"), hub.CAS).outcome == FOREIGN
    upload = server.connect(hub.CAS).request("POST", "/v1/shards", bearer(token), b"")
    assert upload.outcome == (403, "not-allowed")
    assert server.get(hub.TOKEN.replace("read", "write"), login, hub.HUB).outcome == (403, "denied")

    # A range that was not widened could hold half of a secret.
    part = {"Content-Range": "bytes 5000-5001/9999"}
    hub.answer = lambda *_: http1.reply(b"ab", part, "206 Partial Content")
    assert server.get(hub.PLAN, fields, hub.CAS).status == 502
