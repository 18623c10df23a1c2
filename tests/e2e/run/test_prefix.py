"""keyhole works with its libraries in a prefix that the sandbox does not show."""

import re
import shutil
import subprocess

import pytest

from lab import HOST, installation
from lab.job import output_of, shell


@pytest.fixture
def prefix(keyhole):
    """Makes a keyhole that needs libyaml under a name that only the prefix has."""
    folder = keyhole.folder / "prefix"
    folder.mkdir()
    listing = subprocess.check_output(["ldd", keyhole.binary], text=True)
    name, path = re.search(r"(libyaml\S+) => (\S+)", listing).groups()
    other_name = name.replace("yaml", "lmay")
    keyhole.binary = installation.copy(keyhole.binary, folder)
    shutil.copy(path, folder / other_name)
    for file in (
        folder / other_name,
        keyhole.binary,
        *installation.children(keyhole.binary).values(),
    ):
        file.write_bytes(file.read_bytes().replace(name.encode(), other_name.encode()))
    (folder / "private").write_text("not for the sandbox")
    keyhole.environment["LD_LIBRARY_PATH"] = str(folder)
    return folder


def test_run_swaps_a_key_and_shows_no_more_of_the_prefix(keyhole, origin, prefix):
    secret = keyhole.policy.secret()
    script = f"""set -e; test ! -e {prefix}; test ! -e /.keyhole/lib/private
        test -z "$LD_PRELOAD"; test ! -w /.keyhole/lib/liblmay*
        curl -sH "X-Api-Key: $KEY" https://{HOST}/"""
    assert output_of(shell(keyhole, script)).startswith("ok")
    assert origin.only_request["X-Api-Key"] == secret.value


def test_verify_passes(keyhole, decoys, dns, prefix):
    output_of(keyhole.command("verify"))
