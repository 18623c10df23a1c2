"""Running other programs, and ending with one clear line when something fails."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn


class Failure(Exception):
    """Something that the user should read about without a traceback."""


def find_program(name: str) -> str:
    """Looks in the sbin folders too, which an ordinary user's PATH leaves out."""
    path = shutil.which(name, path=os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin")
    if path is None:
        raise Failure(f"{name} is not installed; see scripts/dependencies")
    return path


def run(program: str, *arguments: str | Path, folder: Path | None = None) -> str:
    """Runs a program that must succeed, and returns its standard output."""
    result = subprocess.run(
        [find_program(program), *arguments],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if result.returncode != 0:
        raise Failure(f"{program} failed:\n{result.stdout}{result.stderr}".rstrip())
    return result.stdout


def run_main(name: str, main: Callable[[], None]) -> NoReturn:
    """Runs main and exits. A signal unwinds the stack, so that servers and files are cleaned up."""
    for ending in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        main()
    except (Failure, OSError, subprocess.TimeoutExpired) as failure:
        sys.exit(f"{name}: {failure}")
    sys.exit(0)
