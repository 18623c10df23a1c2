"""Drives every source, place and scheme with canary values, then looks for them everywhere."""

import base64
import json
import os
import re
import subprocess
from pathlib import Path
from urllib.parse import quote

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.hazmat.primitives.serialization import PublicFormat

from lab import CHILDREN, HOST, aws, http1, logins, processes, wait_for
from lab.minting import Amazon
from lab.policy import random_value
from lab.sshd import USER, Sshd
from lab.tokens import TokenServer

HEADERS = ["header:X-Token", "header:Authorization"]
PLACES = [*HEADERS, "query:token", "path:2", "form:token", "json:/auth/token"]


def requests_for(text):
    """The arguments of one request for each of PLACES, with `text` in it."""
    basic = base64.b64encode(f"user:{text}".encode()).decode()
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    document = json.dumps({"auth": {"token": text}}).encode()
    return [
        ("GET", "/echo", {"X-Token": text}),
        ("GET", "/echo", {"Authorization": f"Basic {basic}"}),
        ("GET", f"/echo?token={text}"),
        ("GET", f"/echo/{text}/x"),
        ("POST", "/echo", form, f"a=1&token={text}".encode()),
        ("POST", "/echo", {"Content-Type": "application/json"}, document),
    ]


def forms_of(canary):
    """As it is, percent-encoded, and the middle of its base64 at each alignment."""
    shifted = (base64.b64encode(b"x" * shift + canary.encode()) for shift in range(3))
    return {canary, quote(canary, safe=""), *(each[4:-4].decode() for each in shifted)}


def found_in(data, canaries):
    return [each for each in canaries if any(form.encode() in data for form in forms_of(each))]


def found_under_base64(data, canaries):
    """Looks for each form of each form, such as the base64 of a Basic header."""
    return [each for each in canaries if found_in(data, forms_of(each))]


def flatten(message):
    fields = http1.encode_fields(message.fields + message.trailers)
    return message.start.encode() + fields + message.body


class Echo:
    """Routes for an origin that repeats each request in its reply's head, body and trailers."""

    def __init__(self, others):
        self.others = others
        self.replies = []

    def get(self, path, _default):
        return self.others.get(path, self.serve)

    def serve(self, stream, request):
        text = flatten(stream.read_body(request))
        line = " ".join(text.decode().split())
        fields = {"X-Echo": line, "Transfer-Encoding": "chunked"}
        pieces = [text[:-9], text[-9:], b" ", base64.b64encode(text)]
        reply = http1.encode("HTTP/1.1 200 OK", fields) + b"".join(map(http1.chunk, pieces))
        self.replies.append(reply + http1.last_chunk({"X-Echo": line}))
        stream.send(self.replies[-1])


def host_of(name):
    return f"{name.lower()}.example.com"


def drive_sources(server, origin, secrets):
    for secret in secrets:
        client = server.connect(host_of(secret.name))
        for request in requests_for(secret.placeholder):
            yield client.request(*request)
            assert found_in(flatten(origin.requests[-1]), [secret.value]), request


def drive_tokens(server, secrets):
    for secret in secrets:
        fields = {"Authorization": f"Bearer {secret.placeholder}"}
        yield server.get("/echo", fields, host=host_of(secret.name))


def drive_aws(server, origin, key):
    yield server.get("/echo", aws.sign(key.placeholder, target="/echo"))
    assert aws.find_fault(origin.requests[-1], key) is None


def drive_captured(server, secret, minted):
    """Gets a token of each kind with `secret`, and sends each where it goes."""
    client = server.connect(host_of(secret.name))
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    ours = {"X-Token": secret.placeholder, **form}
    yield (reply := client.request("POST", "/grant", ours, b"grant_type=client_credentials"))
    got = json.loads(reply.body)
    assert got.keys() == {*minted, "copy"}
    for name in ("access_token", "id_token"):
        yield client.get("/echo", {"Authorization": f"Bearer {got[name]}"})
    yield client.request("POST", "/grant", form, f"refresh_token={got['refresh_token']}".encode())


def check_processes(server, canaries, held):
    """`held` are the canaries that the broker needs; it may not have the others."""
    for process in ("supervisor", *CHILDREN):
        pid = server.pid(process)
        arguments = Path(f"/proc/{pid}/cmdline").read_bytes()
        assert b"keyhole" in arguments and not found_in(arguments, canaries), process
        if os.getuid() != 0 and process != "supervisor":
            files = [f"/proc/{pid}/{name}" for name in ("mem", "environ")]
            errors = subprocess.run(["cat", *files], env={}, capture_output=True).stderr
            assert errors.count(b"Permission denied") == 2, process
            continue
        environment = Path(f"/proc/{pid}/environ").read_bytes()
        assert b"OPENSSL_CONF" in environment and not found_in(environment, canaries), process
        memory = processes.read_memory(pid)
        assert (b"OPENSSL_CONF" if process == "ca" else HOST.encode()) in memory, process
        if process == "broker":
            assert found_in(memory, canaries) == [each for each in canaries if each in held]
        else:
            assert found_in(memory, canaries) == [], process


def add_token_secrets(issuer):
    """Returns the secrets, and a telling part of each long-lived credential."""
    secrets = [
        issuer.oauth(source="command"),
        issuer.refresh(source="store"),
        issuer.github_app(source="file"),
        issuer.google(source="store"),
    ]
    for secret in secrets:
        issuer.policy.document["secrets"][secret.name]["to"] = [host_of(secret.name)]
    pems = [secrets[2].value, json.loads(secrets[3].value)["private_key"]]
    lines = [pem.splitlines()[10] for pem in pems]
    return secrets, [issuer.client_secret.split()[0], issuer.refresh_token, *lines]


def test_no_canary_is_found_outside_the_broker(keyhole, policy, origin):
    plain = [
        policy.secret(source.upper(), [host_of(source)], PLACES, source, random_value() + "+/=")
        for source in ("file", "store", "command")
    ]
    issuer = TokenServer(origin, policy)
    traded, long_lived = add_token_secrets(issuer)
    key = aws.add_secret(policy, temporary=True)
    minted = {name: random_value() for name in ("access_token", "id_token", "refresh_token")}
    grant = json.dumps({**minted, "copy": minted["refresh_token"]})
    origin.routes["/grant"] = http1.reply(grant.encode())
    origin.routes = echo = Echo(origin.routes)

    # The one variable that the children inherit, so that the search has something to find.
    keyhole.environment["OPENSSL_CONF"] = "/dev/null"
    server = keyhole.serve("--workers", "2")
    sent = [*(each.value for each in plain), *issuer.issued, key.identifier, key.token]
    sent += [minted["access_token"], minted["id_token"]]
    held = [*sent, key.secret, minted["refresh_token"]]
    canaries = [*held, *long_lived, issuer.refresh_token]
    assert len(issuer.issued) == len(traded) and len(set(canaries)) == len(canaries)

    replies = [
        *drive_sources(server, origin, plain),
        *drive_tokens(server, traded),
        *drive_aws(server, origin, key),
        *drive_captured(server, plain[0], minted),
    ]
    assert {reply.outcome for reply in replies} == {(200, None)}
    assert found_in(b"".join(echo.replies), canaries) == sent
    received = b"".join(map(flatten, replies))
    assert b"*" * len(plain[0].value) in received
    assert found_under_base64(received, canaries) == []

    check_processes(server, canaries, held)
    command = "env; cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ; " + (
        'curl -si -H "X-Token: $STORE" https://store.example.com/echo'
    )
    inside = keyhole.run("sh", "-c", command)
    canaries += [*issuer.issued, issuer.refresh_token]
    assert key.placeholder in inside.stdout and "x-token: ****" in inside.stdout
    assert found_in((inside.stdout + inside.stderr).encode(), canaries) == []

    assert all(record["scrubbed"] for record in keyhole.records(len(replies) + 1))
    server.stop()
    assert found_in(keyhole.audit.read_bytes(), canaries) == []
    assert "listening on" in server.output and found_in(server.output.encode(), canaries) == []


def test_no_key_or_token_that_a_service_mints_is_found_outside_the_broker(keyhole, policy, origin):
    key = aws.add_secret(policy)
    secret = policy.secret(to=[host_of("tokens")])
    amazon = Amazon(origin, key)
    keyhole.environment["OPENSSL_CONF"] = "/dev/null"
    server = keyhole.serve("--workers", "2")

    def placeholder_in(reply):
        replies.append(reply)
        return re.search(r"\w*keyhole-capture-\w+", reply.body.decode())[0]

    replies, target = [], "/?Action=AssumeRole"
    signer = placeholder_in(
        server.get(target, aws.sign(key.placeholder, "GET", target, service="sts"))
    )
    origin.routes = echo = Echo({})
    replies.append(server.get("/echo", aws.sign(signer, target="/echo")))
    client = server.connect(host_of("tokens"))
    action = {"href": f"https://{client.host}/echo", "header": {"Authorization": amazon.mint()}}
    for method, target, document in [
        ("GET", "/token", {"token": amazon.mint()}),
        ("GET", "/api/models/a/b/xet-read-token/main", {"accessToken": amazon.mint()}),
        ("POST", "/a.git/info/lfs/objects/batch", {"objects": [{"actions": {"verify": action}}]}),
    ]:
        echo.others[target] = http1.reply(json.dumps(document).encode())
        token = placeholder_in(client.request(method, target, {"X-Api-Key": secret.placeholder}))
        replies.append(client.get("/echo", {"Authorization": f"Bearer {token}"}))

    canaries = amazon.issued
    # The first is the secret half of the key, which only signs.
    assert found_in(b"".join(echo.replies), canaries) == canaries[1:]
    assert found_under_base64(b"".join(map(flatten, replies)), canaries) == []
    check_processes(server, canaries, canaries)
    keyhole.records(len(replies))
    server.stop()
    assert found_in(keyhole.audit.read_bytes() + server.output.encode(), canaries) == []


def test_no_ssh_key_is_found_outside_its_signer(keyhole, policy, server_folder):
    """Each key's seed is text, so that it is found as it is and in a key file's base64."""
    canaries, secrets = [], {}
    with Sshd(server_folder).running() as sshd:
        for source in ("file", "store", "command"):
            key = Ed25519PrivateKey.from_private_bytes((seed := random_value()[-32:]).encode())
            text = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode()
            canaries += [seed, text.splitlines()[4]]
            assert found_in(text.replace("\n", "").encode(), canaries) == canaries[-2:]
            public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
            sshd.authorize(public.decode())
            account = f"{USER}@{source}.{HOST}:{sshd.port}"
            policy.secret(source.upper(), [f"ssh://{account}"], None, source, text)
            secrets[account] = {"host_keys": [sshd.host_key], "allow": ["cat"]}
        policy.document["ssh"] = secrets
        keyhole.environment["OPENSSL_CONF"] = "/dev/null"
        server = keyhole.serve()
        settings = keyhole.command("env", "-c", policy.write(), "--listen", server.listen).stdout
        for account in secrets:
            command = ["sh", "-c", f'{settings}ssh -F "$KEYHOLE_SSH_CONFIG" ssh://{account} cat']
            pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
            with subprocess.Popen(command, env=keyhole.environment, bufsize=0, **pipes) as client:
                client.stdin.write(b"logged in\n")
                assert client.stdout.readline() == b"logged in\n"
                wait_for(lambda: not running(server, "signer"), "the signer to go")
                if os.getuid() == 0:
                    memory = processes.read_memory(server.pid("ssh"))
                    assert b"logged in" in memory and found_in(memory, canaries) == []
                client.stdin.close()
            wait_for(lambda: not running(server, "ssh"), "the session to end")
    check_processes(server, canaries, [])
    # keyhole's own host key starts as these keys do. The supervisor makes it for sessions alone.
    start = text.splitlines()[1][:40].encode()
    for process in ("supervisor", *CHILDREN) if os.getuid() == 0 else ():
        assert (start in processes.read_memory(server.pid(process))) == (process == "supervisor")
    server.stop()
    written = keyhole.audit.read_bytes() + server.output.encode() + settings.encode()
    written += b"".join(each.read_bytes() for each in keyhole.state.rglob("*") if each.is_file())
    assert found_in(written, canaries) == []


def running(server, name):
    return processes.descendant_named(server.process.pid, f"keyhole-{name}")


def test_a_login_is_in_no_process_but_for_its_access_token_in_the_broker(keyhole, origin):
    issuer = logins.Issuer(origin)
    origin.routes = echo = Echo(origin.routes)
    shown = logins.log_in_with_curl(keyhole)
    logins.change_login(keyhole, refresh_at=0)
    keyhole.environment["OPENSSL_CONF"] = "/dev/null"
    server = keyhole.serve("--workers", "2", "--preset", logins.MCP)
    reply = server.get("/mcp")

    canaries, held = issuer.secrets, [issuer.access_token.rpartition(".")[2]]
    assert len(issuer.refreshes) == 1 and found_in(b"".join(echo.replies), canaries) == held
    assert found_under_base64(flatten(reply), canaries) == []
    check_processes(server, canaries, held)
    server.stop()
    output = shown.stdout + shown.stderr + server.output
    assert found_in(keyhole.audit.read_bytes() + output.encode(), canaries) == []
