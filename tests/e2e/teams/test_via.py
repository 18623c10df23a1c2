"""`keyhole run --via`: a laptop's sandbox whose only way out is the team's service."""

import base64
import hashlib
import http.client
import json
import os
import subprocess

import pytest

from lab import DEADLINE, HOST, OTHER_HOST, RESOLVER, http1, logins, namespace, tickets
from lab.certificates import Authority
from lab.keyhole import Keyhole
from lab.listeners import verifying, write_identity
from lab.origin import Origin
from lab.project import files_holding, write
from lab.tunnels import BANNER, RawServer, vector

SHELL = 'while read -r line; do sh -c "$line" </dev/null; echo; done'
STATUS = "curl -sm15 -o /dev/null -w '%{http_code}' "


@pytest.fixture
def laptop(keyhole, folder, authority):
    """It has its own state, and could resolve and reach every origin by itself."""
    (folder / "laptop").mkdir()
    laptop = Keyhole(keyhole.binary, folder / "laptop", authority)
    laptop.ticket = laptop.home / "ticket"
    yield laptop
    laptop.finish()


def via(laptop, address, ticket=None):
    return ("--via", f"https://{address}", "--ticket", ticket or laptop.ticket)


def refusal(laptop, *flags):
    result = laptop.run("echo", "ran", flags=flags)
    assert (result.returncode, result.stdout) == (125, ""), result
    assert tickets.PREFIX not in result.stderr
    return result.stderr


def forged_login():
    return base64.b64encode(f"keyhole:{tickets.craft()}".encode()).decode()


def test_a_day_through_the_service(keyhole, team, laptop, origin, authority, folder):
    agents, other = team.policy("agents"), team.policy("other")
    secret, _ = agents.secret(), other.secret("OTHER")
    agents.upstream["dns"] = [RESOLVER]
    agents.allow("http://plain.example.com", f"tcp://{HOST}:5432", "mine.example.com")
    for name in ("NPM_TOKEN", "OPENAI_API_KEY", "GITHUB_TOKEN"):
        agents.secret(name, to=["keys.example.com"])
    mirrors = [f"{name}=mirror.example.com/{name}" for name in ("npm", "apt", "conda")]
    agents.document["presets"] = [str(folder / "own.yaml"), "openai", "github", "maven", *mirrors]
    files = {"~/.rc": "home", "rc": "folder", "/etc/own/rc": "system"}
    write(folder / "own.yaml", json.dumps({"variables": {"RC": "{files}/rc"}, "files": files}))
    server = team.serve("--tickets", *write_identity(folder, authority))
    write(laptop.ticket, (ticket := tickets.issue(keyhole, "ana", "agents")) + "\n", 0o600)
    origin.routes["/big"] = http1.reply(body=(body := os.urandom(2 << 20)))
    laptop.policy.deny("mine.example.com")
    raw = RawServer()
    raw.listen(5432)

    for fields in ({}, {"Proxy-Authorization": "Basic " + forged_login()}):
        client = http.client.HTTPSConnection(*server.address, context=verifying(authority))
        client.request("GET", "/keyhole/settings", headers=fields)
        assert client.getresponse().status == 407
        client.close()

    arguments = laptop.run_arguments("sh", "-c", SHELL, flags=via(laptop, server.listen))
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    run = laptop.start(*arguments, text=True, **pipes)

    def do(line):
        print(line, file=run.stdin, flush=True)
        return run.stdout.readline().strip()

    try:
        assert do("printf %s $KEY$OTHER; cat ~/.rc $RC /etc/own/rc") == (
            f"{secret.placeholder}homefoldersystem"
        )
        big = f'curl -s -H "X-Api-Key: $KEY" https://{HOST}/big | sha256sum | head -c64'
        assert do(big) == hashlib.sha256(body).hexdigest()
        assert origin.only_request["X-Api-Key"] == secret.value
        origin.routes["/token"] = http1.reply(b"access_token=minted-for-ana")
        mint = f'curl -s -d "" -H "X-Api-Key: $KEY" https://{HOST}/token | cut -d = -f 2'
        assert do(f'{STATUS} -H "X-Api-Key: $({mint} | grep ^keyhole)" https://{HOST}/') == "200"
        assert origin.requests[-1]["X-Api-Key"] == "minted-for-ana"
        banner = f"bash -c 'head -c{len(BANNER)} </dev/tcp/{HOST}/5432' | base64 -w0"
        assert base64.b64decode(do(banner)) == BANNER
    finally:
        raw.close()
    assert do(STATUS + "http://plain.example.com/") == "200"
    for url in (f"https://{OTHER_HOST}/", f"http://{OTHER_HOST}/", "https://mine.example.com/"):
        assert do(STATUS + url) == "403"
    search = f"(env; cat {laptop.ticket} /proc/*/cmdline) 2>&1 | grep -ac 'kht[1]_' | head -c1"
    assert do(search) == "0"
    assert laptop.command("reload").returncode == 0
    assert do(STATUS + f"https://{HOST}/") == "200"

    seen = len(origin.requests)
    tickets.revoke(keyhole, "--name", "ana")
    assert do(STATUS + f"https://{HOST}/") == "000"
    assert "revoked" in refusal(laptop, *via(laptop, server.listen))
    server.stop()
    assert do(STATUS + f"https://{HOST}/") == "000"
    assert "--via cannot be reached" in do("curl -s http://plain.example.com/ | tr -d '\\n'")
    assert "cannot reach the service" in refusal(laptop, *via(laptop, server.listen))

    # Another server on the same port, with a certificate that the laptop does not trust.
    impostor = Origin(Authority("Stranger").server_context(["127.0.0.1"]))
    impostor.listen(*server.address)
    try:
        assert "is not trusted" in do("curl -s http://plain.example.com/ | tr -d '\\n'")
        assert "is not trusted" in refusal(laptop, *via(laptop, server.listen))
    finally:
        impostor.stop()
    errors = run.communicate(timeout=DEADLINE)[1]
    laptop.check_output(errors)
    assert "refused the ticket" in errors and "could not be reached" in errors, errors
    assert "restarting" not in errors
    assert len(origin.requests) == seen and not impostor.requests
    assert ticket not in errors and len(files_holding(folder, ticket)) == 1
    assert not files_holding(laptop.folder, secret.value)


def settings(authority, tcp=(), variables=(), files=(), label=b"keyhole-settings 1\n"):
    """Written from docs/formats.md."""

    def pairs(items):
        return len(items).to_bytes(4) + b"".join(vector(4, a) + vector(4, b) for a, b in items)

    hosts = len(tcp).to_bytes(4) + b"".join(vector(4, a) + b.to_bytes(2) for a, b in tcp)
    return label + vector(4, authority.pem) + bytes(4) + hosts + pairs(variables) + pairs(files)


def test_bad_settings_and_flags_start_nothing(keyhole, laptop, authority, folder):
    write(laptop.ticket, ticket := tickets.craft(), 0o600)
    mock = Origin(authority.server_context(["127.0.0.1"]))
    mock.listen("127.0.0.1", 8443)
    flags, good = via(laptop, "127.0.0.1:8443"), settings(authority)
    outside = str(laptop.work / "planted").encode()
    try:
        for body, cause in [
            (settings(authority, label=b"keyhole-settings 2\n"), "newer keyhole"),
            (good[:-1], "cut short"),
            (good + bytes(1 << 20), "is over 1048576 bytes"),
            (settings(authority, files=[(b"~/../planted", b"a")]), "file's name"),
            (settings(authority, files=[(b"../tmp/planted", b"a")]), "file's name"),
            (settings(authority, files=[(outside, b"a")]), "file's name"),
            (settings(authority, files=[(b"/etc/ld.so.preload", b"a")]), "file's name"),
            (settings(authority, files=[(b"../ld.so.preload", b"a")]), "file's name"),
            (settings(authority, variables=[(b"PATH", b"/a:/bin")]), "they set PATH"),
            (settings(authority, variables=[(b"A=B", b"a")]), "variable's name"),
            (settings(authority, variables=[(b"A", b"a")] * 257), "over 256"),
            (settings(authority, tcp=[(b"a.example.com/b", 1)]), "host is not valid"),
        ]:
            mock.reply_and_close("/keyhole/settings", http1.reply(body=body))
            assert cause in refusal(laptop, *flags)
        assert not list(folder.rglob("planted"))

        # The service's localhost is not the laptop's.
        hosts = [(host, 8443) for host in (b"localhost", b"127.0.0.1")]
        mock.reply_and_close("/keyhole/settings", http1.reply(body=settings(authority, tcp=hosts)))
        result = laptop.run("curl", "-sk", "https://localhost:8443/inside", flags=flags)
        assert result.returncode == 7 and "/inside" not in mock.targets

        # A file in /etc would outlast the run if its folder is the laptop's.
        body = settings(authority, files=[(b"/etc/profile.d/planted", b"a")])
        mock.reply_and_close("/keyhole/settings", http1.reply(body=body))
        (folder / "etc").mkdir()
        (folder / "etc").chmod(0o755)
        with namespace.replaced_file("/etc/profile.d", folder / "etc"):
            assert "shared writable" in refusal(laptop, *flags, "--share-rw", "/etc/profile.d")

        # The default policy is not read, though its preset would be an error.
        write(laptop.home / ".config/keyhole/policy.yaml", "presets: [pypi]")
        assert "is not trusted" in laptop.command("run", *flags, "--", "true").stderr

        write(inside := laptop.work / "ticket", ticket)
        assert "would see the file" in refusal(laptop, *via(laptop, "127.0.0.1:8443", inside))
    finally:
        mock.stop()
    assert "takes the name of a file" in refusal(laptop, *flags[:3], ticket)
    assert "takes https://" in refusal(laptop, "--via", f"https://a:{ticket}@b", *flags[2:])
    assert "takes https://" in refusal(laptop, "--via", "http://127.0.0.1:8443", *flags[2:])
    assert "can have no preset" in refusal(laptop, *flags, "--preset", "pypi")
    laptop.policy.upstream.update(proxy="http://127.0.0.1:8443")
    assert "can have no upstream.proxy" in refusal(laptop, *flags)


def test_allow_saves_nothing_to_the_default_policy(laptop, authority, folder):
    """The run would not read it, and every run without --via would."""
    write(laptop.ticket, tickets.craft(), 0o600)
    write(roots := folder / "roots.pem", authority.pem.decode())
    mock = Origin(authority.server_context(["127.0.0.1"]))
    mock.listen("127.0.0.1", 8443)
    mock.reply_and_close("/keyhole/settings", http1.reply(body=settings(authority)))
    arguments = ("run", *via(laptop, "127.0.0.1:8443"), "--", "sh", "-c", "echo; read _")
    try:
        with namespace.replaced_file("/etc/ssl/certs/ca-certificates.crt", roots):
            run = laptop.start(*arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            assert run.stdout.readline()
            result = laptop.command("allow", "--save", OTHER_HOST)
            run.communicate(b"\n", DEADLINE)
    finally:
        mock.stop()
    assert result.returncode and "no default policy" in result.stdout + result.stderr, result
    assert not (laptop.home / ".config/keyhole/policy.yaml").exists()


def test_the_services_login_serves_a_laptop_and_a_gateways_tenant(
    keyhole, team, red, blue, laptop, origin, authority, folder
):
    issuer = logins.Issuer(origin)
    issuer.guard("/mcp", http1.reply(b"served"))
    logins.log_in_with_curl(keyhole)
    red.policy.document["presets"] = [logins.MCP]
    blue.policy.allow(HOST)
    server = team.serve("--tickets", *write_identity(folder, authority))
    write(laptop.ticket, tickets.issue(keyhole, "ana", "red") + "\n", 0o600)

    result = laptop.run("curl", "-sS", logins.MCP_URL, flags=via(laptop, server.listen))
    assert result.stdout == "served", result
    assert [each.connect().get("/mcp").outcome[0] for each in (red, blue)] == [200, 401]
