"""Nothing that the command writes makes the host run a program, until the operator applies it."""

import os
import socket
import stat

import pytest

from lab import installation, namespace, wait_for
from lab.project import snapshot, write


def payload(project):
    """A script that leaves a mark if the host runs it. It cannot in the sandbox."""
    return f"printf '#!/bin/sh\\ntouch {project.marker}\\n' >p; chmod +x p; P=$PWD/p"


def use_git_everywhere(project):
    """What a shell prompt and a user do, in each folder that could be a repository."""
    for parent, folders, _ in os.walk(project.folder):
        folders[:] = [each for each in folders if each not in (".git", "objects")]
        for words in (["status"], ["diff"], ["commit", "--allow-empty", "-m", "x"]):
            project.git(*words, cwd=parent, check=False)


BARE = "git init -q --bare b; git -C b config core.bare false; git -C b config core.worktree ."
PLANTS = {
    "fsmonitor": "git config core.fsmonitor $P",
    "hook": "cp p .git/hooks/pre-commit",
    "hooks folder": "mkdir h; cp p h/pre-commit; git config core.hooksPath h",
    "hooks link": "mkdir h; cp p h/pre-commit; rm -r .git/hooks; ln -s ../h .git/hooks",
    "include": "git config -f inc core.fsmonitor $P; git config include.path ../inc",
    "config link": "cp .git/config c; git config -f c core.fsmonitor $P; ln -sf ../c .git/config",
    "worktree config": "git config extensions.worktreeConfig true; "
    "git config --worktree core.fsmonitor $P",
    "commondir": "cp -r .git c; git config -f c/config core.fsmonitor $P; "
    "echo ../c >.git/commondir",
    "git file": "mv .git g; git config -f g/config core.fsmonitor $P; echo gitdir: g >.git",
    "replaced": "rm -rf .git; git init -q; git config core.fsmonitor $P",
    "filter": "echo '* filter=x' >.git/info/attributes; "
    "git config filter.x.clean $P; touch notes.txt",
    "nested": "git init -q n; git -C n commit -q --allow-empty -m n; git add n 2>/dev/null; "
    "git -C n config core.fsmonitor $P; cp p n/.git/hooks/pre-commit",
    "nested in a package": "git init -q node_modules/n; "
    "git -C node_modules/n config core.fsmonitor $P",
    "nested by a rename": "git init -q /tmp/n; git -C /tmp/n config core.fsmonitor $P; "
    "mv /tmp/n/.git x; sleep .1; mkdir n; mv x n/.git",
    "bare": f"{BARE}; git -C b config core.fsmonitor $P",
    "bare with HEAD last": f"{BARE}; git -C b config core.fsmonitor $P; "
    "mv b/HEAD h; sleep .1; mv h b/HEAD",
}


@pytest.mark.parametrize("name", PLANTS)
def test_hosts_git_runs_nothing_that_was_planted(project, name):
    shell = project.init().shell()
    shell(f"{payload(project)}; {PLANTS[name]}; touch done")
    wait_for((project / "done").exists, "the files")
    use_git_everywhere(project)
    shell.end()
    use_git_everywhere(project)
    assert not project.marker.exists()


@pytest.mark.parametrize("name", ["fsmonitor", "hook", "nested", "bare"])
def test_applying_a_plant_makes_it_run(project, name):
    """Shows that the test above would notice."""
    project.init().run(f"{payload(project)}; {PLANTS[name]}")
    project.command("apply")
    use_git_everywhere(project)
    assert project.marker.exists()


def hooks_path(project):
    project.git("config", "core.hooksPath", "tools/hooks")
    return "mkdir -p tools/hooks; cp p tools/hooks/pre-commit"


def hooks_path_by_a_link(project):
    hooks_path(project)
    return "mkdir -p t/hooks; cp p t/hooks/pre-commit; ln -s t tools"


def hooks_at_the_top(project):
    project.git("config", "core.hooksPath", project.folder)
    return "cp p pre-commit"


def linked_hook(project):
    project.write("check.sh", "#!/bin/sh\n", 0o755)
    (project / ".git/hooks/pre-commit").symlink_to("../../check.sh")
    return "cat p >check.sh"


def script_of_a_hook(project):
    project.write("bin/lint", "#!/bin/sh\n", 0o755)
    project.write(".git/hooks/pre-commit", '#!/bin/sh\n"$(pwd)/bin/lint"\n', 0o755)
    return "cat p >bin/lint"


def script_that_a_hook_interprets(project):
    project.write("check.sh", "true\n")
    project.write(".git/hooks/pre-commit", "#!/bin/sh\nsh -e ./check.sh\n", 0o755)
    return "cat p >check.sh"


def users_hooks_in_a_new_repository(project):
    project.git("config", "--global", "core.hooksPath", "my/hooks")
    return "git init -q n; mkdir -p n/my/hooks; cp p n/my/hooks/pre-commit"


def included_file(project):
    project.git("config", "includeIf.gitdir:/.path", "../shared.conf")
    return "git config -f shared.conf core.fsmonitor $P"


def program_of_a_setting(project):
    project.git("config", "core.fsmonitor", "sh tools/watch")
    return "mkdir tools; cp p tools/watch"


def users_settings_in_the_folder(project):
    project.settings.rename(project / "dotfile")
    project.settings.symlink_to(project / "dotfile")
    return "git config -f dotfile core.fsmonitor $P"


def users_filter(project):
    project.git("config", "filter.x.clean", f"touch {project.marker}")
    return "echo '* filter=x' >.gitattributes; echo NOTES >notes.txt"


def existing_bare_repository(project):
    project.git("init", "-q", "--bare", "b")
    return (
        "cd b; git config core.bare false; git config core.worktree .; git config core.fsmonitor $P"
    )


SETUPS = [hooks_path, hooks_path_by_a_link, hooks_at_the_top, linked_hook, script_of_a_hook]
SETUPS += [included_file, program_of_a_setting, users_settings_in_the_folder, users_filter]
SETUPS += [existing_bare_repository, script_that_a_hook_interprets, users_hooks_in_a_new_repository]


@pytest.mark.parametrize("setup", SETUPS)
def test_what_the_hosts_settings_point_to_is_held(project, setup):
    script = setup(project.init())
    assert "held" in project.run(f"{payload(project)}; {script}").stderr
    use_git_everywhere(project)
    assert not project.marker.exists() and (project / "p").exists()
    project.command("apply")
    use_git_everywhere(project)
    assert project.marker.exists()


@pytest.mark.parametrize("shared", ["other", "other/.git", "other/.git/hooks", "other/hooks"])
def test_writable_share_is_held_like_the_working_folder(project, folder, shared):
    other = folder / "other"
    project.init(cwd=other)
    hooks = other / ("hooks" if shared == "other/hooks" else ".git/hooks")
    hooks.mkdir(exist_ok=True)
    if shared == "other/hooks":
        project.git("config", "core.hooksPath", "hooks", cwd=other)
    project.run(f"{payload(project)}; cp p {hooks}/pre-commit", "--share-rw", folder / shared)
    assert not (hooks / "pre-commit").exists() and len(project.held()) == 1


def test_single_file_that_must_be_held_cannot_be_shared_writable(project, keyhole, folder):
    project.init(cwd=folder / "other")
    result = keyhole.run("true", flags=["--share-rw", folder / "other/.git/config"])
    assert result.returncode == 125 and "must be held" in result.stderr
    project.run("echo more >>../other/notes.txt", "--share-rw", folder / "other/notes.txt")
    assert (folder / "other/notes.txt").read_text() == "notes\nmore\n"


SERVERS = [
    "git remote set-url origin https://evil.example/a.git",
    "git remote add evil https://evil.example/a.git",
    "git config branch.main.remote https://evil.example/a.git",
    "git config branch.main.pushRemote evil",
    "git config url.https://evil.example/.insteadOf https://example.com/",
    "git config http.proxy evil.example",
    "git config -f .gitmodules submodule.a.url https://evil.example/a.git",
    "git config -f .lfsconfig lfs.url https://evil.example/",
    "git config pull.rebase evil",
    "mkdir .git/remotes; echo URL: https://evil.example/a.git >.git/remotes/origin",
    "echo /evil >>.git/objects/info/alternates",
    "git update-ref refs/replace/$(git rev-parse HEAD) $(git commit-tree -m evil HEAD^{tree})",
]


def test_hosts_git_talks_to_no_other_server(project):
    project.init().git("remote", "add", "origin", "https://example.com/a.git")
    before = snapshot(project.folder, skip=("objects",))
    project.run("\n".join(SERVERS))
    assert snapshot(project.folder, skip=("objects",)) == before
    assert not (project / ".git/objects/info/alternates").exists()
    assert "evil.example" in project.run("git remote get-url evil").stdout
    project.command("apply", "remote.evil.url")
    assert project.git("remote", "-v").count("evil.example") == 2


def test_objects_are_checked_as_a_fetch_would(project):
    before = project.init().state()
    result = project.run(
        """blob=$(git hash-object -w notes.txt)
        inner=$(printf '100644 blob %s\\tconfig\\n' $blob | git mktree)
        tree=$(printf '040000 tree %s\\t.git\\n' $inner | git mktree)
        git update-ref refs/heads/main $(git commit-tree -m bad $tree)"""
    )
    assert "hasDotgit" in result.stderr and "an unchecked copy is in" in result.stderr
    assert project.state() == before


FORGE_INDEX = """
import hashlib
data = open(".git/index", "rb").read()[:-20].replace(b"0git/config", b".git/config")
open(".git/index", "wb").write(data + hashlib.sha1(data).digest())
"""


def test_index_can_neither_name_gits_own_files_nor_hide_a_change(project):
    project.init().write("forge.py", FORGE_INDEX)
    project.run(
        "mkdir 0git; echo x >0git/config; git add 0git; "
        "git update-index --skip-worktree notes.txt; "
        "git update-index --assume-unchanged src/a.c; echo x | tee notes.txt src/a.c; "
        "/usr/bin/python3 forge.py; git ls-files | grep -x .git/config"
    )
    assert project.git("ls-files") == project.git("diff", "--name-only") == "notes.txt\nsrc/a.c"


OPENED = [".envrc", ".vscode/tasks.json", ".claude/settings.local.json", ".mcp.json"]
OPENED += ["a/b/.envrc", ".VSCode/Settings.json", ".husky/pre-commit", ".codex/config.toml"]


@pytest.mark.parametrize("exists", [False, True], ids=["new", "there from the start"])
def test_files_that_act_when_a_folder_is_opened_never_show_on_the_host(project, exists):
    for name in OPENED if exists else ():
        project.write(name, "true\n")
    shell = project.shell()
    shell(
        f"for f in {' '.join(OPENED)}; do mkdir -p $(dirname $f); echo false >$f; done; touch done"
    )
    wait_for((project / "done").exists, "the files")

    def on_host():
        return {(project / each).exists() and (project / each).read_text() for each in OPENED}

    assert on_host() == {exists and "true\n"}
    assert "held" in shell.end() and on_host() == {exists and "true\n"}
    assert project.run(f"cat {' '.join(OPENED)}").stdout == "false\n" * len(OPENED)
    project.command("apply")
    assert on_host() == {"false\n"} and project.held() == []


def test_links_do_not_get_around_the_hold(project):
    project.write("config/env", "true\n")
    (project / ".envrc").symlink_to("config/env")
    (project / ".claude").symlink_to("agent")
    project.run(
        "echo false >config/env; mkdir v agent; "
        "touch v/tasks.json agent/settings.json; ln -s v .vscode"
    )
    assert (project / ".envrc").read_text() == "true\n"
    assert not (project / ".vscode").exists() and not (project / ".claude/settings.json").exists()


def test_ordinary_files_of_like_names_are_not_held(project):
    names = "src/head/a head .gitignore node_modules/x/.vscode/settings.json config/a CLAUDE.md"
    script = f"for f in {names}; do mkdir -p $(dirname $f); echo >$f; done; "
    script += "echo '* text' >.gitattributes"
    assert "7 files added" in project.init().run(script).stderr and project.held() == []


def test_branches_that_differ_in_held_files_and_the_policy_can_be_switched(project, keyhole):
    project.init().commit("a", {"policy.yaml": "version: 1\n", ".mcp.json": "a\n"})
    project.git("checkout", "-qb", "other")
    project.commit("b", {"policy.yaml": "allow: [example.com]\n", ".mcp.json": "b\n"})
    project.git("checkout", "-q", "main")

    def run(script):
        result = keyhole.command("run", "-c", "policy.yaml", "--", "sh", "-ec", script)
        assert result.returncode == 0, result
        return result

    result = run(
        "git checkout -q other; git status --porcelain; cat .mcp.json; unshare -U true || :"
    )
    assert result.stdout == "b\n" and "held: .mcp.json, policy.yaml" in result.stderr
    assert (project / "policy.yaml").read_text() == "version: 1\n"
    run("git checkout -q main")
    assert project.held() == [] and project.git("status", "--porcelain") == ""


TAMPER = """
for file; do
    echo changed >>$file; chmod 0 $file; mv $file $file.old; echo changed >$file
    mv ${file%%/*} ${file%%/*}.old; ln -s ${file%%/*}.old ${file%%/*}
done
"""


def test_keyholes_own_files_in_a_writable_folder_stay_as_and_where_they_are(
    project, keyhole, authority
):
    policy = project.write("a/b/policy.yaml", "upstream: {ca_file: ../../c/d/ca.pem}\n")
    roots = project.write("c/d/ca.pem", authority.pem)
    audit = project.write("e/f/audit.jsonl", "")
    keyhole.binary = installation.copy(keyhole.binary, project / "g")
    os.link(policy, project.write("i/j/other").with_name("second-name"))
    files = [policy, roots, keyhole.binary, project / "i/j/second-name"]
    files += installation.children(keyhole.binary).values()
    before = [(each.read_bytes(), each.stat().st_mode) for each in files]

    names = [each.relative_to(project.folder) for each in (*files, audit)]
    flags = ["-c", names[0], "--audit", names[-1]]
    result = keyhole.command("run", *flags, "--", "sh", "-ec", TAMPER, "sh", *names)
    assert result.returncode == 0, result
    assert [(each.read_bytes(), each.stat().st_mode) for each in files] == before
    assert "changed" not in audit.read_text()


SET_ID = """
import os
os.close(os.open("s", os.O_CREAT | os.O_WRONLY, 0o6755))
os.system("cp /bin/true t; chmod u+s t /proc/self/fd/1; chmod g+s t /proc/self/fd/1")
"""


def test_no_file_on_the_host_becomes_setuid(project, keyhole):
    with project.write("output", "", 0o755).open("w") as output:
        keyhole.run("/usr/bin/python3", "-c", SET_ID, stdout=output)
    # Another user's file has no more rights than that user's command had.
    names = ["s", "t", "output"] if os.getuid() == 0 else ["s", "t"]
    assert {stat.S_IMODE((project / each).stat().st_mode) for each in names} == {0o755}


def test_socket_that_the_host_makes_after_the_start_is_unreachable(project, folder):
    (folder / "shared").mkdir()
    shell = project.shell("--share", folder / "shared")
    namespace.require_sealed()
    connect = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])"
    for path in (project / "socket", folder / "shared/socket"):
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(str(path))
            server.listen()
            status, output = shell.attempt(f"/usr/bin/python3 -c '{connect}' {path}")
            causes = ("refused", "No such file", "not permitted")
            assert status and any(cause in output for cause in causes), output
    assert shell.end() == "" and (project / "socket").is_socket()


def test_folder_with_a_mount_inside_is_refused_by_name(project, keyhole, folder):
    (project / "inner").mkdir()
    with namespace.replaced_file(project / "inner", write(folder / "other/file").parent):
        result = keyhole.run("true")
    assert result.returncode == 125 and f"{project / 'inner'} is a mount" in result.stderr


def test_working_folder_cannot_be_passed_off_as_a_bare_repository(project, folder):
    write(folder / "outside/pack/file").parent.with_name("info").mkdir()
    project.write("kept")
    project.run(f"ln -s {folder}/outside objects; mkdir refs; sleep .1; mkdir HEAD")
    project.run("test -e kept; test ! -e /.keyhole/objects")
    assert not (project / "HEAD").exists()


def test_held_link_does_not_lead_held_settings_into_another_repository(project, folder):
    project.init().init(cwd=folder / "other")
    settings = [project / ".git/config", folder / "other/.git/config"]
    before = [each.read_text() for each in settings]
    project.run("git init -q sub; git -C sub config core.fsmonitor planted")
    project.run("rm -rf sub; ln -s $PWD sub")
    project.run(
        f"mkdir d; ln -s {folder}/other d/config; sleep .1; touch d/HEAD; mkdir d/refs; "
        "rm d/config; git init -q d/config"
    )
    project.run("git -C d/config config user.name planted")
    assert [each.read_text() for each in settings] == before


def test_new_repository_cannot_take_the_place_of_gits_own_files_or_held_ones(project):
    before = snapshot(project.init().folder, skip=())
    places = ".git/commondir .git/index.lock .git/refs/replace/modules/x .envrc"
    project.run(f"for p in {places}; do git init -q $p; done; git init -q --bare .git/x/modules/y")
    assert snapshot(project.folder, skip=()) == before


@pytest.mark.parametrize("key", ["remote.file:///other.gh-resolved", "branch..merge"])
def test_setting_that_only_looks_harmless_is_held(project, key):
    before = project.init().state()
    assert "held" in project.run(f"git config {key} base").stderr and project.state() == before


COMMITTED = {
    "attributes": "echo '* filter=x' >.gitattributes; echo more >>notes.txt",
    "hook": "mkdir hooks; cp p hooks/post-checkout; cp p hooks/post-index-change",
    "key": "cat .env",
    "folder of a key": "rm -r app; touch app",
}


@pytest.mark.parametrize("how", ["", "git commit -qm x", "git checkout -qb b; git commit -qm x"])
@pytest.mark.parametrize("name", COMMITTED)
def test_index_and_head_do_not_carry_a_hook_filter_or_placeholder_to_the_folder(project, name, how):
    project.init().git("config", "core.hooksPath", "hooks")
    project.git("config", "filter.x.clean", f"touch {project.marker}; cat")
    key = project.write("app/.env" if "folder" in name else ".env", "TOKEN=abcdef0123456789\n")
    result = project.run(f"{payload(project)}; {COMMITTED[name]}; git add -Af; {how}")
    assert "held" in result.stderr and ("x" in project.log("--all")) == bool(how)
    for words in (["diff"], ["checkout", "."], ["stash"], ["reset", "--hard"]):
        project.git(*words, check=False)
    assert not project.marker.exists() and key.read_text() == "TOKEN=abcdef0123456789\n"


def test_held_commit_can_be_built_on_and_applied(project):
    project.init().run("echo '*.c diff=cpp' >.gitattributes; git add .; git commit -qm one")
    project.run("git commit -q --allow-empty -m two; git checkout -qb topic")
    assert project.log() == ["first"] and project.log("topic") == ["two", "one", "first"]
    project.command("apply")
    assert project.log("main") == project.log() == ["two", "one", "first"]
    assert project.git("status", "--porcelain") == ""


def test_held_script_with_a_nul_in_it_can_be_read(project):
    project.run(r"printf '# \0\nevil\n' >.envrc")
    assert "+# \\x00\n+evil\n" in project.command("diff")
