"""Routes for an Origin that serve one tiny package as each kind of registry does."""

import base64
import hashlib
import io
import json
import subprocess
import tarfile
import zipfile

from lab import http1

# Every package holds this, so a test can tell that what was installed came from here.
GREETING = "hello from the registry"


def json_reply(document, content_type="application/json"):
    return http1.reply(json.dumps(document).encode(), {"Content-Type": content_type})


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def tarball(folder, files):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"{folder}/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return output.getvalue()


def npm(host):
    manifest = {"name": "@acme/greeting", "version": "1.0.0"}
    files = {"package.json": json.dumps(manifest), "index.js": f"module.exports = '{GREETING}'"}
    package, path = tarball("package", files), "/@acme/greeting/-/greeting-1.0.0.tgz"
    digest = base64.b64encode(hashlib.sha512(package).digest()).decode()
    version = {**manifest, "dist": {"tarball": f"https://{host}{path}"}}
    version["dist"]["integrity"] = f"sha512-{digest}"
    listing = {**manifest, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    return {
        "/@acme%2fgreeting": json_reply(listing),
        path: http1.reply(package),
        "/-/npm/v1/security/advisories/bulk": json_reply({}),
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
