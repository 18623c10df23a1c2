"""The first step of an install, on a system without apt."""

import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.any_user

SCRIPT = Path(__file__).parents[3] / "scripts/dependencies"


def run_without_apt(folder, missing_module):
    (folder / "cat").symlink_to(shutil.which("cat"))
    for name in ("cc", "meson", "ninja", "bwrap", "pkg-config"):
        (folder / name).write_text(f'#!/bin/sh\n[ "$2" != {missing_module} ]\n')
        (folder / name).chmod(0o755)
    return subprocess.run([SCRIPT, "build"], env={"PATH": folder}, capture_output=True, text=True)


def test_it_fails_and_names_what_is_missing_and_the_packages(tmp_path):
    result = run_without_apt(tmp_path, "libllhttp")
    assert result.returncode == 1
    assert result.stderr.splitlines()[1].split() == ["libllhttp"]
    assert "dnf install gcc" in result.stderr and "llhttp-devel" in result.stderr


def test_it_passes_once_nothing_is_missing(tmp_path):
    result = run_without_apt(tmp_path, "none")
    assert (result.returncode, result.stderr) == (0, "")
