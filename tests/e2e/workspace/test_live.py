"""Ordinary files are live in both directions, although the command never writes to the host."""

import os
import re
import shutil
import signal
import subprocess

import pytest

from lab import namespace, wait_for
from lab.project import snapshot


def text_of(path):
    return path.read_text() if path.is_file() else None


def test_commands_edits_reach_the_host_during_the_run(project):
    project.write("old/file")
    shell = project.shell()
    shell("mkdir -p a/b; echo one >a/b/file; rm -r old")
    wait_for(lambda: text_of(project / "a/b/file") and not (project / "old").exists(), "the edit")
    with (project / "a/b/file").open() as follower:
        assert follower.read() == "one\n"
        shell("echo two >>a/b/file")
        assert wait_for(follower.read, "the line") == "two\n"
    shell("mv a c; echo three >c/b/file")
    wait_for(lambda: text_of(project / "c/b/file") == "three\n", "the move")
    assert "1 file added, 1 file deleted" in shell.end() and os.listdir(project.folder) == ["c"]


def test_hosts_edits_reach_the_command_and_are_not_the_runs(project):
    for name in ("saved", "deleted", "folder/old", "moved/file"):
        project.write(name, "old\n")
    shell = project.shell()
    shell("cat saved deleted folder/old moved/file; test ! -e new; test ! -e there")
    project.write("draft", "new\n").rename(project / "saved")
    (project / "deleted").unlink()
    shutil.rmtree(project / "folder")
    project.write("folder/new")
    project.write("new/deep/file")
    (project / "moved").rename(project / "there")
    shell.wait_until(
        "grep new saved; test ! -e deleted; test $(ls folder) = new; test ! -e moved; "
        "cat new/deep/file there/file"
    )
    before = snapshot(project.folder)
    assert shell.end() == "" and snapshot(project.folder) == before


def test_both_sides_take_turns_on_one_file(project):
    shell = project.shell()
    shell("mkdir made")
    for turn in range(3):
        shell(f"echo command{turn} >>made/file")
        wait_for(lambda: f"command{turn}" in (text_of(project / "made/file") or ""), "the edit")
        with (project / "made/file").open("a") as file:
            file.write(f"user{turn}\n")
        shell.wait_until(f"grep user{turn} made/file")
    assert "held" not in shell.end() and len(text_of(project / "made/file").split()) == 6


def test_file_named_like_an_unnamed_one_is_live_too(keyhole, project):
    """inotify calls a file that is being published "#" and its inode."""
    shell = project.shell()
    shell("echo one >file")
    wait_for(lambda: text_of(project / "file"), "the file")
    name = f"#{(project / 'file').stat().st_ino}"
    shell(f"echo text >'{name}'")
    wait_for(lambda: text_of(project / name), "its namesake")
    shell("echo two >>file")
    wait_for(lambda: text_of(project / "file") == "one\ntwo\n", "the edit")
    (project / name).chmod(0o755)
    shell.wait_until(f"test -x '{name}'")
    # The copy of the second file had such a name too, and must not be tracked.
    [journal] = keyhole.state.glob("workspaces/*/runs/*/paths")
    assert set(re.findall(rb"/(#\d+)", journal.read_bytes())) == {name.encode()}
    assert "held" not in shell.end()


def test_mode_that_the_host_sets_counts_for_what_the_command_has_used(project):
    script = project.write("script", "#!/bin/sh\n")
    folder = project.write("folder/file").parent
    folder.chmod(0o555)
    shell = project.shell()
    shell("cat script folder/file; test ! -w folder")
    script.chmod(0o755)
    shell.wait_until("./script")
    shell("test ! -w folder")
    folder.chmod(0o755)
    shell.wait_until("touch folder/new")
    shell.end()


WATCH = """
import ctypes, os
libc = ctypes.CDLL(None)
events = libc.inotify_init()
libc.inotify_add_watch(events, b"src", 0x8 | 0x80)
open("/tmp/watching", "w")
assert b"a.c" in os.read(events, 4096)
open("/tmp/woken", "w")
"""


@pytest.mark.not_under("gvisor", "vm", reason="inotify does not cross to a guest")
def test_commands_file_watcher_sees_the_hosts_edit(project):
    project.write("src/a.c")
    project.write("watch.py", WATCH)
    shell = project.shell()
    shell("/usr/bin/python3 watch.py >/dev/null 2>&1 &")
    shell.wait_until("test -e /tmp/watching")
    project.write("src/a.c", "edited\n")
    shell.wait_until("test -e /tmp/woken; grep edited src/a.c")


def test_clash_keeps_the_users_file_and_holds_the_commands(project):
    project.write("file", "old\n")
    project.write("folder/file")
    shell = project.shell()
    os.kill(shell.keeper(), signal.SIGSTOP)
    shell("echo command >file; rm -r folder")
    project.write("file", "the user's\n")
    project.write("folder/new")
    os.kill(shell.keeper(), signal.SIGCONT)
    assert "held: file" in shell.end()
    assert text_of(project / "file") == "the user's\n" and (project / "folder/new").exists()
    project.command("apply", status=1)
    project.command("apply", "--force", "file")
    assert text_of(project / "file") == "command\n"
    project.command("undo")
    assert text_of(project / "file") == "the user's\n"


def test_users_edit_outlives_a_later_write_that_did_not_see_it(project):
    """The helper is stopped, as if it were busy with other files."""
    for name in ("copied", "replaced"):
        project.write(name, "old\n")
    shell = project.shell()
    os.kill(shell.keeper(), signal.SIGSTOP)
    shell("cat replaced; test ! -e new; echo first >>copied")
    for name in ("copied", "new", "draft"):
        project.write(name, "the user's\n")
    (project / "draft").rename(project / "replaced")
    shell("sleep 0.05; echo last | tee -a copied new replaced")
    os.kill(shell.keeper(), signal.SIGCONT)
    shell.end()
    names = ["copied", "new", "replaced"]
    assert [text_of(project / name) for name in names] == ["the user's\n"] * 3
    assert [line.split()[1] for line in project.held()] == names


def test_what_the_user_does_after_a_kill_is_not_overwritten(project):
    project.write("file", "old\n")
    shell = project.shell()
    os.kill(shell.keeper(), signal.SIGSTOP)
    shell("echo command | tee file other")
    shell.kill(everything=True)
    project.write("file", "the user's\n")
    assert "finishing an earlier run" in project.run("true").stderr
    assert (text_of(project / "file"), text_of(project / "other")) == ("the user's\n", "command\n")


def test_run_saves_the_work_itself_if_its_helper_dies(project):
    shell = project.shell()
    os.kill(shell.keeper(), signal.SIGKILL)
    shell("echo work >file")
    assert "1 file added" in shell.end() and text_of(project / "file") == "work\n"


def test_any_folder_can_be_renamed(project):
    project.write("a/b/c/file")
    (project / "a/link").symlink_to("b")
    (project / "a/b").chmod(0o555)
    before = snapshot(project / "a")
    project.run("""/usr/bin/python3 -c 'import os; os.rename("a", "z")'""")
    assert snapshot(project / "z") == before and os.listdir(project.folder) == ["z"]
    (project / "z/b").chmod(0o755)


CHURN = """
import os, random, shutil, sys, time
random.seed(int(sys.argv[1]))
def name():
    return os.path.join(*random.choices("abc", k=random.randint(1, 3)))
def put(mode):
    with open(name(), mode) as file:
        file.write("x" * random.randrange(3))
steps = [
    lambda: put("w"), lambda: put("a"), lambda: os.makedirs(name()), lambda: os.remove(name()),
    lambda: os.rename(name(), name()), lambda: shutil.rmtree(name()), lambda: os.makedirs(name()),
    lambda: os.symlink("nowhere/x", name()),
    lambda: os.chmod(name(), random.choice([0o700, 0o755])),
    lambda: time.sleep(0.008),
]
for _ in range(600):
    try:
        random.choice(steps)()
    except OSError:
        pass
"""


@pytest.mark.parametrize("seed", range(4))
def test_random_work_ends_as_in_a_plain_folder_and_can_be_undone(project, folder, seed):
    for name in ("a/a/a", "a/b", "b/c/a", "c"):
        project.write(name)
    before = snapshot(project.folder)
    script = project.write("../churn.py", CHURN)
    plain = shutil.copytree(project.folder, folder / "plain")
    assert os.system(f"cd {plain} && /usr/bin/python3 {script} {seed}") == 0
    project.run(f"/usr/bin/python3 {script} {seed}", "--share", script)
    assert snapshot(project.folder) == snapshot(plain) != before and project.held() == []
    project.command("undo")
    assert snapshot(project.folder) == before
    project.command("undo")
    assert snapshot(project.folder) == snapshot(plain)


LISTING = r"find . -mindepth 1 -printf '%p %y %m %l\n' -type f -exec cksum {} \; | LC_ALL=C sort"


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.not_under("gvisor", reason="a folder that the host moves stays in the guest")
def test_random_work_on_the_host_shows_inside_and_is_left_alone(project, folder, seed):
    project.write("a/a/a")
    script = project.write("../churn.py", CHURN)
    plain = shutil.copytree(project.folder, folder / "plain")
    shell = project.shell()
    shell(
        "top=$PWD; (cd a; until test -e /tmp/stop; do find $top; sleep .02; done >/dev/null 2>&1 &)"
    )
    for each in (plain, project.folder):
        subprocess.run(["/usr/bin/python3", script, str(seed)], cwd=each, check=True)
    shell("touch /tmp/stop")
    listing = subprocess.check_output(LISTING, shell=True, cwd=plain, text=True)
    seen = [None]
    try:
        wait_for(lambda: seen.append(shell(LISTING)) or seen[-1] == listing, "the same files")
    finally:
        assert seen[-1] == listing
    assert shell.end() == "" and snapshot(project.folder) == snapshot(plain)


@pytest.mark.not_under("gvisor", reason="a folder that the host moves stays in the guest")
def test_folder_that_the_command_wrote_in_can_be_moved_on_the_host(project):
    project.write("src/a.c", "a\n")
    shell = project.shell()
    shell("echo b >>src/a.c")
    wait_for(lambda: text_of(project / "src/a.c") == "a\nb\n", "the edit")
    (project / "src").rename(project / "lib")
    shell.wait_until("grep b lib/a.c; test ! -e src")


def test_host_program_that_has_a_file_open_keeps_writing_to_it(project):
    with project.write("log", "").open("a", buffering=1) as log:
        project.run("echo command >>log")
        log.write("host\n")
    assert text_of(project / "log") == "command\nhost\n"


def test_host_does_not_delete_a_file_that_the_command_is_writing(project):
    shell = project.shell()
    shell("mkfifo /tmp/go; (echo one; read _ </tmp/go; echo two; touch /tmp/done) >log 2>&1 &")
    wait_for(lambda: text_of(project / "log"), "the file")
    (project / "log").unlink()
    project.write("later")
    shell.wait_until("test -e later")
    shell("sleep .1; echo >/tmp/go")
    shell.wait_until("test -e /tmp/done")
    shell.end()
    assert text_of(project / "log") == "one\ntwo\n"


def test_full_disk_leaves_the_hosts_file_whole_and_the_change_held(project):
    namespace.call("mount", b"tmpfs", bytes(project.folder), b"tmpfs", 0, b"size=1m")
    try:
        project.write("file", "old\n")
        shell = project.shell()
        os.kill(keeper := shell.keeper(), signal.SIGSTOP)
        shell("yes | head -c 2000000 >>file")
        os.kill(keeper, signal.SIGCONT)
        shell("sleep .2")
        assert "held: file" in shell.end()
        assert "No space left" in project.held()[0] and text_of(project / "file") == "old\n"
    finally:
        namespace.call("umount2", bytes(project.folder), namespace.MNT_DETACH)


def test_work_waits_while_the_folder_has_been_moved_away(project, folder):
    shell = project.init().shell()
    project.folder.rename(folder / "moved")
    shell("echo a >a; git add a; git commit -qm a")
    assert "move it back" in shell.end(status=125) and not project.folder.exists()
    (folder / "moved").rename(project.folder)
    project.command("diff")
    assert project.log() == ["a", "first"] and project.git("status", "--porcelain") == ""


def test_file_with_holes_costs_no_space(project):
    project.run("truncate -s 1T holes; echo end >>holes")
    status = (project / "holes").stat()
    assert status.st_size == 2**40 + 4 and status.st_blocks < 1000


def test_tree_deeper_than_any_path_neither_stops_this_run_nor_the_next(project, keyhole):
    deep = "import os\nfor _ in range(300): os.mkdir('x' * 40); os.chdir('x' * 40)"
    assert "too long" in project.run(f'touch file; /usr/bin/python3 -c "{deep}"').stderr
    project.run("test -e file")
    assert list(keyhole.state.glob("workspaces/*/runs/*")) == []


def test_state_folder_may_be_on_another_file_system(project, keyhole):
    namespace.call("mount", b"tmpfs", bytes(project.folder), b"tmpfs", 0, b"size=8m")
    try:
        before = project.init().state()
        project.run("echo a >>notes.txt; git mv src lib; git commit -qam work; git init -q new")
        assert project.log() == ["work", "first"] and text_of(project / "lib/a.c") == "a\n"
        project.command("undo")
        assert project.state() == before
    finally:
        namespace.call("umount2", bytes(project.folder), namespace.MNT_DETACH)


if os.getuid() == 0:  # No other user can give a file to a group that is not theirs.

    def test_files_of_another_group_can_be_changed_and_keep_it(project):
        file = project.write("team/file", "old\n", 0o664)
        for each in (file.parent, file):
            os.chown(each, -1, 54321)
        file.parent.chmod(0o2775)
        project.run("echo new >>team/file; touch team/added")
        assert text_of(file) == "old\nnew\n" and project.held() == []
        assert {each.stat().st_gid for each in file.parent.iterdir()} == {54321}
