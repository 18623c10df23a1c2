"""The check that includes point only down the list of layers."""

import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.any_user

SCRIPT = Path(__file__).parents[3] / "scripts/check-includes"


def check(*root):
    return subprocess.run([SCRIPT, *root], capture_output=True, text=True)


def test_the_source_has_no_upward_include():
    result = check()
    assert (result.returncode, result.stdout) == (0, "")


@pytest.mark.parametrize(
    "file, header, complaint",
    [
        ("cli/a.c", '"supervisor/b.h"', None),
        ("proxy/a.c", '"proxy/b.h"', None),
        ("proxy/a.c", '"filter/b.h"', None),
        ("lib/base/a.c", "<sys/stat.h>", None),
        ("supervisor/a.h", '"cli/b.h"', "supervisor/a.h:2: supervisor/ may not include cli/b.h"),
        ("lib/net/a.c", "<policy/b.h>", "may not include"),
        ("lib/a.c", '"../policy/b.h"', "may not include"),
        ("proxy/a.c", '"broker/b.h"', "may not include"),
        ("broker/a.c", '"proxy/b.h"', "may not include"),
        ("cli/a.c", '"ca/b.h"', "may not include"),
        ("other/a.c", '"lib/b.h"', "other/ has no layer"),
    ],
)
def test_an_include_is_judged_by_its_direction(tmp_path, file, header, complaint):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f"\n#include {header}\n")
    result = check(tmp_path)
    assert result.returncode == (1 if complaint else 0)
    assert complaint in result.stdout if complaint else not result.stdout
