"""keyhole's executables: the program, and those that it starts from ../libexec/keyhole."""

import shutil
from pathlib import Path


def libexec(binary):
    return Path(binary).parents[1] / "libexec/keyhole"


def children(binary):
    """By name, as in "proxy". A build tree has other files beside them."""
    paths = sorted(libexec(binary).glob("keyhole-*"))
    return {path.name.removeprefix("keyhole-"): path for path in paths if not path.suffix}


def copy(binary, prefix):
    """Installs them all under `prefix`, and returns the program."""
    program = prefix / "bin/keyhole"
    for folder in (program.parent, libexec(program)):
        folder.mkdir(parents=True)
    shutil.copy(binary, program)
    for path in children(binary).values():
        shutil.copy(path, libexec(program))
    return program


def puppet(binary, name):
    """The program that plays that child after a takeover, from the build that `binary` is in."""
    paths = [folder / f"tests/puppet-{name}" for folder in Path(binary).parents]
    return next(path for path in paths if path.exists())
