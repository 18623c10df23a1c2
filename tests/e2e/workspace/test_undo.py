"""`keyhole diff`, `undo`, `apply` and `discard`, and `run --review`."""

import os
import subprocess

import pytest

from lab.project import snapshot, write

ODD = "a \x1b[2J\n\u202eb"
WORK = r"""
echo new >added; echo two >>text; rm gone; printf '\0\1' >binary; chmod 755 mode; ln -sfn text link
rm -r folder; mkdir -p made/empty; rm to-folder; mkdir to-folder; echo x >to-folder/x
rm -r to-file; echo x >to-file; printf '\033]0;x\007\n' >"$(printf 'a \033[2J\n\342\200\256b')"
echo x >"$(printf '\377')"; echo x >./-n; mkdir closed; echo x >closed/x; chmod 500 closed
"""


@pytest.fixture
def before(project):
    for name in ("text", "gone", "mode", "folder/a/b", "to-folder", "to-file/x"):
        project.write(name, "one\n")
    project.write("binary", b"\0")
    (project / "link").symlink_to("gone")
    return snapshot(project.folder)


@pytest.fixture
def after(project, before, folder):
    plain = folder / "plain"
    subprocess.run(["cp", "-a", project.folder, plain], check=True)
    subprocess.run(["sh", "-ec", WORK], cwd=plain, check=True)
    return snapshot(plain)


def is_inert(text):
    return all(each.isprintable() or each in "\n\t" for each in text)


def test_run_is_summed_up_shown_undone_and_redone(project, before, after):
    summary = project.run(WORK).stderr
    assert snapshot(project.folder) == after
    assert "6 files added, 6 files changed, 3 files deleted" in summary
    assert "deleted: folder/a/b, gone, to-file/x" in summary
    diff = project.command("diff")
    assert is_inert(diff) and r"a \x1b[2J\x0a" in diff and r"+\x1b]0;x\x07" in diff
    for piece in (
        "changed text\n@@ -1 +1,2 @@\n one\n+two\n",
        "deleted gone\n-one\n",
        "1 bytes, then 2",
    ):
        assert piece in diff
    assert "changed mode, mode 644 to 755" in diff and "-link to gone\n+link to text" in diff
    assert project.command("diff", "--stat", "text") == "changed text\n"
    project.command("undo")
    assert snapshot(project.folder) == before and project.command("diff") == ""
    project.command("undo")
    assert snapshot(project.folder) == after


def test_summary_is_short_and_inert_and_counts_every_deletion(project):
    for index in range(50):
        project.write(f"{ODD}{index}")
    summary = project.run("rm ./*").stderr
    assert is_inert(summary) and summary.count("\n") == 2
    assert "50 files deleted" in summary and "and 45 more" in summary


def test_run_that_changes_nothing_says_nothing_and_leaves_the_last_one_to_undo(project, before):
    project.run("rm gone")
    assert (
        project.run(
            "touch text; echo x >x; cp mode m; echo x >mode; sleep .1; mv m mode; rm x"
        ).stderr
        == ""
    )
    project.command("undo")
    assert snapshot(project.folder) == before


def test_paths_are_undone_one_by_one_from_any_subfolder(project, before):
    project.run("rm gone text; echo two >folder/a/b")
    project.command("undo", "gone")
    assert "there is no change" in project.command("undo", "typo", status=1)
    project.folder /= "folder"
    project.command("undo", "a/")
    project.folder = project.folder.parent
    assert snapshot(project.folder) == {
        name: each for name, each in before.items() if name != "text"
    }


def test_earlier_runs_can_be_undone_and_old_ones_are_pruned(project, keyhole):
    for index in range(2):
        project.run(f"echo {index} >file")
    project.command("undo")
    assert "added   file" in project.command("diff", "--back", "1")
    for command in ("diff", "undo"):
        assert "try a smaller --back" in project.command(command, "--back", "2", status=1)
    project.command("undo", "--back", "1")
    assert not (project / "file").exists()
    (checkpoints,) = keyhole.state.glob("workspaces/*/checkpoints")
    newest = max(int(each.name) for each in checkpoints.iterdir())
    for age in range(1, 30):
        (checkpoints / f"{newest - age:020}").mkdir()
    expired = write(keyhole.state / f"workspaces/other/checkpoints/{1:020}/blob")
    project.run("touch new")
    assert len(list(checkpoints.iterdir())) == 20 and not expired.parent.exists()


def test_undo_keeps_the_users_later_edits(project, before):
    project.run("echo two >text; rm gone mode; mkdir made; touch made/a added")
    mine = [project.write(name, "mine\n") for name in ("text", "gone", "added", "made/b")]
    output = project.command("undo", status=1)
    assert output.count("you have changed it since") == 3
    assert {each.read_text() for each in mine} == {"mine\n"}
    assert (project / "mode").exists() and not (project / "made/a").exists()
    project.command("undo", "--force", "text")
    assert (project / "text").read_text() == "one\n"
    project.command("undo", "text")
    assert (project / "text").read_text() == "mine\n"


def test_undo_and_apply_follow_no_link(project, folder):
    outside = write(folder / "outside/file", "outside\n")
    project.write("a/file")
    project.run(f"rm -r a; ln -s {outside.parent} a")
    project.command("undo", "a/file", status=1)
    project.run("mkdir b; echo x >b/.envrc", "--review")
    project.run(f"ln -s {outside.parent} b")
    project.command("apply", "--force", "b/.envrc", status=1)
    assert snapshot(outside.parent) == {"file": (0o100644, b"outside\n")}


def test_undo_waits_for_the_run_to_end(project):
    shell = project.shell()
    shell.touch("file")
    assert "added   file" in project.command("diff")
    assert "still going" in project.command("undo", status=1)


@pytest.mark.release
@pytest.mark.parametrize("command", ["undo", "apply"])
def test_killed_at_any_step_it_goes_on_where_it_was(project, keyhole, before, after, command):
    project.run(WORK, *(["--review"] if command == "apply" else []))
    start, goal = (before, after) if command == "apply" else (after, before)
    calls = "renameat,renameat2,linkat,unlinkat,mkdirat,symlinkat"
    kills = 0
    while snapshot(project.folder) != goal:
        # Each try is killed a little later than the last, whatever that one left to do.
        tracer = ["strace", "-o/dev/null", f"-einject={calls}:signal=KILL:when={kills // 3 + 1}"]
        options = {"cwd": project.folder, "env": keyhole.environment, "capture_output": True}
        result = subprocess.run([*tracer, keyhole.binary, command], **options)
        kills += 1
        assert result.returncode in (0, -9) and kills < 100, result
    assert kills > 5
    project.command("undo")
    assert snapshot(project.folder) == start


def test_diff_that_waits_for_its_reader_holds_up_no_run(project, keyhole):
    project.run("seq 100000 >long")
    reader = keyhole.start("diff", stdout=subprocess.PIPE)
    assert reader.stdout.readline() == b"added   long\n"
    assert "1 file added" in project.run("touch other").stderr and reader.poll() is None


def test_commands_do_no_harm_where_nothing_has_run(project):
    assert project.command("diff") == ""
    assert "nothing" in project.command("undo") + project.command("apply") + project.command(
        "discard"
    )
    assert "flags come before paths" in project.command("diff", "a", "--stat", status=2)


def test_record_of_a_later_format_is_refused_and_kept(project, keyhole):
    project.run("touch .envrc")
    (journal,) = keyhole.state.glob("workspaces/*/held/default/journal")
    journal.write_bytes(later := journal.read_bytes().replace(b"changes 1", b"changes 2"))
    assert (
        "another version" in project.command("discard", status=1) and journal.read_bytes() == later
    )


# --review


def test_review_leaves_the_folder_untouched_until_apply(project, before, after):
    assert "held for review: 6 files added" in project.run(WORK, "--review").stderr
    assert snapshot(project.folder) == before
    assert "held changed text\n@@ -1 +1,2 @@\n one\n+two\n" in project.command("diff")
    project.command("apply")
    assert snapshot(project.folder) == after and project.held() == []
    project.command("undo")
    assert snapshot(project.folder) == before


def test_review_goes_on_from_the_held_state(project, policy, before, after):
    policy.document["sandbox"] = {"review": True}
    project.run("mkdir -p early/a; touch early/a/b; rm -r folder; echo zero >text")
    project.run("test ! -e folder; grep zero text; rm -r early; echo one >text; mkdir folder")
    project.run(WORK)
    assert snapshot(project.folder) == before
    project.command("apply")
    assert snapshot(project.folder) == after


def test_review_holds_commits_and_new_repositories_too(project):
    before = snapshot(project.init().folder, skip=())
    commit = "echo $1 >$1; git add $1; git commit -qm $1"
    project.run(
        f"set one; git checkout -qb topic; {commit}; git init -q new; cd new; {commit}", "--review"
    )
    project.run(f"set two; {commit}; cd new; {commit}; git status --porcelain", "--review")
    assert snapshot(project.folder, skip=()) == before
    project.command("apply")
    assert (
        project.log() == ["two", "one", "first"]
        and project.git("branch", "--show-current") == "topic"
    )
    assert project.log(cwd=project / "new") == ["two", "one"]
    assert project.git("status", "--porcelain") == "?? new/"


def test_discard_drops_some_or_all(project, before):
    project.run("touch a b; rm gone", "--review")
    project.command("discard", "a")
    assert project.held() == ["added   b", "deleted gone"]
    project.command("discard")
    assert project.run("test ! -e b; test -e gone", "--review").stderr == ""
    assert snapshot(project.folder) == before


@pytest.mark.parametrize("when", ["during", "after"])
def test_apply_keeps_the_users_edit(project, before, when):
    shell = project.shell("--review")
    shell("echo two >text; rm gone; touch added")
    for step in ["during", "end", "after"]:
        if step == "end":
            shell.end()
        for name in ("text", "gone") if step == when else ():
            project.write(name, "mine\n")
    assert project.command("apply", status=1).count("changed on the host too") == 2
    assert (project / "text").read_text() == (project / "gone").read_text() == "mine\n"
    assert (project / "added").exists() and len(project.held()) == 2


def test_two_named_reviews_work_side_by_side(project, keyhole):
    project.init()
    shells = {name: project.shell("--review", "--name", name) for name in "ab"}
    result = keyhole.run("true", flags=["--review", "--name", "a"])
    assert result.returncode == 125 and "another --name" in result.stderr
    for name, shell in shells.items():
        shell(f"echo {name} >{name}; git add {name}; git commit -qm {name}")
    assert shells["a"]("ls") == "a\nnotes.txt\nsrc\n"
    for name, shell in shells.items():
        assert f"keyhole apply --name {name}" in shell.end()
    assert "held under --name b" in project.command("apply") and not (project / "a").exists()
    project.command("apply", "--name", "a")
    assert "both are kept" in project.command("apply", "--name", "b")
    assert project.log() == ["a", "first"] and project.log("--branches=main-keyhole-*") == [
        "b",
        "first",
    ]
    assert sorted(os.listdir(project.folder)) == [".git", "a", "b", "notes.txt", "src"]
    assert {line["sandbox"] for line in keyhole.audit_lines()} == {"a", "b"}
