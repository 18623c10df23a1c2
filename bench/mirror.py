"""A registry of made-up npm packages, and a project that depends on them."""

import json
import random
import shutil
import ssl
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from lab.command import Failure, find_program
from lab.origin import Origin
from lab.packages import npm

from .site import ADDRESS, PLAIN_HOST, Site
from .timing import Timing, time_command

PORT = 4873
URL = f"https://{PLAIN_HOST}:{PORT}"
MODULES_PER_PACKAGE = 8
LINES_PER_MODULE = 100
FILES_PER_PACKAGE = MODULES_PER_PACKAGE + 2  # with package.json and index.js


class Mirror:
    def __init__(self, site: Site, origin: Origin, packages: int) -> None:
        self.site, self.origin = site, origin
        self.policy = site.configure("mirror.yaml", mirror_port=str(PORT))
        self.names = [f"package-{number}" for number in range(packages)]
        for name in self.names:
            origin.routes.update(npm(PLAIN_HOST, name, URL, more=_modules(name)))

    def install(self, verb: str, wrapper: Sequence[str | Path] = ()) -> Timing:
        """`npm VERB`, with an empty cache."""
        top = Path(tempfile.mkdtemp(dir=self.site.folder))
        project, home = top / "project", top / "home"
        project.mkdir()
        home.mkdir()
        manifest = {"name": "bench", "dependencies": dict.fromkeys(self.names, "1.0.0")}
        (project / "package.json").write_text(json.dumps(manifest))
        if verb == "ci":
            packages: dict[str, object] = {"": manifest}
            packages.update((f"node_modules/{name}", self._locked(name)) for name in self.names)
            lock = {"name": "bench", "lockfileVersion": 3, "packages": packages}
            (project / "package-lock.json").write_text(json.dumps(lock))
        command = [find_program("npm"), verb, f"--registry={URL}"]
        command += ["--no-audit", "--no-fund", "--no-update-notifier", "--fetch-retries=0"]
        path, authority = self.site.environment["PATH"], str(self.site.authority)
        self.origin.requests.clear()
        timing = time_command(
            wrapper, command, project, PATH=path, HOME=str(home), npm_config_cafile=authority
        )
        self._check(project)
        shutil.rmtree(top)
        return timing

    def _locked(self, name: str) -> dict[str, str]:
        """The package's entry in a lock file."""
        reply = self.origin.routes[f"/{name}"]
        assert isinstance(reply, bytes)
        dist = json.loads(reply.partition(b"\r\n\r\n")[2])["versions"]["1.0.0"]["dist"]
        return {"version": "1.0.0", "resolved": dist["tarball"], "integrity": dist["integrity"]}

    def _check(self, project: Path) -> None:
        if len({each for each in self.origin.targets if each.endswith(".tgz")}) != len(self.names):
            raise Failure("npm did not fetch every package from the mirror")
        files = sum(1 for _ in project.glob("node_modules/package-*/**/*.js*"))
        if files != len(self.names) * FILES_PER_PACKAGE:
            raise Failure("not every installed file reached the folder")


@contextmanager
def running_mirror(site: Site, packages: int) -> Iterator[Mirror]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(site.certificate)
    origin = Origin(context)
    origin.listen(ADDRESS, PORT)
    try:
        yield Mirror(site, origin, packages)
    finally:
        origin.stop()


def _modules(name: str) -> dict[str, str]:
    numbers = random.Random(name)
    return {
        f"lib/module{index}.js": "".join(
            f"exports.value{line} = {numbers.getrandbits(48)};\n"
            for line in range(LINES_PER_MODULE)
        )
        for index in range(MODULES_PER_PACKAGE)
    }
