"""What the working folder's protection costs: in a large repository, and for many writes."""

import shutil
import subprocess
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from statistics import median

from lab.command import Failure, find_program

from .contestants import Command, labelled
from .races import interleave
from .report import Goal, Section, duration, spread
from .site import Site

FILES = 100_000
FILES_PER_FOLDER = 20
WRITTEN_FILES = 10_000
TURNS_PER_ROUND = 3


def measure_folder(site: Site, builds: Mapping[str, Path], rounds: int) -> Section:
    git = find_program("git")
    large, empty = site.folder / "large", site.folder / "empty"
    empty.mkdir()
    _fill(large, FILES)
    identity = ["-c", "user.name=Bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"]
    for words in (["init"], ["add", "."], [*identity, "commit", "-qm", "All"], ["status"]):
        _time(site, large, [git, *words])
    _fill(site.folder / "files", WRITTEN_FILES)
    copy: Command = ["cp", "-r", site.folder / "files", "copy"]

    turns = {"git status": partial(_time, site, large, [git, "status"])}
    turns["copying"] = partial(_time, site, empty, copy)
    for label, binary in builds.items():
        name = labelled("keyhole run", label)
        turns[f"{name}, empty folder"] = partial(_time, site, empty, [binary, "run", "--", "true"])
        turns[f"{name}, repository"] = partial(_time, site, large, [binary, "run", "--", "true"])
        copying: Command = [binary, "run", "--share", site.folder / "files", "--", *copy]
        turns[f"{name}, copying"] = partial(_time, site, empty, copying)
    interleave(turns, 1)
    samples = interleave(turns, rounds * TURNS_PER_ROUND)

    title = f"A clean repository of {FILES:,} files, and copying {WRITTEN_FILES:,} files"
    section = Section("folder", title, ["", "Time", "Spread"])
    section.samples.update(samples)
    section.rows += [[name, duration(median(t)), spread(t)] for name, t in samples.items()]
    for name in (labelled("keyhole run", label) for label in builds):
        added = median(samples[f"{name}, repository"]) - median(samples[f"{name}, empty folder"])
        ratio = added / median(samples["git status"])
        section.goals.append(
            Goal("Time added by the repository, against git status", name, ratio, 2)
        )
    return section


def _fill(top: Path, count: int) -> None:
    for index in range(count):
        number = index // FILES_PER_FOLDER
        folder = top / f"module{number // 50}" / f"part{number % 50}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file{index}.c").write_text(f"int value{index};\n")


def _time(site: Site, folder: Path, command: Command) -> float:
    started = time.perf_counter()
    result = subprocess.run(command, env=site.environment, cwd=folder, capture_output=True)
    elapsed = time.perf_counter() - started
    if result.returncode != 0:
        raise Failure(f"{command[0]} failed:\n{result.stderr.decode(errors='replace')}")
    if "cp" in command:
        if sum(1 for _ in (folder / "copy").rglob("*.c")) != WRITTEN_FILES:
            raise Failure("not every copy reached the folder")
        shutil.rmtree(folder / "copy")
    return elapsed * 1e6
