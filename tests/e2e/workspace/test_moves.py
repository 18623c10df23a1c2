"""What the user moves into the working folder is older than the run, and yet a change of theirs."""

import os
import signal
from pathlib import Path

import pytest

from lab import wait_for


def write_old(project, name):
    os.utime(project.write(name, "the user's\n"), (1e9, 1e9))


def overflow_inotify(*paths):
    """Two paths take turns, since the kernel merges equal events."""
    for i in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 1):
        os.utime(paths[i % 2])


def move_in_old(project, name):
    top = name.split("/")[0]
    write_old(project, f"../{name}")
    (project / ".." / top).rename(project / "folder" / top)


def let_keeper_catch_up(shell, name):
    os.kill(shell.keeper(), signal.SIGCONT)
    shell.touch(name)


def end_run(project, shell, keeper):
    if keeper == "killed":
        shell.kill(True)
        project.run("true")
    else:
        let_keeper_catch_up(shell, "last")
        shell.end()


@pytest.mark.parametrize("is_busy", [False, True])
@pytest.mark.parametrize("name", ["notes", ".env", "sub/deep/notes"])
@pytest.mark.parametrize(
    "then",
    [
        "true",
        "mkdir -p folder/sub/deep",
        "mkdir -p folder/sub/deep; set -C; echo command >folder/$name",
        "echo command >folder",
    ],
)
def test_what_the_user_moves_into_a_deleted_folder_stays(project, name, then, is_busy):
    """With `set -C`, the command overwrites no file that it has been shown."""
    project.write("folder/file")
    shell = project.shell()
    os.kill(shell.keeper(), signal.SIGSTOP)
    shell("rm -r folder")
    move_in_old(project, name)
    if not is_busy:
        let_keeper_catch_up(shell, "first")
    shell.attempt(f"name={name}; {then}")
    let_keeper_catch_up(shell, "second")
    shell.end()
    assert (project / "folder" / name).read_text() == "the user's\n"


@pytest.mark.parametrize("what", ["file", "folder"])
@pytest.mark.parametrize("keeper", ["late", "flooded", "killed"])
def test_what_the_user_swaps_in_stays_even_if_no_event_tells_of_it(project, what, keeper):
    project.write("folder/file")
    write_old(project, "../other/notes")
    shell = project.shell()
    shell.touch("folder/first")
    shell.touch("second")
    os.kill(shell.keeper(), signal.SIGSTOP)
    if keeper == "flooded":
        overflow_inotify(project / "folder/first", project / "second")
    shell("echo command | tee folder/new folder/notes")
    if what == "file":
        (project / "../other/notes").rename(project / "folder/notes")
    else:
        (project / "folder").rename(project / "../former")
        (project / "../other").rename(project / "folder")
    end_run(project, shell, keeper)
    assert (project / "folder/notes").read_text() == "the user's\n"
    assert (project / "folder/new").read_text() == "command\n"
    assert [line.split()[1] for line in project.held()] == ["folder/notes"]


def test_undo_brings_back_a_file_whose_move_left_no_trace(project):
    project.write("folder/file")
    write_old(project, "../other/notes")
    shell = project.shell()
    os.kill(shell.keeper(), signal.SIGSTOP)
    shell("echo command >folder/notes")
    shell.kill(True)
    (project / "folder").rename(project / "../former")
    (project / "../other").rename(project / "folder")
    project.write("folder/later")
    project.command("undo")
    assert (project / "folder/notes").read_text() == "the user's\n"


@pytest.mark.parametrize("flags", [[], ["--review"]])
def test_folder_that_both_sides_make_keeps_the_users_files(project, flags):
    project.write("folder/file")
    shell = project.shell(*flags)
    os.kill(shell.keeper(), signal.SIGSTOP)
    shell("mkdir -p folder/sub/deep; cd folder/sub/deep; echo command | tee notes other")
    move_in_old(project, "sub/deep/notes")
    os.kill(shell.keeper(), signal.SIGCONT)
    shell.end()
    assert "folder/sub/deep/notes" in project.command("apply", status=1)
    assert (project / "folder/sub/deep/notes").read_text() == "the user's\n"
    assert (project / "folder/sub/deep/other").read_text() == "command\n"


def test_folder_that_the_user_only_touches_is_still_the_commands_to_change(project):
    for name in ("source/file", "source/sub/file", "output/stale"):
        write_old(project, name)
    shell = project.shell()
    os.kill(shell.keeper(), signal.SIGSTOP)
    shell("echo command | tee source/file source/sub/file; rm -r output; mkdir output")
    os.utime(project / "source")
    os.utime(project / "output")
    let_keeper_catch_up(shell, "later")
    shell.end()
    assert project.held() == [] and os.listdir(project / "output") == []
    assert (project / "source/sub/file").read_text() == "command\n"


@pytest.mark.parametrize("keeper", ["flooded", "killed"])
def test_times_that_keyhole_itself_has_changed_show_no_move(project, keeper):
    write_old(project, "source/sub/file")
    write_old(project, "target/one")
    os.link(project / "target/one", project / "target/two")
    flooded = [project.write("one"), project.write("other")]
    shell = project.shell()
    shell("chmod 750 source")
    wait_for(lambda: (project / "source").stat().st_mode & 0o777 == 0o750, "the mode")
    shell.touch("first")
    os.kill(shell.keeper(), signal.SIGSTOP)
    if keeper == "flooded":
        overflow_inotify(*flooded)
    shell("echo command >source/sub/file; rm -r target")
    end_run(project, shell, keeper)
    assert project.held() == [] and not (project / "target").exists()
    assert (project / "source/sub/file").read_text() == "command\n"


SLOW_EDITS = """
import pathlib, sys, time
for name in sys.argv[1:]:
    pathlib.Path(name).write_text("command\\n")
    time.sleep(0.005)
"""


def test_search_after_lost_events_holds_nothing_that_only_the_command_changed(project):
    names = [f"source/{i:03}/file" for i in range(300)]
    for name in names + [f"library/{i}" for i in range(1500)]:
        write_old(project, name)
    project.write("edit.py", SLOW_EDITS)
    flooded = [project.write("one"), project.write("other")]
    shell = project.shell()
    os.kill(shell.keeper(), signal.SIGSTOP)
    overflow_inotify(*flooded)
    shell("(/usr/bin/python3 edit.py source/*/file >/dev/null 2>&1 &)")
    shell.wait_until(f"grep command {names[0]}")
    os.kill(shell.keeper(), signal.SIGCONT)
    shell.wait_until(f"grep command {names[-1]}")
    shell.end()
    assert project.held() == []
    assert {(project / name).read_text() for name in names} == {"command\n"}
