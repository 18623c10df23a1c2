"""The part of registries.py that the benchmark shares: an archive, and an npm package."""

import base64
import hashlib
import io
import json
import tarfile
from typing import Any

from lab import http1

# Every package holds this, so a test can tell that what was installed came from here.
GREETING = "hello from the registry"


def json_reply(document: object, content_type: str = "application/json") -> bytes:
    return http1.reply(json.dumps(document).encode(), {"Content-Type": content_type})


def tarball(folder: str, files: dict[str, str], coding: str = "gz") -> bytes:
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode=f"w:{coding}") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"{folder}/{name}".lstrip("/"))
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return output.getvalue()


def npm(
    host: str,
    name: str = "@acme/greeting",
    origin: str | None = None,
    prefix: str = "",
    more: dict[str, str] | None = None,
) -> dict[str, bytes]:
    """`more` has further files for the package."""
    manifest = {"name": name, "version": "1.0.0"}
    files = {"package.json": json.dumps(manifest), "index.js": f"module.exports = '{GREETING}'"}
    files |= more or {}
    package, path = tarball("package", files), f"{prefix}/{name}/-/greeting-1.0.0.tgz"
    digest = base64.b64encode(hashlib.sha512(package).digest()).decode()
    version: dict[str, Any] = {
        **manifest,
        "dist": {"tarball": (origin or f"https://{host}") + path},
    }
    version["dist"]["integrity"] = f"sha512-{digest}"
    listing: dict[str, Any] = {
        **manifest,
        "dist-tags": {"latest": "1.0.0"},
        "versions": {"1.0.0": version},
    }
    listing["time"] = {"1.0.0": "2020-01-01T00:00:00Z"}
    return {
        f"{prefix}/{name.replace('/', '%2f')}": json_reply(listing),
        path: http1.reply(package),
        f"{prefix}/-/npm/v1/security/advisories/bulk": json_reply({}),
    }
