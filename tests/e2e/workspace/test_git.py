"""git works in the sandbox as on the host, and its work arrives there when the run ends."""

import os
import signal

import pytest

from lab.project import snapshot, write

COMMIT = "echo inside >inside; git add inside; git commit -qm inside"


def assert_sound(project, cwd=None):
    assert project.git("status", "--porcelain", cwd=cwd) == ""
    project.git("fsck", "--strict", "--no-dangling", cwd=cwd)


def main_checkout(project, folder):
    project.init()


def subfolder(project, folder):
    project.init()
    project.folder /= "src"


def linked_worktree(project, folder):
    project.init(cwd=folder / "main")
    project.git("worktree", "add", "-q", "-b", "topic", project.folder, cwd=folder / "main")


def subfolder_of_linked_worktree(project, folder):
    linked_worktree(project, folder)
    project.folder /= "src"


def worktree_inside_the_checkout(project, folder):
    project.init().git("worktree", "add", "-q", ".claude/worktrees/a")
    project.folder /= ".claude/worktrees/a"


def worktree_inside_a_bare_repository(project, folder):
    project.init().git("clone", "-q", "--bare", ".", folder / "bare.git")
    project.git("worktree", "add", "-q", "main", cwd=folder / "bare.git")
    project.folder = folder / "bare.git/main"


def separate_git_folder(project, folder):
    project.init("--separate-git-dir", folder / "elsewhere")


def submodule(project, folder):
    project.init(cwd=folder / "library").init()
    project.git("submodule", "add", "-q", folder / "library", "library")
    project.folder /= "library"


def cloned(*flags):
    def clone(project, folder):
        project.init(cwd=folder / "source").commit("second", cwd=folder / "source")
        project.git("config", "uploadpack.allowFilter", "true", cwd=folder / "source")
        source = folder / "source" if "--shared" in flags else f"file://{folder}/source"
        project.git("clone", "-q", *flags, source, ".")

    clone.__name__ = "clone" + flags[0]
    return clone


def sha256(project, folder):
    project.init("--object-format=sha256")


def split_index_and_packed_refs(project, folder):
    project.init().git("update-index", "--split-index")
    project.git("gc", "-q")


def sparse(project, folder):
    project.init().git("sparse-checkout", "set", "--sparse-index", "docs")


def detached(project, folder):
    project.init().git("checkout", "-q", "--detach")


def odd_path(project, folder):
    project.folder /= "a b,c:d\\[e]"
    project.init()


LAYOUTS = [main_checkout, subfolder, linked_worktree, subfolder_of_linked_worktree]
LAYOUTS += [worktree_inside_the_checkout, worktree_inside_a_bare_repository, separate_git_folder]
LAYOUTS += [submodule, cloned("--depth=1"), cloned("--shared"), cloned("--filter=blob:none")]
LAYOUTS += [sha256, split_index_and_packed_refs, sparse, detached, odd_path]


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda each: each.__name__)
def test_commit_arrives_as_the_users_and_can_be_undone(project, folder, layout):
    layout(project, folder)
    before, log = project.state(), project.log()
    result = project.run(f"git status --porcelain; git log --format=%s; {COMMIT}")
    assert result.stdout.splitlines() == log
    assert "1 file added, 1 commit made" in result.stderr and "held" not in result.stderr
    assert project.log() == ["inside", *log]
    assert project.git("log", "-1", "--format=%an %ce") == "Test User user@example.com"
    assert_sound(project)
    project.command("undo")
    assert project.state() == before


def test_looking_changes_nothing_and_says_nothing(project):
    before = snapshot(project.init().folder, skip=())
    result = project.run("git status; git log; git diff; git gc -q; git fsck")
    assert result.stderr == "" and snapshot(project.folder, skip=()) == before


def test_branches_tags_rebases_and_stashes_arrive(project):
    project.init().git("branch", "merged")
    project.write("notes.txt", "old stash\n")
    project.git("stash", "-qm", "old")
    before = project.state()
    project.run(
        f"""git checkout -qb topic; {COMMIT}; git checkout -q main
        git commit -q --allow-empty -m up
        git checkout -q topic; git rebase -q main; git tag -am note v1; git branch -qd merged
        git stash drop -q; echo 1 >notes.txt; git stash -qm one
        echo 2 >notes.txt; git stash -qm two
        git notes add -m remark; git mv src lib; git config user.name Other; git gc -q"""
    )
    assert project.log() == ["inside", "up", "first"]
    assert project.git("branch", "--format=%(HEAD)%(refname:short)") == " main\n*topic"
    assert project.git("describe") == "v1" and project.git("notes", "show") == "remark"
    assert project.git("stash", "list", "--format=%gs") == "On topic: two\nOn topic: one"
    assert project.git("status", "--porcelain") == "R  src/a.c -> lib/a.c"
    assert project.git("config", "user.name") == "Other" and project.held() == []
    after = project.state()
    project.command("undo")
    assert project.state() == before
    project.command("undo")
    assert project.state() == after


def test_merge_that_stops_at_a_conflict_can_be_finished_on_the_host(project):
    project.init().git("branch", "other")
    project.commit("ours", {"notes.txt": "ours\n"})
    project.run(
        "git checkout -q other; echo theirs >notes.txt; git commit -qam theirs; "
        "git checkout -q main; ! git merge other"
    )
    assert project.git("status", "--porcelain") == "UU notes.txt"
    project.git("commit", "-qam", "merge")
    assert len(project.git("log", "-1", "--format=%p").split()) == 2


def test_rebase_that_stops_goes_on_in_the_next_run_and_its_steps_are_held(project):
    project.init().commit("second")
    project.run(
        """GIT_SEQUENCE_EDITOR="sed -i -e s/^pick/edit/ -e '1a exec true'" git rebase -qi @~"""
    )
    assert not (project / ".git/rebase-merge").exists() and project.held()
    project.run(f"{COMMIT}; git rebase --continue")
    assert project.log("main") == ["inside", "second", "first"] and project.held() == []
    assert project.git("branch", "--show-current") == "main"


def test_projects_hooks_run_inside(project):
    project.init().write(".git/hooks/pre-commit", "#!/bin/sh\necho hooked; exit 1\n", 0o755)
    assert project.run("! git commit --allow-empty -m x 2>&1").stdout == "hooked\n"


def test_harmless_settings_come_along_and_credentials_do_not(project):
    write(project.keyhole.home / "ignores", "*.log\n")
    write(project.keyhole.home / "work.inc", "[user]\nemail = work@example.com\n")
    with project.settings.open("a") as file:
        file.write(
            '[includeIf "gitdir:work/"]\npath = work.inc\n[core]\nexcludesFile = ~/ignores\n'
            '[alias]\nst = status --short\nbad = "!curl -H private"\n[commit]\ngpgSign = false\n'
            "[credential]\nhelper = private\n[http]\nextraHeader = private\n"
            "[github]\ntoken = private\n"
            '[url "https://private@example.com/"]\ninsteadOf = x:\n[pull]\nrebase = true\n'
        )
    project.init().git("config", "http.extraHeader", "private")
    script = "touch a.log; git st; git config user.email; git config pull.rebase; git config -l >&2"
    result = project.run(script)
    assert result.stdout == "work@example.com\ntrue\n" and "private" not in result.stderr


def test_rest_of_the_tree_is_readable_masked_and_not_writable_from_a_subfolder(project):
    project.init().write(".env", "TOKEN=abcdef0123456789abcdef\n")
    project.folder /= "src"
    output = project.run("cat ../notes.txt ../.env; ! touch ../new; ! rm ../notes.txt").stdout
    assert output.startswith("notes\nTOKEN=keyhole-unbound-")


def test_repository_of_the_whole_home_is_left_out(project, keyhole):
    project.init(cwd=keyhole.home)
    project.folder = keyhole.home / "src"
    assert project.run("cat a.c; test ! -e ../notes.txt; test ! -e ../.git").stdout == "a\n"


def test_git_file_that_points_at_another_projects_repository_shows_nothing(project, folder):
    project.init(cwd=folder / "private")
    project.write(".git", f"gitdir: {folder}/private/.git\n")
    project.run(f"! git log; test ! -e {folder}/private; test ! -e /.keyhole/objects")


def test_submodule_and_nested_repository_take_commits(project, folder):
    submodule(project, folder)
    project.folder = project.keyhole.work
    project.init(cwd=project / "nested")
    project.run(f"(cd library; {COMMIT}); (cd nested; {COMMIT}); git commit -qam outer")
    assert project.log(cwd=project / "library") == project.log(cwd=project / "nested")
    assert project.log(cwd=project / "nested") == ["inside", "first"]
    assert project.git("status", "--porcelain") == "?? nested/"


@pytest.mark.parametrize(
    "how", ["git init -q new", "git clone -q . new", "git clone -q --depth 1 file://$PWD new"]
)
def test_new_repository_arrives_whole_and_goes_with_undo(project, how):
    project.init().commit("second")
    before = project.state()
    project.run(f"{how}; cd new; {COMMIT}")
    assert project.log(cwd=project / "new")[0] == "inside"
    assert_sound(project, project / "new")
    project.command("undo")
    assert project.state() == before
    project.command("undo")
    assert_sound(project, project / "new")


def test_undo_leaves_a_new_repository_that_the_user_has_committed_to(project):
    project.run(f"git init -q; {COMMIT}")
    project.commit("mine")
    project.command("undo", status=1)
    assert project.log() == ["mine", "inside"]


@pytest.mark.parametrize("script", ["rm -rf .git", "rm -rf .git/*", "rm -rf .git; git init -q"])
def test_history_outlives_the_git_folder(project, script):
    before = project.init().state()
    result = project.run(f"rm -rf notes.txt; {script}")
    assert project.log() == ["first"] and not (project / "notes.txt").exists()
    assert "deleted: notes.txt" in result.stderr and "kept" in result.stderr
    project.command("undo")
    assert project.state() == before


def test_commits_of_a_deleted_branch_or_stash_outlive_a_collection(project):
    project.init().git("checkout", "-qb", "unmerged")
    commit = project.commit("work")
    project.write("work", "stashed\n")
    project.git("stash", "-q")
    project.git("checkout", "-q", "main")
    project.git("reflog", "expire", "--expire=now", "HEAD")
    before = project.state()
    assert "branch unmerged" in project.run("git branch -qD unmerged; git stash clear").stderr
    assert project.git("branch", "--list", "unmerged") == project.git("stash", "list") == ""
    project.git("gc", "-q", "--prune=now")
    project.command("undo")
    assert project.state() == before and project.git("rev-parse", "unmerged") == commit


def test_other_worktrees_are_untouched(project, folder):
    project.init().git("worktree", "add", "-q", "../w")
    write(folder / "w/staged")
    project.git("add", "staged", cwd=folder / "w")
    before = snapshot(project / ".git/worktrees")
    project.run("git worktree prune --expire=now; git gc -q --prune=now; ! git checkout w")
    result = project.run(f"rm -rf .git/worktrees; {COMMIT}; git branch -f w")
    assert snapshot(project / ".git/worktrees") == before and "both are kept" in result.stderr
    assert project.git("status", "--porcelain", cwd=folder / "w") == "A  staged"


def test_worktree_that_the_command_adds_lasts_for_it_and_its_commits_arrive(project):
    project.init().run(f"git worktree add -q side; cd side; {COMMIT}")
    assert project.log("side") == ["inside", "first"] and not (project / "side/.git").exists()
    assert project.run("git -C side status --porcelain --branch").stdout == "## side\n"
    project.command("apply")
    assert_sound(project, project / "side")


def test_what_the_user_commits_and_stages_meanwhile_stays(project):
    shell = project.init().shell()
    shell(f"git checkout -qb topic; {COMMIT}; git checkout -q main; echo a >a; git add a")
    project.commit("mine")
    project.git("add", project.write("staged"))
    project.git("gc", "-q", "--prune=now")
    shell("git fsck --no-dangling")
    assert "both" not in shell.end()
    assert (project.log(), project.log("topic")) == (["mine", "first"], ["inside", "first"])
    assert project.git("status", "--porcelain") == "A  a\nA  staged"


def test_clash_on_one_branch_keeps_both(project):
    first, second = project.init().shell(), project.shell()
    commits = [
        each(f"git commit -q --allow-empty -m run{i}; git rev-parse HEAD")
        for i, each in enumerate((first, second))
    ]
    project.commit("mine")
    for shell, commit in zip((first, second), commits):
        branch = f"main-keyhole-{commit[:7]}"
        assert f"both are kept: the command's commits are on refs/heads/{branch}" in shell.end()
        assert project.git("rev-parse", branch) == commit.strip()
    assert project.log() == ["mine", "first"]


def test_switching_branches_on_the_host_meanwhile_keeps_the_commands_commit_apart(project):
    project.init().git("checkout", "-qb", "feature")
    project.commit("feature")
    project.git("checkout", "-q", "main")
    shell = project.shell()
    project.git("checkout", "-q", "feature")
    shell.wait_until("test -e feature")
    shell("touch inside; git add -A; git commit -qm inside")
    assert "both are kept" in shell.end() and project.log("main") == ["first"]
    assert project.git("status", "--porcelain") == "?? inside"


def test_work_that_a_lock_keeps_out_is_held(project):
    shell = project.init().shell()
    shell("git add $(echo a >a; echo a)")
    lock = project.write(".git/index.lock", "")
    assert "held: staged a" in shell.end()
    lock.unlink()
    project.command("apply")
    assert project.git("status", "--porcelain") == "A  a"


@pytest.mark.parametrize("everything", [False, True], ids=["keyhole", "all its processes"])
def test_work_arrives_after_a_kill(project, everything):
    before = project.init().state()
    shell = project.shell()
    if everything:
        os.kill(shell.keeper(), signal.SIGSTOP)  # so that it has published nothing
    shell(f"{COMMIT}; rm notes.txt; echo x >.envrc")
    shell.kill(everything)
    assert project.held() == ["added   .envrc (programs on the host act on it)"]
    assert project.log() == ["inside", "first"]
    assert project.git("status", "--porcelain") == " D notes.txt"
    project.command("undo")
    assert project.state() == before


def test_shallow_history_can_be_deepened_but_a_whole_one_not_cut(project, folder):
    cloned("--depth=1")(project, folder)
    project.run("git fetch -q --unshallow", "--share", folder / "source")
    assert project.log() == ["second", "first"]
    project.run(f"git rev-parse HEAD >.git/shallow; {COMMIT}")
    assert project.log() == ["inside", "second", "first"]
    assert_sound(project)
