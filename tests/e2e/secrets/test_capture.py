"""Credentials that replies mint. tests/unit/broker/capture has the odd spellings of replies."""

import base64
import gzip
import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlencode

import pytest

from lab import HOST, OTHER_HOST, http1, tickets, wait_for
from lab.codings import CODINGS
from lab.git import git, git_server
from lab.reloading import reload

pytestmark = pytest.mark.any_user

UPLOADS = "uploads.example.com"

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


def mint(server, origin, secret, **more):
    """Returns a new access token, and the reply's members as the agent gets them."""
    value = token()
    origin.routes["/oauth/token"] = as_json({"access_token": value, **more})
    return value, json.loads(post(server, secret).body)


def as_jwt(claims):
    parts = (b'{"alg":"RS256"}', json.dumps(claims).encode(), secrets.token_bytes(256))
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


@pytest.mark.leakcheck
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


@pytest.mark.leakcheck
def test_each_grant_works_in_a_form_and_in_json(keyhole, policy, origin):
    places = ["header:Authorization", "form:client_secret", "json:/client_secret"]
    secret = policy.secret(places=places)
    server = keyhole.serve("--workers", "2")
    for fields, encode, decode in [
        (FORM, urlencode, lambda text: {name: one for name, [one] in parse_qs(text).items()}),
        (JSON, json.dumps, json.loads),
    ]:
        real, got = {}, {}
        for grant, name, source in [
            ("client_credentials", "scope", None),
            ("authorization_code", "code", None),
            ("urn:ietf:params:oauth:grant-type:device_code", "device_code", None),
            ("refresh_token", "refresh_token", "refresh_token"),
            ("urn:ietf:params:oauth:grant-type:token-exchange", "subject_token", "id_token"),
        ]:
            sent = {"grant_type": grant, "client_secret": secret.placeholder}
            expected = {**sent, "client_secret": secret.value, name: real.get(source, "a")}
            sent[name] = got.get(source, "a")
            real = {"access_token": token(), "refresh_token": token() + '+/"'}
            real["id_token"] = as_jwt({"sub": grant})
            origin.routes["/v2/token"] = http1.reply(encode(real).encode(), fields)
            reply = server.connect().request("POST", "/v2/token", fields, encode(sent).encode())
            assert decode(origin.requests[-1].body.decode()) == expected

            got = decode(reply.body.decode())
            assert "minted" not in repr(got)
            *claims, signature = got["id_token"].split(".")
            assert claims == real["id_token"].split(".")[:2] and signature not in real["id_token"]
            base64.b64decode(signature, "-_", validate=True)
            assert server.get(f"/?access_token={got['access_token']}").outcome == OK
            assert origin.targets[-1] == f"/?access_token={real['access_token']}"


@pytest.mark.leakcheck
def test_no_spelling_of_a_token_request_gets_the_token(keyhole, policy, origin):
    secret = policy.secret()
    ours = bearer(secret.placeholder)
    server = keyhole.serve()
    part = b'--b\r\nContent-Disposition: form-data; name="grant_type"\r\n\r\na\r\n--b--\r\n'
    chunks = http1.chunk(b"a=1&gra") + http1.chunk(b"nt_type=a") + http1.last_chunk()
    for method, target, fields, body in [
        ("POST", "/login/oauth/access_token", {}, None),
        ("GET", "/login/oauth/access_token?code=a", {}, None),
        ("POST", "/OAuth/Tok%65n/", {}, None),
        ("POST", "/oauth/token;a", {}, None),
        ("POST", "/oauth/token", {"Range": "bytes=20-30"}, None),
        ("GET", "/oauth/token", {"X-HTTP-Method-Override": "POST"}, None),
        ("GET", "/grant?grant_type=a", {"Range": "bytes=20-30"}, None),
        ("PUT", "/grant", FORM, GRANT),
        ("POST", "/grant", {}, GRANT),
        ("POST", "/grant", {"Content-Type": "application/xml"}, b'{"grant_type": "a"}'),
        ("POST", "/grant", FORM, b"a" * 100_000 + b"=1;Grant%5Ftype=a"),
        ("POST", "/grant", JSON, b'{"a": "%s", "grant\\u005ftype": "a"}' % (b"a" * 2_000_000)),
        ("POST", "/grant", JSON, b"{grant_type: 'a'}"),
        ("POST", "/grant", {**FORM, "Content-Encoding": "gzip"}, gzip.compress(GRANT)),
        ("POST", "/grant", {"Content-Type": "multipart/form-data; boundary=b"}, part),
        ("POST", "/grant", {**FORM, "Transfer-Encoding": "chunked"}, chunks),
    ]:
        origin.routes[target.partition("?")[0]] = as_json({"access_token": token()})
        client = server.connect()
        if body is chunks:
            client.send(client.encode(method, target, {**ours, **fields}) + body)
        else:
            client.begin(method, target, {**ours, **fields}, body)
        reply = client.read_reply()
        assert b'"keyhole-capture-' in reply.body, (method, target, fields, reply)
        assert origin.requests[-1]["Range"] is None


@pytest.mark.leakcheck
def test_a_reply_is_captured_in_any_framing_or_else_refused(keyhole, policy, origin):
    secret = policy.secret()
    server = keyhole.serve()

    def document(**more):
        return json.dumps({"access_token": token(), **more}).encode()

    pieces = b"".join(http1.chunk(bytes([byte])) for byte in document()) + http1.last_chunk()
    for reply in [
        *(http1.reply(code(document()), {"Content-Encoding": n}) for n, code in CODINGS.items()),
        http1.encode("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"}) + pieces,
        b"HTTP/1.1 103 Early Hints\r\n\r\n" + http1.reply(document(), {"Content-MD5": "a"}),
        http1.reply(document(), status="400 Bad Request"),
    ]:
        origin.routes["/oauth/token"] = reply
        client = server.connect()
        got = client.request("POST", "/oauth/token", {**bearer(secret.placeholder), **FORM}, GRANT)
        got = client.read_reply() if got.status == 103 else got
        assert got["Content-Encoding"] is got["Content-MD5"] is None
        assert server.get("/", bearer(json.loads(got.body)["access_token"])).outcome == OK
        assert origin.requests[-1]["Authorization"].startswith("Bearer minted-")

    for reply in [
        http1.reply(document()[:-1]),
        http1.reply(f"<access_token>{token()}</access_token>".encode()),
        http1.reply(document().decode().encode("utf-16")),
        http1.reply(document(id_token="a\r\nb")),
        http1.reply(document(more="a" * 2**20)),
        http1.reply(gzip.compress(document(more="a" * 2**24)), {"Content-Encoding": "gzip"}),
        http1.reply(gzip.compress(document())[:-9], {"Content-Encoding": "gzip"}),
        http1.reply(document(), {"Content-Encoding": "compress"}),
        http1.reply(document()[18:], {"Content-Range": "bytes 18-58/59"}, "206 Partial Content"),
    ]:
        origin.routes["/oauth/token"] = reply
        got = post(server, secret)
        assert got.outcome == FAILED and "minted-" not in repr(got), reply[:200]


def test_other_replies_pass_unchanged(keyhole, policy, origin):
    secret = policy.secret()
    server = keyhole.serve()
    lookalike = json.dumps({"access_token": token(), "token": token()}).encode()
    prompt = json.dumps({"input": {"grant_type": "a"}, "text": "&grant_type=a"}).encode()
    stale = json.dumps({"text": "keyhole-capture-" + "0" * 32}).encode()
    large = json.dumps(["a" * 2**21]).encode()
    for method, path, body, answer, status in [
        ("GET", "/files/token", None, lookalike, "200 OK"),
        ("POST", "/chat", prompt, lookalike, "200 OK"),
        ("POST", "/chat", stale, lookalike, "200 OK"),
        ("POST", "/bulk", b"{}\n{}\n", large, "200 OK"),
        ("POST", "/token", b"{}", b"done", "200 OK"),
        ("POST", "/token", b"{}", b"<p>no access_token for you", "401 Unauthorized"),
    ]:
        origin.routes[path] = http1.reply(answer, JSON, status)
        reply = server.connect().request(method, path, {**bearer(secret.placeholder), **JSON}, body)
        assert reply.body == answer and origin.requests[-1].body == (body or b""), path


def test_a_token_that_the_agent_chose_does_not_pass_as_ours(keyhole, policy, origin):
    secret = policy.secret()
    ours = bearer(secret.placeholder)
    server = keyhole.serve()
    for name in ("client_secret", "refresh_token", "assertion"):
        assert post(server, secret, body=GRANT + f"&{name}=theirs".encode()).outcome == FOREIGN
    assert origin.requests == []

    for method, target, fields, body in [
        ("POST", "/oauth/token", FORM, b"grant_type=authorization_code&code=theirs"),
        ("GET", "/file?grant_type=a", ours, None),
        ("POST", "/download?grant_type=a", ours, None),
        ("POST", "/echo", {**ours, **JSON}, b'{"grant_type": "a", "b": {"access_token": "c"}}'),
    ]:
        origin.routes[target.partition("?")[0]] = as_json({"access_token": token()})
        got = json.loads(server.connect().request(method, target, fields, body).body)
        assert server.get("/", bearer(got["access_token"])).outcome == NOT_BOUND, target


@pytest.mark.leakcheck
def test_a_file_plants_nothing_in_the_table(keyhole, policy, origin):
    secret = policy.secret()
    ours = bearer(secret.placeholder)
    server = keyhole.serve()

    def plant(fields=(), **members):
        origin.routes["/file"] = as_json(members, fields)
        return server.get("/file?grant_type=a", ours)

    # A right guess at the secret's start must not show, in that reply or in a later one.
    guess, echo = f"Bearer {secret.value[:2]}", f"Bearer {secret.value}"
    assert plant(access_token=guess.replace(" ", "_"), seen=echo.replace(" ", "_")).outcome == OK
    origin.routes["/echo"] = http1.reply(echo.replace(" ", "_").encode())
    assert server.get("/echo").body == b"Bearer_" + b"*" * len(secret.value)

    # A refresh token in it must not make the file count as a token endpoint.
    assert plant(refresh_token=token()).outcome == OK
    origin.routes["/file"] = as_json({"access_token": (theirs := token())})
    reply = server.connect().request("GET", "/file", {**ours, **FORM}, b"a=b")
    assert json.loads(reply.body) == {"access_token": theirs}

    # The value may be real, and is not scrubbed, so it must not get out or be sent to be echoed.
    real = token()
    assert plant(access_token=real, copy=real).outcome == FAILED
    assert plant({"Set-Cookie": f"a={real}"}, access_token=real).outcome == FAILED
    origin.routes["/token"] = as_json({"refresh_token": real})
    got = json.loads(post(server, secret, "/token", GRANT + b"&access_token=a").body)
    assert post(server, secret, "/token", urlencode(got).encode()).outcome == NOT_BOUND


@pytest.mark.leakcheck
def test_a_placeholder_works_only_where_and_while_it_should(keyhole, policy, origin):
    secret = policy.secret(to=[f"{HOST}/oauth/**", f"{HOST}/a", f"{HOST}/b"])
    policy.secret("OTHER", [OTHER_HOST])
    policy.allow(HOST, f"http://{HOST}", UPLOADS)
    server = keyhole.serve()
    value, got = mint(server, origin, secret, refresh_token=token())
    access = bearer(got["access_token"])
    assert json.loads(post(server, secret).body) == got
    assert [server.get(path, access).outcome for path in ("/a", "/b")] == [OK, OK]

    before = len(origin.requests)
    refresh = f"refresh_token={got['refresh_token']}".encode()
    for reply in [
        server.get("/c", access),
        server.get("/a", access, OTHER_HOST),
        server.get("/a", access, UPLOADS),
        server.dial().get(f"http://{HOST}/a", access),
        server.connect().request("TRACE", "/a", access),
        server.get("/a", bearer(got["refresh_token"])),
        post(server, secret, "/oauth/other/token", refresh),
    ]:
        assert reply.outcome == NOT_BOUND and b"captured" in reply.body
    assert len(origin.requests) == before

    policy.document["secrets"]["KEY"]["to"].remove(f"{HOST}/b")
    reload(server)
    assert [server.get(path, access).outcome for path in ("/a", "/b")] == [OK, NOT_BOUND]
    assert origin.requests[-1]["Authorization"] == f"Bearer {value}"

    origin.routes["/oauth/token"] = as_json({"access_token": secret.value})
    assert json.loads(post(server, secret).body) == {"access_token": secret.placeholder}

    brief = bearer(mint(server, origin, secret, expires_in=1)[1]["access_token"])
    wait_for(lambda: server.get("/a", brief).outcome == EXPIRED, "the expiry")
    server.kill_child("broker")
    wait_for(lambda: server.get("/a", access).outcome == EXPIRED, "the new broker")
    assert server.get("/a", access)["WWW-Authenticate"] == 'Bearer error="invalid_token"'
    assert post(server, secret, body=refresh).outcome == EXPIRED


@pytest.mark.leakcheck
def test_a_policy_describes_its_own_replies(keyhole, policy, origin):
    secret = policy.secret()
    login = "login.example.com"
    policy.document["capture"] = {
        "upload": {
            "from": f"GET {HOST}/uploads",
            "values": ["json:/parts/*/key", "header:X-Key"],
            "url": "json:/parts/*/href",
            "to": [f"PUT {UPLOADS}", f"PUT {OTHER_HOST}"],
            "in": ["header:Authorization", "header:X-Key"],
        },
        "session": {"from": f"{HOST}/open", "values": "json:/id", "in": "json:/session"},
        "login": {"like": "oauth", "from": f"{login}/token", "to": login},
    }
    first, second, third, long = token(), token(), token(), secrets.token_hex(8000)
    parts = [
        {"href": f"https://{UPLOADS}/1", "key": f"Token {first}"},
        {"href": "https://elsewhere.example.com/2", "key": second},
    ]
    policy.allow("elsewhere.example.com")
    origin.routes["/uploads"] = as_json({"parts": parts}, {"X-Key": third})
    server = keyhole.serve()
    ours = bearer(secret.placeholder)
    reply = server.get("/uploads", ours)
    assert "minted" not in repr(reply)
    one, two = ({"Authorization": part["key"]} for part in json.loads(reply.body)["parts"])

    def put(host, fields):
        return server.connect(host).request("PUT", "/", fields, b"data").outcome

    assert put(UPLOADS, one) == put(OTHER_HOST, {"X-Key": reply["X-Key"]}) == OK
    assert [origin.requests[-2]["Authorization"], origin.requests[-1]["X-Key"]] == [
        f"Token {first}",
        third,
    ]
    assert put(OTHER_HOST, one) == put("elsewhere.example.com", two) == NOT_BOUND
    assert put(UPLOADS, ours) == NOT_BOUND
    assert put(UPLOADS, bearer("theirs")) == put(UPLOADS, {"X-Key": "theirs"}) == FOREIGN

    origin.routes["/uploads"] = http1.encode("HTTP/1.1 200 OK", {"X-Key": token()})
    assert "keyhole-capture-" in server.connect().request("HEAD", "/uploads", ours)["X-Key"]
    for body in (token().encode(), json.dumps({"parts": [{"key": f"a{secret.value}"}]}).encode()):
        origin.routes["/uploads"] = http1.reply(body)
        assert server.get("/uploads", ours).outcome == FAILED

    origin.routes["/open"] = as_json({"id": long})
    session = json.dumps({"session": json.loads(server.get("/open", ours).body)["id"]}).encode()
    assert server.connect().request("POST", "/", JSON, session).outcome == OK
    assert json.loads(origin.requests[-1].body) == {"session": long}

    def serve_range(stream, request):
        start, end = map(int, request["Range"].removeprefix("bytes=").split("-"))
        part = long[start : end + 1].encode()
        fields = {"Content-Range": f"bytes {start}-{start + len(part) - 1}/{len(long)}"}
        stream.send(http1.reply(part, fields, "206 Partial Content"))

    origin.routes["/stored"] = serve_range
    assert server.get("/stored", {"Range": "bytes=8000-8009"}).body == b"*" * 10

    origin.routes["/token"] = as_json({"access_token": first})
    got = json.loads(server.connect(login).request("POST", "/token", FORM, GRANT).body)
    assert server.get("/", bearer(got["access_token"]), login).outcome == OK
    assert origin.requests[-1]["Authorization"] == f"Bearer {first}"
    assert keyhole.records(15)[0]["captured"] == ["upload:key", "upload:X-Key"]


@pytest.mark.leakcheck
def test_a_tenant_has_its_own_values_and_a_bounded_share(keyhole, policy, origin):
    """The policy has no stored secret at all."""
    policy.document["capture"] = {"many": {"from": f"{HOST}/mint", "values": "json:/*", "to": HOST}}
    alice, bob = (tickets.issue(keyhole, name) for name in ("alice", "bob"))
    server = keyhole.serve("--tickets", "--workers", "2")

    def ask(ticket, count):
        origin.routes["/mint"] = as_json(values := [token() for _ in range(count)])
        return values, tickets.connect(server, ticket).get("/mint")

    def use(ticket, placeholder):
        return tickets.connect(server, ticket).get("/", bearer(placeholder))

    [value], reply = ask(alice, 1)
    [placeholder] = json.loads(reply.body)
    origin.routes["/"] = http1.reply(value.encode())
    assert use(bob, placeholder).outcome == EXPIRED
    assert tickets.connect(server, bob).get("/").body == b"*" * len(value)

    assert ask(alice, 1024)[1].outcome == FAILED
    outcomes = [ask(alice, 200)[1].outcome for _ in range(6)]
    assert (outcomes[0], outcomes[-1]) == (OK, FAILED)
    assert ask(bob, 100)[1].outcome == OK
    assert use(alice, placeholder).body == b"*" * len(value)
    assert origin.requests[-1]["Authorization"] == f"Bearer {value}"


def test_several_workers_mint_swap_and_scrub_at_once(keyhole, policy, origin):
    secret = policy.secret()
    origin.routes["/oauth/token"] = lambda stream, _: stream.send(as_json({"id_token": token()}))
    origin.routes["/"] = lambda stream, got: stream.send(http1.reply(got["Authorization"].encode()))
    server = keyhole.serve("--workers", "2")

    def mint_and_echo(_):
        return server.get("/", bearer(json.loads(post(server, secret).body)["id_token"])).body

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(mint_and_echo, range(24))) == {b"Bearer " + b"*" * len(token())}


def test_curl_and_git_use_an_installation_token_in_a_run(keyhole, policy, origin, folder):
    policy.secret("APP")
    value = f"ghs_123_{as_jwt({'iss': 'github'})}"
    path = "/app/installations/7/access_tokens"
    origin.routes[path] = as_json({"token": value, "expires_at": "2200-01-01T00:00:00Z"})
    git("init", "-q", "--bare", folder / "app.git")
    login = base64.b64encode(f"x-access-token:{value}".encode()).decode()
    for route in ("info/refs", "git-upload-pack"):
        origin.routes[f"/app.git/{route}"] = git_server(folder, f"Basic {login}")
    script = f"""set -e
        reply=$(curl -sf -X POST -H "Authorization: Bearer $APP" https://{HOST}{path})
        token=$(echo "$reply" | cut -d '"' -f 4)
        git ls-remote https://x-access-token:$token@{HOST}/app.git
        curl -sf -H "Authorization: Bearer $token" https://{HOST}/ && echo "$reply"
    """
    result = keyhole.run("sh", "-c", script)
    assert result.returncode == 0 and "ghs_" not in result.stdout, result
    assert origin.requests[-1]["Authorization"] == f"Bearer {value}"


def test_check_names_a_mistake_in_a_capture_and_explain_knows_its_hosts(keyhole, policy):
    policy.secret()
    good = {"from": HOST, "values": "json:/a"}
    for change, cause in [
        ({"values": None}, '"values" takes 1 to'),
        ({"from": None}, "needs its requests"),
        ({"from": OTHER_HOST}, "no secret goes to the host"),
        ({"values": "query:a"}, "a reply has no query"),
        ({"refresh": "json:/b"}, 'add "back_in"'),
        ({"like": "nothing"}, "no earlier capture"),
        ({"to": "*.example.com"}, "wildcard: true"),
        ({"to": "http://a.example.com"}, "cleartext"),
    ]:
        policy.document["capture"] = {"own": {**good, **change}}
        result = keyhole.command("check", "-c", policy.write())
        assert result.returncode != 0 and cause in result.stderr, result

    policy.document["capture"] = {"own": {**good, "to": HOST}}
    result = keyhole.command("explain", "--json", "-c", policy.write(), f"https://{HOST}/")
    assert json.loads(result.stdout)["secrets"] == ["KEY", "(captured)"]
