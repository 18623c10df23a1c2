"""git under the github presets, against git-http-backend."""

import base64
import gzip
import os
import subprocess

import pytest

from lab import http1

REMOTE = "git@github.com:acme/app.git"
IDENTITY = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
ENVIRONMENT = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}


def git(*arguments):
    command = ["git", *IDENTITY, *arguments]
    return subprocess.check_output(command, env=ENVIRONMENT, text=True).strip()


class Forge:
    """Serves one repository. While `token` is set, only to those who show it."""

    def __init__(self, programs):
        self.root = programs.keyhole.folder / "forge"
        self.repository = self.root / "acme/app.git"
        self.token = None
        seed = self.root / "seed"
        git("init", "--quiet", "--initial-branch=main", seed)
        (seed / "README").write_text("hello\n")
        git("-C", seed, "add", ".")
        git("-C", seed, "commit", "--quiet", "--message=Begin")
        git("clone", "--quiet", "--bare", seed, self.repository)
        self.origin = programs.stand_in_for("github.com")
        for path in ("info/refs", "git-upload-pack", "git-receive-pack"):
            self.origin.routes[f"/acme/app.git/{path}"] = self.answer

    def admits(self, request):
        login = base64.b64encode(f"x-access-token:{self.token}".encode()).decode()
        return not self.token or request["Authorization"] == f"Basic {login}"

    def answer(self, stream, request):
        body = stream.read_body(request).body
        if not self.admits(request):
            challenge = {"WWW-Authenticate": 'Basic realm="forge"'}
            stream.send(http1.reply(b"", challenge, "401 Unauthorized"))
            return
        path, _, query = request.target.partition("?")
        variables = {
            **ENVIRONMENT,
            "GIT_PROJECT_ROOT": str(self.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request["Git-Protocol"] or "",
            "REMOTE_USER": "test",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": request["Content-Type"] or "",
        }
        body = gzip.decompress(body) if request["Content-Encoding"] else body
        output = subprocess.check_output(["git", "http-backend"], input=body, env=variables)
        head, _, content = output.partition(b"\r\n\r\n")
        fields = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        stream.send(http1.reply(content, fields))


@pytest.fixture
def forge(programs):
    return Forge(programs)


def clone_and_commit(programs, preset):
    """The commit is larger than git's buffer, so that a push probes first and then sends chunks."""
    programs.run("git", "clone", REMOTE, preset=preset)
    clone = programs.keyhole.work / "app"
    assert (clone / "README").read_text() == "hello\n"
    (clone / "noise").write_bytes(os.urandom(2 * 1024 * 1024))
    git("-C", clone, "add", ".")
    git("-C", clone, "commit", "--quiet", "--message=Add noise")
    return git("-C", clone, "rev-parse", "HEAD")


@pytest.mark.parametrize("has_token", [False, True], ids=["anonymous", "token"])
def test_github_clones_and_shows_why_it_does_not_push(programs, forge, has_token):
    forge.token = programs.store_key("GITHUB_TOKEN") if has_token else None
    clone_and_commit(programs, "github")

    output = programs.run("sh", "-c", "git -C app push; test $? = 128", preset="github")
    assert "remote: keyhole" in output and "not-allowed" in output
    assert not any("receive-pack" in target for target in forge.origin.targets)


def test_github_write_pushes(programs, forge):
    forge.token = programs.store_key("GITHUB_TOKEN")
    commit = clone_and_commit(programs, "github-write")

    programs.run("git", "-C", "app", "push", preset="github-write")
    assert git("-C", forge.repository, "rev-parse", "main") == commit
