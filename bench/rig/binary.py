"""The keyhole binary to show or measure."""

import os
import sys
from pathlib import Path

from .command import Failure, run

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path("build/release")


def find_or_build() -> Path:
    """The binary that KEYHOLE names, or else an up-to-date build with the default options."""
    if named := os.environ.get("KEYHOLE"):
        if not (os.path.isfile(named) and os.access(named, os.X_OK)):
            raise Failure(f"KEYHOLE is {named!r}, which is not an executable file")
        return Path(named).resolve()

    print(f"Building keyhole in {BUILD}", file=sys.stderr)
    if not (ROOT / BUILD / "build.ninja").exists():
        run("meson", "setup", BUILD, folder=ROOT)
    run("meson", "compile", "-C", BUILD, folder=ROOT)
    return ROOT / BUILD / "cli/keyhole"
