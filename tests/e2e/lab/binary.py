"""The keyhole binary to show or measure."""

import os
import sys
from pathlib import Path

from lab.command import Failure, run

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path("build/release")


def find_or_build() -> Path:
    """The binary that KEYHOLE names, or else an up-to-date build with the default options."""
    if named := os.environ.get("KEYHOLE"):
        if not (os.path.isfile(named) and os.access(named, os.X_OK)):
            raise Failure(f"KEYHOLE is {named!r}, which is not an executable file")
        return Path(named).resolve()

    return build("cli/keyhole")


def build(target: str) -> Path:
    """Brings one file of the build with the default options up to date."""
    print(f"Building {target} in {BUILD}", file=sys.stderr)
    if not (ROOT / BUILD / "build.ninja").exists():
        run("meson", "setup", BUILD, folder=ROOT)
    run("ninja", "-C", BUILD, target, folder=ROOT)
    return ROOT / BUILD / target


def find_or_install(folder: Path) -> Path:
    """The binary that KEYHOLE names, or else that build as installed under the folder."""
    binary = find_or_build()
    if os.environ.get("KEYHOLE"):
        return binary
    run("meson", "install", "-C", BUILD, "--destdir", folder, folder=ROOT)
    return next(folder.glob("**/bin/keyhole"))
