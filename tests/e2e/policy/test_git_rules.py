"""Rules under `git`, with real git and git-lfs against git-http-backend."""

import base64
import gzip
import json
import os
import signal
import subprocess

import pytest

from lab import DEADLINE, HOST, http1, namespace, wait_for
from lab.approvals import Operator
from lab.forge import Forge, LargeFiles, pkt_line
from lab.git import ENVIRONMENT, IDENTITY, git
from lab.programs import Programs
from lab.reloading import reload
from lab.tickets import connect, issue

APP = "github.com/acme/app"
PUSH = "/acme/app.git/git-receive-pack"
TYPE = {"Content-Type": "application/x-git-receive-pack-request"}
ZERO = "0" * 40
VERSIONS = ("HTTP/1.1", "HTTP/2")
MEGABYTE = 1024 * 1024


class Clone:
    """The working folder as a clone of the forge's repository, three commits ahead of it."""

    def __init__(self, programs, has_secret):
        self.keyhole, self.policy = programs.keyhole, programs.keyhole.policy
        self.folder = self.keyhole.work
        self.trace = self.keyhole.folder / "trace"
        self.forge = Forge(programs)
        self.login, self.fields = "", {}
        if has_secret:
            secret = self.policy.secret(to=["github.com/acme/**"])
            self.forge.token, self.login = secret.value, f"x-access-token:{secret.placeholder}@"
            self.fields[
                "Authorization"
            ] = f"Basic {base64.b64encode(self.login[:-1].encode()).decode()}"
        self.inspector = "broker" if has_secret else "proxy"
        git("clone", "--quiet", self.forge.repository, self.folder)
        self.local("remote", "set-url", "origin", f"https://{self.login}{APP}.git")
        for _ in range(3):
            self.commit()

    def local(self, *arguments):
        return git("-C", self.folder, "-c", "core.compression=0", *arguments)

    def commit(self, size=8):
        (self.folder / "noise").write_bytes(os.urandom(size))
        self.local("add", ".")
        self.local("commit", "--quiet", "--message=Add noise")
        return self.local("rev-parse", "HEAD")

    def rules(self, **lists):
        self.policy.document["git"] = {APP: lists}

    def serve(self, *flags):
        self.server = self.keyhole.serve(*flags)
        (self.keyhole.folder / "ca.pem").write_text(self.server.ca)

    def start(self, *arguments, version="HTTP/2"):
        namespace.require_sealed()
        self.trace.write_text("")
        variables = {
            **ENVIRONMENT,
            "https_proxy": f"http://{self.server.listen}",
            "GIT_SSL_CAINFO": str(self.keyhole.folder / "ca.pem"),
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_TRACE_CURL": str(self.trace),
            "GIT_TRACE_CURL_NO_DATA": "1",
        }
        settings = ("-c", f"http.version={version}", "-c", "core.compression=0", *IDENTITY)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        child = subprocess.Popen(
            ["git", *settings, *arguments], cwd=self.folder, env=variables, process_group=0, **pipes
        )
        self.keyhole.children.append(child)
        return child

    def finish(self, child, succeeds=True):
        output = child.communicate(timeout=3 * DEADLINE)[0]
        assert (child.returncode == 0) == succeeds, output
        return output

    def git(self, *arguments, succeeds=True, **options):
        return self.finish(self.start(*arguments, **options), succeeds)

    def push(self, *arguments, **options):
        self.git("push", "origin", *arguments, **options)

    def await_interim_reply(self, version):
        wait_for(lambda: f"Recv header: {version} 100" in self.trace.read_text(), "a 100")

    def rejection(self, child):
        """What git prints beside the first ref."""
        output = self.finish(child, succeeds=False)
        assert " ! [remote rejected] " in output, output
        return output.partition("[remote rejected]")[2].partition("(")[2].partition(")\n")[0]

    def refused(self, *arguments, **options):
        before = self.pushes_sent()
        reason = self.rejection(self.start("push", "origin", *arguments, **options))
        assert self.pushes_sent() == before
        return reason

    def pushes_sent(self):
        """Probes aside."""
        requests = self.forge.origin.requests
        return sum(each.target == PUSH and each["Content-Length"] != "4" for each in requests)

    def send(self, body, target=PUSH, method="POST", fields=TYPE):
        fields = {**fields, **self.fields}
        return self.server.connect("github.com").request(method, target, fields, body)

    def logged(self, decision, *operations):
        def matches(record):
            return (record["decision"], record.get("operations")) == (decision, list(operations))

        return wait_for(lambda: list(filter(matches, self.keyhole.records())), operations)[0]


@pytest.fixture(
    params=[pytest.param(False, marks=pytest.mark.direct), True], ids=["open", "secret"]
)
def clone(request, keyhole, authority, dns):
    programs = Programs(keyhole, authority, dns)
    yield Clone(programs, request.param)
    programs.stop()


with_secret_only = pytest.mark.parametrize("clone", [True], ids=["secret"], indirect=True)


def commands(*lines, capabilities="report-status"):
    first, *rest = lines
    return b"".join(map(pkt_line, [f"{first}\0 {capabilities}", *rest])) + b"0000"


@pytest.mark.any_user
def test_git_says_which_rule_refuses_a_push_and_nothing_is_sent(clone):
    clone.rules(push=["agent/**", "topic"], delete=["agent/**"], deny=["agent/keep"])
    clone.local("push", "--quiet", clone.forge.repository, "HEAD:main")
    head = clone.local("rev-parse", "HEAD")
    clone.serve()
    clone.push("HEAD:refs/heads/topic", "HEAD:refs/heads/agent/a")
    clone.push(":agent/a")
    no_rule = "keyhole: denied: no rule under git allows"

    assert clone.refused("-f", "HEAD~2:main") == f"{no_rule} push refs/heads/main"
    assert clone.refused(":topic") == f"{no_rule} delete refs/heads/topic"
    assert clone.refused("HEAD:refs/for/topic") == f"{no_rule} push refs/for/topic"
    assert "a deny rule covers" in clone.refused("HEAD:agent/b", "HEAD:agent/keep")
    large = clone.commit(3 * MEGABYTE)
    for clone.forge.has_side_band in (True, False):
        for version in VERSIONS:
            assert clone.refused("HEAD:main", version=version) == f"{no_rule} push refs/heads/main"
    assert clone.forge.refs() == {"main": head, "topic": head}
    clone.push("HEAD:topic", version="HTTP/1.1")
    assert clone.forge.refs()["topic"] == large

    clone.logged("allow", "delete refs/heads/agent/a")
    record = clone.logged("deny", "push refs/heads/agent/b", "push refs/heads/agent/keep")
    assert record["reason"] == "denied" and "agent/keep" in record["rule"]


@pytest.mark.any_user
@with_secret_only
def test_options_shallow_clones_signatures_and_sha256_are_read(clone):
    clone.rules(push=["agent/*"], options=["ci.skip"])
    settings = {"advertisePushOptions": "true", "certNonceSeed": "seed", "shallowUpdate": "true"}
    for name, value in settings.items():
        git("-C", clone.forge.repository, "config", f"receive.{name}", value)
    signer = clone.keyhole.folder / "sign"
    signer.write_text(
        "#!/bin/sh\ncat >/dev/null\nprintf '\\n[GNUPG:] SIG_CREATED \\n' >&2\n"
        "printf -- '-----BEGIN PGP SIGNATURE-----\\n\\niQEz\\n-----END PGP SIGNATURE-----\\n'\n"
    )
    signer.chmod(0o755)
    clone.local("config", "gpg.program", signer)
    (clone.folder / ".git/shallow").write_text(clone.local("rev-parse", "HEAD~1") + "\n")
    clone.serve()

    clone.push("--signed", "-o", "ci.skip", "HEAD:agent/a")
    clone.logged("allow", "push refs/heads/agent/a", "push-option ci.skip")
    assert "push refs/heads/other" in clone.refused("--signed", "HEAD:other")
    assert "push-option repo.private=false" in clone.refused("-orepo.private=false", "HEAD:agent/b")

    clone.forge.repository.rename(clone.forge.root / "old.git")
    git("init", "--quiet", "--bare", "--object-format=sha256", clone.forge.repository)
    url, clone.folder = clone.local("remote", "get-url", "origin"), clone.forge.root / "new"
    git("init", "--quiet", "--object-format=sha256", clone.folder)
    clone.local("remote", "add", "origin", url)
    head = clone.commit()
    clone.push("HEAD:refs/heads/agent/a")
    assert "push refs/heads/other" in clone.refused("HEAD:refs/heads/other")
    assert clone.forge.refs() == {"agent/a": head}


@pytest.mark.any_user
def test_what_cannot_be_read_is_refused_only_on_a_host_with_rules(clone):
    clone.policy.allow("github.com")
    clone.serve()
    push = commands(f"{ZERO} {ZERO} refs/heads/agent/a")
    many = commands(*(f"{ZERO} {ZERO} refs/heads/agent/{n}" for n in range(6000)))
    clone.forge.origin.routes.clear()
    cases = [
        {"body": gzip.compress(push), "fields": {**TYPE, "Content-Encoding": "gzip"}},
        {"body": push, "fields": {**TYPE, "Content_Encoding": "br"}},
        {"body": push[:-4]},
        {"body": b"0000" + push},
        {"body": many},
        {"body": commands(f"{ZERO} {ZERO} refs/heads/agent/../main")},
        {"body": push, "method": "PUT"},
        {"body": push, "target": "/acme/app.git/git-receive-pac%6b", "fields": {}},
        {"body": push, "target": "/acme/app.git/info/refs?service=git-receive-pack", "fields": {}},
        {"body": push, "target": "/acme/app.git/alias"},
        {"body": push, "target": "/acme/other.git/git-receive-pack", "fields": {}},
        {
            "body": ZERO.encode(),
            "target": "/acme/app.git/refs/heads/a",
            "method": "PUT",
            "fields": {},
        },
        {"body": None, "target": "/acme/app.git/", "method": "MOVE", "fields": {}},
        {"body": commands(f"{ZERO} {ZERO} refs/heads/main", capabilities="")},
    ]
    assert {clone.send(**case).outcome for case in cases} == {(200, None)}
    assert [each.body or None for each in clone.forge.origin.completed] == [
        case["body"] for case in cases
    ]
    clone.logged("allow", "delete refs/heads/main")

    clone.rules(delete=["agent/**"])
    reload(clone.server)
    outcomes = [clone.send(**case).outcome for case in cases]
    # Only a push that asks for a report gets one.
    assert outcomes == [
        (200 if "other" in str(case.get("target")) else 403, "denied") for case in cases
    ]
    assert len(clone.forge.origin.requests) == len(cases)
    assert clone.send(push).outcome == (200, None)


@pytest.mark.any_user
@pytest.mark.parametrize("rule", ["ref", "url"])
def test_the_operator_is_asked_once_about_a_push_of_any_size(clone, rule):
    if rule == "ref":
        clone.rules(ask=["main", "topic"])
    else:
        clone.policy.allow("github.com")
        clone.policy.document["ask"] = ["POST github.com/*/*/git-receive-pack"]
    clone.serve()
    operator = Operator(clone.keyhole)
    large = clone.commit(4 * MEGABYTE)
    for version in VERSIONS:
        child = clone.start("push", "origin", "HEAD:main", version=version)
        if rule == "ref":
            clone.await_interim_reply(version)
        assert operator.settle("--deny")["operations"] == ["push refs/heads/main"]
        assert clone.rejection(child) == "keyhole: not-approved: the operator said no"
    assert clone.pushes_sent() == 0
    assert (PUSH in clone.forge.origin.targets) == (rule == "ref")

    child = clone.start("push", "origin", "HEAD:main", version="HTTP/1.1")
    clone.await_interim_reply("HTTP/1.1")
    operator.settle("--for-run")
    clone.finish(child)
    assert clone.forge.refs()["main"] == large
    head = clone.commit()
    clone.push("HEAD:main")
    child = clone.start("push", "origin", "HEAD:topic")
    assert operator.settle("--deny")["operations"] == ["push refs/heads/topic"]
    clone.rejection(child)
    assert clone.forge.refs() == {"main": head}


@pytest.mark.any_user
def test_a_push_is_no_longer_asked_about_once_it_hangs_up_or_loses_its_rule(clone):
    clone.rules(ask=["main"])
    clone.serve()
    operator = Operator(clone.keyhole)
    client = clone.server.connect("github.com")
    body = commands(f"{ZERO} {'1' * 40} refs/heads/main") + b"PACK" + bytes(200_000)
    client.send(client.encode("POST", PUSH, {**TYPE, **clone.fields}, body)[:-1])
    operator.waiting(1)
    client.close()
    operator.waiting(0)

    clone.commit(16 * MEGABYTE)  # More than the sockets hold.
    for version in VERSIONS:
        child = clone.start("push", "origin", "HEAD:main", version=version)
        operator.waiting(1)
        os.killpg(child.pid, signal.SIGKILL)
        clone.finish(child, succeeds=False)
        operator.waiting(0)

    child = clone.start("push", "origin", "HEAD:main")
    operator.waiting(1)
    clone.rules()
    reload(clone.server)
    assert "403" in clone.finish(child, succeeds=False)
    assert clone.pushes_sent() == 0


@pytest.mark.any_user
def test_create_covers_only_refs_that_the_server_has_created(clone):
    clone.rules(create=["*"], delete=["gone"])
    clone.forge.compresses = True
    main = clone.forge.refs()["main"]
    clone.serve("--workers", "2")
    clone.push("HEAD~2:refs/heads/mine", "HEAD~2:refs/heads/gone")
    clone.forge.has_side_band = False
    clone.push("HEAD~2:refs/heads/plain", ":gone")
    git("-C", clone.forge.repository, "branch", "gone", "main")

    pack = subprocess.check_output(
        ["git", "-C", clone.folder, "pack-objects", "--stdout"], input=b"", env=ENVIRONMENT
    )
    for new in (main, clone.local("rev-parse", "HEAD~2")):
        reply = clone.send(commands(f"{ZERO} {new} refs/heads/main") + pack)
        assert reply.outcome == (200, None) and b"ng refs/heads/main" in reply.body
    assert "push refs/heads/main" in clone.refused("HEAD:main")
    assert "push refs/heads/gone" in clone.refused("HEAD:gone")
    clone.push("HEAD~1:mine", "HEAD~1:plain")

    clone.policy.allow("example.com")
    reload(clone.server)
    clone.server.kill_child(clone.inspector)
    wait_for(lambda: clone.send(b"0000").status == 200, "the restart")
    clone.forge.origin.routes["/acme/app/git-receive-pack"] = clone.forge.answer
    clone.forge.origin.routes["/acme/app/info/refs"] = clone.forge.answer
    clone.git("push", f"https://{clone.login}{APP}", "HEAD:mine")
    assert clone.forge.refs()["mine"] == clone.local("rev-parse", "HEAD")
    assert clone.forge.refs()["main"] == clone.forge.refs()["gone"] == main


@with_secret_only
def test_later_runs_in_the_folder_may_update_what_a_run_created(clone):
    clone.rules(create=["*"])

    def run(*refspecs, folder=clone.folder):
        return clone.keyhole.run("git", "push", "origin", *refspecs, cwd=folder)

    # The second run starts and ends while the first one lasts.
    script = "git push -q origin HEAD~2:refs/heads/a && echo && read line && "
    script += "git push -q origin HEAD~2:refs/heads/c"
    arguments = clone.keyhole.run_arguments("sh", "-c", script)
    first = clone.keyhole.start(*arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert first.stdout.readline() == b"\n"
    assert run("HEAD~2:refs/heads/b").returncode == 0
    first.communicate(b"\n", timeout=3 * DEADLINE)
    assert first.returncode == 0
    assert run("HEAD~1:a", "HEAD~1:b", "HEAD~1:c").returncode == 0

    other = clone.keyhole.folder / "other"
    git("clone", "--quiet", clone.folder, other)
    git("-C", other, "remote", "set-url", "origin", clone.local("remote", "get-url", "origin"))
    assert "[remote rejected]" in run("HEAD:a", folder=other).stderr

    [file] = clone.keyhole.state.glob("workspaces/*/refs")
    kept = file.read_text()
    assert kept.startswith("keyhole-refs 1\n") and kept.count("\nbroker ") == 3
    # What the proxy has reported counts for nothing on a host with a secret.
    file.write_text(kept.replace("broker", "proxy"))
    assert "[remote rejected]" in run("HEAD:a").stderr
    file.write_text(later := kept.replace("refs 1", "refs 2"))
    assert "is from a later keyhole" in run("HEAD:refs/heads/d").stderr
    assert file.read_text() == later and "d" in clone.forge.refs()


@pytest.mark.any_user
def test_lfs_uploads_and_locks_follow_pushing_and_downloads_follow_fetching(clone):
    large_files = LargeFiles(clone.forge)
    clone.rules(push=["main"])
    clone.serve()
    clone.local("lfs", "install", "--local")
    clone.local("lfs", "track", "noise")
    clone.commit(2 * MEGABYTE)
    content = (clone.folder / "noise").read_bytes()
    clone.push("HEAD:main")
    clone.git("lfs", "lock", "noise")
    clone.git("lfs", "unlock", "noise")
    assert list(large_files.objects.values()) == [content]
    for name in ("upload", "lock", "unlock"):
        clone.logged("allow", f"lfs {name}")

    clone.rules()
    reload(clone.server)
    [stored] = (each for each in clone.folder.glob(".git/lfs/objects/*/*/*"))
    stored.unlink()
    clone.git("lfs", "fetch")
    assert stored.read_bytes() == content
    clone.logged("allow", "lfs download")
    clone.commit()
    sent = len(clone.forge.origin.requests)
    assert "allows lfs lock" in clone.git("lfs", "lock", "noise", succeeds=False)
    kind = {"Content-Type": "application/vnd.git-lfs+json"}
    batch, download = f"{LargeFiles.ROOT}/objects/batch", json.dumps({"operation": "download"})
    for body, target, method, fields in [
        ('{"operation": "download", "Operation": "upload"}', batch, "POST", kind),
        (download, batch + "?operation=upload", "POST", kind),
        (download, batch, "POST", {**kind, "Content-Encoding": "br"}),
        ("data", f"{LargeFiles.ROOT}/objects/{stored.name}", "PUT", {}),
    ]:
        assert clone.send(body.encode(), target, method, fields).outcome == (403, "denied")
    assert len(clone.forge.origin.requests) == sent
    assert "allows lfs upload" in clone.git("push", "origin", "HEAD:main", succeeds=False)
    assert len(large_files.objects) == 1


@pytest.mark.any_user
def test_a_created_ref_belongs_to_one_tenant_and_one_repository(keyhole, policy, path, origin):
    policy.document["git"] = {f"{HOST}/*": {"create": ["*"]}}
    report = pkt_line("unpack ok\n") + pkt_line("ok refs/heads/a\n") + b"0000"
    origin.routes["/app/git-receive-pack"] = http1.reply(report)
    alice, bob = issue(keyhole, "alice"), issue(keyhole, "bob")
    server = keyhole.serve("--tickets")

    def push(ticket, repository, old):
        body = commands(f"{old * 40} {'2' * 40} refs/heads/a")
        reply = connect(server, ticket).request(
            "POST", f"/{repository}/git-receive-pack", TYPE, body
        )
        return reply.outcome[1]

    assert push(alice, "app", "1") == "denied"
    assert push(alice, "app", "0") is None
    assert push(alice, "app.git", "1") is None
    assert push(alice, "other", "1") == push(bob, "app", "1") == "denied"


@pytest.mark.any_user
def test_a_push_of_thousands_of_refs_at_a_long_and_odd_path_is_judged_and_remembered(
    keyhole, policy, path, origin
):
    policy.document["git"] = {f"{HOST}/*": {"create": ["*"]}}
    target = f"/%2541{'a' * 8000}/git-receive-pack"
    refs = [f"refs/heads/{n}" for n in range(5000)]
    report = b"".join(map(pkt_line, ["unpack ok\n", *(f"ok {ref}\n" for ref in refs)])) + b"0000"
    origin.routes[target] = http1.reply(report)
    server = keyhole.serve()

    def push(old, refs):
        body = commands(*(f"{old * 40} {'2' * 40} {ref}" for ref in refs))
        return server.connect().request("POST", target, TYPE, body).outcome[1]

    assert push("0", refs) is None
    assert push("1", refs[:256]) is None
    assert push("1", refs[256:257]) == "denied"


@pytest.mark.any_user
def test_a_refs_name_cannot_stand_for_another_ref_or_an_option(keyhole, policy, path, origin):
    rules = {"push": ["*", "refs/for/**"], "deny": ["main"], "options": ["topic=*"]}
    policy.document["git"] = {f"{HOST}/app": rules}
    server = keyhole.serve()
    cases = {
        "refs/heads/main\N{NO-BREAK SPACE}a": "denied",
        "refs/heads/main\N{EN DASH}a": None,
        "refs/for/main%submit": "denied",
        "refs/for/main%topic=a,submit": "denied",
        "refs/for/main%topic=a": None,
        "refs/heads/a%submit": None,
    }

    def push(ref):
        body = commands(f"{'1' * 40} {'2' * 40} {ref}")
        return server.connect().request("POST", "/app/git-receive-pack", TYPE, body).outcome[1]

    assert {ref: push(ref) for ref in cases} == cases
    assert len(origin.requests) == 3
