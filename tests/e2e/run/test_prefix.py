"""keyhole works with its libraries in a prefix that the sandbox does not show."""

import re
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from lab import HOST, installation
from lab.job import output_of, shell

DT_DEBUG, DT_RUNPATH = 21, 29


def move_libraries(keyhole, folder, stems=("libyaml", "libzstd")):
    """Makes a keyhole that needs them under names that only `folder` has, and returns those files.

    keyhole itself loads libyaml, and only the broker loads libzstd.
    """
    keyhole.binary = installation.copy(keyhole.binary, keyhole.folder / "installed")
    programs = [keyhole.binary, *installation.children(keyhole.binary).values()]
    listing = subprocess.check_output(["ldd", *programs], text=True)
    folder.mkdir()
    libraries = []
    for stem in stems:
        name, path = re.search(rf"({stem}\S+) => (\S+)", listing).groups()
        library = Path(shutil.copy(path, folder / name.replace("lib", "own", 1)))
        for file in (library, *programs):
            file.write_bytes(file.read_bytes().replace(name.encode(), library.name.encode()))
        libraries.append(library)
    keyhole.environment["LD_LIBRARY_PATH"] = str(folder)
    return libraries


def add_run_path(program, path):
    """As -rpath does. It takes the places of DT_DEBUG and of a weak symbol's name."""
    sections = subprocess.check_output(["readelf", "--wide", "--sections", program], text=True)
    strings, dynamic = (
        int(re.search(rf" \.{name} +\w+ +\w+ (\w+)", sections)[1], 16)
        for name in ("dynstr", "dynamic")
    )
    image = bytearray(program.read_bytes())
    name = image.index(b"_ITM_deregisterTMCloneTable", strings)
    image[name : name + len(path) + 1] = path.encode() + b"\0"
    entry = image.index(struct.pack("QQ", DT_DEBUG, 0), dynamic)
    struct.pack_into("QQ", image, entry, DT_RUNPATH, name - strings)
    program.write_bytes(image)


def check_swap(keyhole, origin, script):
    secret = keyhole.policy.secret()
    request = f'curl -sH "X-Api-Key: $KEY" https://{HOST}/'
    assert output_of(shell(keyhole, f"set -e; {script}; {request}")).startswith("ok")
    assert origin.only_request["X-Api-Key"] == secret.value


@pytest.mark.not_under("gvisor", reason="access() calls a read-only mount writable")
def test_run_swaps_a_key_and_shows_no_more_of_the_prefix(keyhole, origin):
    prefix = keyhole.folder / "prefix"
    move_libraries(keyhole, prefix)
    (prefix / "private").write_text("not for the sandbox")
    script = f"""test ! -e {prefix}; test ! -e /.keyhole/lib/private; test -z "$LD_PRELOAD"
        test -r /.keyhole/lib/ownyaml*; test ! -w /.keyhole/lib/ownyaml*"""
    check_swap(keyhole, origin, script)


def test_verify_passes(keyhole, decoys, dns):
    move_libraries(keyhole, keyhole.folder / "prefix")
    output_of(keyhole.command("verify"))


def test_a_library_that_only_a_child_loads_is_found_and_held(keyhole, origin):
    [library] = move_libraries(keyhole, keyhole.work / "prefix", ["libzstd"])
    keyhole.environment["LD_LIBRARY_PATH"] = "prefix"
    before = library.read_bytes()
    check_swap(keyhole, origin, f"rm {library}; echo changed >{library}")
    assert library.read_bytes() == before


def test_one_in_a_run_path_is_held_too_and_may_have_a_space(keyhole, origin):
    [library] = move_libraries(keyhole, keyhole.work / "a b", ["libzstd"])
    del keyhole.environment["LD_LIBRARY_PATH"]
    add_run_path(keyhole.binary, "$ORIGIN/../../work/a b")
    add_run_path(installation.children(keyhole.binary)["broker"], "$ORIGIN/../../../work/a b")
    before = library.read_bytes()
    check_swap(keyhole, origin, f"rm '{library}'")
    assert library.read_bytes() == before


def test_a_restarted_child_loads_no_library_that_was_planted_since(keyhole, origin):
    keyhole.policy.secret()
    [library] = move_libraries(keyhole, keyhole.folder / "prefix", ["libzstd"])
    server = keyhole.serve()
    assert server.get().status == 200
    library.with_name("libsodium.so.23").write_text("planted")
    server.kill_child("proxy")
    assert server.get().status == 200


def test_a_library_that_is_missing_is_named(keyhole):
    [library] = move_libraries(keyhole, keyhole.folder / "prefix", ["libzstd"])
    library.unlink()
    result = keyhole.run("true")
    assert result.returncode == 125
    assert "keyhole-broker" in result.stderr and library.name in result.stderr


@pytest.mark.parametrize("name", ["a space", "a:colon"])
def test_a_path_that_cannot_be_preloaded_is_refused_with_the_reason(keyhole, name):
    [library] = move_libraries(keyhole, keyhole.folder / name, ["libzstd"])
    link = keyhole.folder / "link"
    link.symlink_to(name)
    keyhole.environment["LD_LIBRARY_PATH"] = str(link)
    result = keyhole.run("true")
    assert result.returncode == 125
    assert str(library) in result.stderr and "no space or colon" in result.stderr
