"""Routes for an Origin that serve one tiny package as each kind of registry does."""

import hashlib
import io
import json
import re
import subprocess
import zipfile

from lab import http1
from lab.packages import GREETING, json_reply, npm, tarball  # noqa: F401


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def npm_spellings(routes):
    """Clients differ in whether and how they escape the slash after a scope."""
    return {
        re.sub(r"(@acme)(/|%2f)", rf"\1{slash}", path): reply
        for path, reply in routes.items()
        for slash in ("/", "%2f", "%2F")
    }


def pypi():
    about = {
        "METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "greeting.py,,\n",
    }
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        archive.writestr("greeting.py", f"TEXT = '{GREETING}'\n")
        for name, text in about.items():
            archive.writestr(f"greeting-1.0.dist-info/{name}", text)
    wheel, name = output.getvalue(), "greeting-1.0-py3-none-any.whl"
    path = f"/packages/ab/cd/{name}"
    file = {"filename": name, "url": f"https://files.pythonhosted.org{path}", "core-metadata": True}
    file["hashes"] = {"sha256": sha256(wheel)}
    listing = {"meta": {"api-version": "1.0"}, "name": "greeting", "files": [file]}
    return {
        "/simple/greeting/": json_reply(listing, "application/vnd.pypi.simple.v1+json"),
        f"{path}.metadata": http1.reply(about["METADATA"].encode()),
        path: http1.reply(wheel),
    }


def crates():
    files = {
        "Cargo.toml": '[package]\nname = "greeting"\nversion = "1.0.0"\n',
        "src/lib.rs": f'pub const TEXT: &str = "{GREETING}";\n',
    }
    crate = tarball("greeting-1.0.0", files)
    entry = {"name": "greeting", "vers": "1.0.0", "deps": [], "features": {}}
    return {
        "/config.json": json_reply({"dl": "https://static.crates.io/crates"}),
        "/gr/ee/greeting": json_reply({**entry, "cksum": sha256(crate)}),
        "/crates/greeting/1.0.0/download": http1.reply(crate),
    }


MAVEN_COORDINATES = "<groupId>acme</groupId><artifactId>greeting</artifactId><version>1</version>"


def pom(content):
    return (
        f"<project><modelVersion>4.0.0</modelVersion>{content}<packaging>pom</packaging></project>"
    )


def maven():
    parent, path = pom(MAVEN_COORDINATES).encode(), "/maven2/acme/greeting/1/greeting-1.pom"
    checksum = hashlib.sha1(parent).hexdigest().encode()
    return {path: http1.reply(parent), f"{path}.sha1": http1.reply(checksum)}


def apt(scratch):
    control = "Package: greeting\nVersion: 1.0\nArchitecture: all\nMaintainer: none\n"
    control += f"Description: {GREETING}\n"
    (scratch / "deb/DEBIAN").mkdir(0o755, parents=True)
    (scratch / "deb/DEBIAN/control").write_text(control)
    subprocess.run(["dpkg-deb", "-Znone", "--build", scratch / "deb"], check=True)
    package, path = (scratch / "deb.deb").read_bytes(), "pool/main/g/greeting_1.0_all.deb"
    index = f"{control}Filename: {path}\nSize: {len(package)}\nSHA256: {sha256(package)}\n".encode()
    release = "Suite: stable\nDate: Thu, 01 Jan 2015 00:00:00 UTC\nComponents: main\n"
    release += f"SHA256:\n {sha256(index)} {len(index)} main/binary-all/Packages\n"
    missing = http1.reply(b"", status="404 Not Found")
    return {
        "/debian/dists/stable/InRelease": missing,
        "/debian/dists/stable/Release.gpg": missing,
        "/debian/dists/stable/Release": http1.reply(release.encode()),
        "/debian/dists/stable/main/binary-all/Packages": http1.reply(index),
        f"/debian/{path}": http1.reply(package),
    }


def conda(channel, name):
    """The package holds one file, of its own name."""
    about = {"name": name, "version": "1", "build": "0", "build_number": 0, "depends": []}
    about |= {"subdir": "noarch", "noarch": "generic"}
    files = {"info/index.json": json.dumps(about), "info/files": name, name: GREETING}
    package, file = tarball("", files, "bz2"), f"{name}-1-0.tar.bz2"
    listed = {file: {**about, "sha256": sha256(package), "size": len(package)}}
    routes = {f"{channel}/noarch/{file}": http1.reply(package)}
    for system in ("noarch", "linux-64", "linux-aarch64"):
        index = {"info": {"subdir": system}, "packages": listed if system == "noarch" else {}}
        routes[f"{channel}/{system}/repodata.json"] = json_reply(index)
        for absent in ("repodata.json.zst", "repodata_shards.msgpack.zst"):
            routes[f"{channel}/{system}/{absent}"] = http1.reply(b"", status="404 Not Found")
    return routes


def image(name, storage):
    """Its blobs are redirected to the URL `storage`."""
    routes = {}

    def blob(kind, data):
        digest = f"sha256:{sha256(data)}"
        moved = {"Location": f"{storage}/{digest}"}
        routes[f"/v2/{name}/blobs/{digest}"] = http1.reply(b"", moved, "307 Temporary Redirect")
        routes[f"/{storage.split('/', 3)[3]}/{digest}"] = http1.reply(data)
        kind = f"application/vnd.oci.image.{kind}"
        return {"mediaType": kind, "digest": digest, "size": len(data)}

    manifest = {"schemaVersion": 2, "config": blob("config.v1+json", b"{}")}
    manifest["layers"] = [blob("layer.v1.tar", GREETING.encode())]
    kind = "application/vnd.oci.image.manifest.v1+json"
    return {**routes, f"/v2/{name}/manifests/latest": json_reply(manifest, kind)}
