"""What a sandbox adds to `git clone` from a local mirror."""

import random
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from lab.git import ENVIRONMENT, git, git_server
from lab.command import Failure, find_program

from .contestants import Command, labelled
from .mirror import URL, Mirror, running_mirror
from .races import interleave
from .report import Section
from .site import Site
from .timing import BARE, Timing, compare_with_bare, time_command

FILES = 2000
FILES_PER_FOLDER = 20
LINES_PER_FILE = 100
COMMITS = 500
FILES_PER_COMMIT = 10


def measure_clone(site: Site, builds: Mapping[str, Path], seconds: float, rounds: int) -> Section:
    """Turns of under a second get a smaller repository."""
    files, commits = (round(each * min(seconds, 1)) for each in (FILES, COMMITS))
    repository = site.folder / "mirror/app.git"
    git("init", "--quiet", "--bare", "--initial-branch=main", repository)
    importer: Command = ["git", "-C", repository, "fast-import", "--quiet"]
    subprocess.run(
        importer,
        input="".join(_history(files, commits)),
        text=True,
        env=ENVIRONMENT,
        check=True,
    )
    git("-C", repository, "repack", "-adfq")
    tip = git("-C", repository, "rev-parse", "HEAD")

    with running_mirror(site, 0) as mirror:
        for path in ("info/refs", "git-upload-pack"):
            mirror.origin.routes[f"/app.git/{path}"] = git_server(repository.parent, None)
        turns = {BARE: partial(_clone, mirror, tip, [])}
        for label, binary in builds.items():
            wrapper: Command = [binary, "run", "-c", mirror.policy, "--"]
            turns[labelled("keyhole run", label)] = partial(_clone, mirror, tip, wrapper)
        times = interleave(turns, rounds)

    title = f"`git clone` of {files:,} files and {commits} commits"
    return compare_with_bare("clone", title, "Time to clone", times)


def _history(count: int, commits: int) -> Iterator[str]:
    """For git-fast-import(1). The first commit adds every file, and the others change lines."""
    numbers = random.Random(0)

    def line() -> str:
        return f"int value = {numbers.getrandbits(48)};\n"

    files = [[line() for _ in range(LINES_PER_FILE)] for _ in range(count)]
    for commit in range(commits):
        yield f"commit refs/heads/main\ncommitter Bench <bench@example.com> {commit + 1} +0000\n"
        yield "data 4\nEdit\n"
        for index in numbers.sample(range(count), FILES_PER_COMMIT if commit else count):
            files[index][numbers.randrange(LINES_PER_FILE)] = line()
            text = "".join(files[index])
            yield f"M 644 inline part{index // FILES_PER_FOLDER}/file{index}.c\n"
            yield f"data {len(text)}\n{text}\n"


def _clone(mirror: Mirror, tip: str, wrapper: Command) -> Timing:
    top = Path(tempfile.mkdtemp(dir=mirror.site.folder))
    project, home = top / "project", top / "home"
    project.mkdir()
    home.mkdir()
    command: Command = [find_program("git"), "clone", "--quiet", f"{URL}/app.git"]
    path, authority = mirror.site.environment["PATH"], str(mirror.site.authority)
    timing = time_command(
        wrapper, command, project, PATH=path, HOME=str(home), GIT_SSL_CAINFO=authority
    )
    clone = project / "app"
    if git("-C", clone, "rev-parse", "HEAD") != tip or git("-C", clone, "status", "-s"):
        raise Failure("not all of the clone reached the folder")
    shutil.rmtree(top)
    return timing
