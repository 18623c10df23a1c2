"""A stand-in for github.com, made of git-http-backend."""

import base64
import gzip
import json
import subprocess

from lab import http1
from lab.git import ENVIRONMENT, git

REMOTE = "git@github.com:acme/app.git"


def pkt_line(text):
    data = text.encode()
    return b"%04x%s" % (len(data) + 4, data)


class Forge:
    """Serves one repository. While `token` is set, only to those who show it.

    `other_hosts` lead to the same Origin, for the test to add routes to.
    """

    def __init__(self, programs, *other_hosts):
        self.root = programs.keyhole.folder / "forge"
        self.repository = self.root / "acme/app.git"
        self.token = None
        self.has_side_band = True
        self.compresses = False
        seed = self.root / "seed"
        git("init", "--quiet", "--initial-branch=main", seed)
        (seed / "README").write_text("hello\n")
        git("-C", seed, "add", ".")
        git("-C", seed, "commit", "--quiet", "--message=Begin")
        git("clone", "--quiet", "--bare", seed, self.repository)
        self.origin = programs.stand_in_for("github.com", *other_hosts)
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
        if query == "service=git-receive-pack" and not self.has_side_band:
            content = content.replace(b" side-band-64k ", b" no-such-thing ", 1)
        if self.compresses and "gzip" in (request["Accept-Encoding"] or ""):
            content, fields["Content-Encoding"] = gzip.compress(content), "gzip"
        stream.send(http1.reply(content, fields))

    def refs(self):
        lines = git(
            "-C", self.repository, "for-each-ref", "--format=%(refname:short) %(objectname)"
        )
        return dict(line.split() for line in lines.splitlines())


class LargeFiles:
    """Git LFS for a Forge's repository, with basic transfers at the paths that Gitea has."""

    ROOT = "/acme/app.git/info/lfs"

    def __init__(self, forge):
        self.forge = forge
        self.objects = {}
        self.locks = []
        for path in ("objects/batch", "locks", "locks/verify", "locks/1/unlock"):
            forge.origin.routes[f"{self.ROOT}/{path}"] = self.answer

    def answer(self, stream, request):
        body = stream.read_body(request).body
        if not self.forge.admits(request):
            challenge = {"LFS-Authenticate": 'Basic realm="forge"'}
            return stream.send(http1.reply(b"", challenge, "401 Unauthorized"))
        name = request.target.partition("?")[0].rpartition("/")[2]
        if name == "batch":
            asked = json.loads(body)
            result = {
                "objects": [self.offer(asked["operation"], each) for each in asked["objects"]]
            }
        elif name == "locks" and request.method == "POST":
            self.locks.append({"id": "1", "path": json.loads(body)["path"]})
            result = {"lock": self.locks[0]}
        elif name == "unlock":
            result = {"lock": self.locks.pop()}
        elif name in ("locks", "verify"):
            result = {"locks": self.locks, "ours": self.locks, "theirs": []}
        elif request.method == "PUT":
            self.objects[name], result = body, {}
        else:
            return stream.send(http1.reply(self.objects[name]))
        kind = {"Content-Type": "application/vnd.git-lfs+json"}
        stream.send(http1.reply(json.dumps(result).encode(), kind))

    def offer(self, operation, item):
        path = f"{self.ROOT}/objects/{item['oid']}"
        self.forge.origin.routes[path] = self.answer
        return {**item, "actions": {operation: {"href": f"https://github.com{path}"}}}
