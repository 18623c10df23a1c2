"""`keyhole run`: warnings about keys in the working folder, and about changes to git and policy."""

import os
import re
import subprocess

import pytest

VALUE = "made-up-0123456789abcdefghij"
PRIVATE_KEY = f"-----BEGIN PRIVATE KEY-----\n{VALUE}\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def repository(folder, config=""):
    write(folder, {"HEAD": "ref: refs/heads/main\n", "config": config, "objects/keep": ""})


def warnings(keyhole, script="true"):
    result = keyhole.run("sh", "-ec", script)
    assert result.returncode == 0 and VALUE not in result.stderr, result
    lines = result.stderr.splitlines()
    assert all(line.startswith("keyhole: warning: ") for line in lines), lines
    return [line.removeprefix("keyhole: warning: ") for line in lines]


def changes(keyhole, script):
    lines = warnings(keyhole, script)
    found = [re.fullmatch(r"git .* (\S+) was (\w+).* during the run; .*", line) for line in lines]
    assert all(found), lines
    return dict(match.groups() for match in found)


def test_likely_keys_are_named_and_never_quoted(keyhole):
    files = {
        ".env": f"A={VALUE}",
        "app/.env.production": f"A={VALUE}",
        ".npmrc": f"//npm.example.com/:_authToken={VALUE}\n",
        ".netrc": VALUE,
        ".pypirc": VALUE,
        ".git-credentials": VALUE,
        "deploy/id_ed25519": VALUE,
        "tls.pem": PRIVATE_KEY,
    }
    write(keyhole.work, files)
    assert sorted(line.split()[0] for line in warnings(keyhole)) == sorted(files)


def test_credentials_in_git_configuration_are_named_and_never_quoted(keyhole):
    configs = {
        ".git": f'[remote "origin"]\n\turl = https://me:{VALUE}@example.com/r\n',
        "a/.git": f'[remote "origin"] pushurl = "https://{VALUE}@example.com/r"\n',
        "b/.git": f'[url "https://me:{VALUE}@example.com/"]\n\tinsteadOf = x:\n',
        ".git/modules/c": f"[http]\r\n\textraheader = AUTHORIZATION: basic {VALUE}\r\n",
    }
    for name, config in configs.items():
        repository(keyhole.work / name, config)
    named = sorted(line.split()[0] for line in warnings(keyhole))
    assert named == sorted(f"{name}/config" for name in configs)


def test_harmless_files_and_ordinary_git_work_get_no_warning(keyhole):
    subprocess.run(["git", "init", "-q", keyhole.work], check=True, env=keyhole.environment)
    with open(keyhole.work / ".git/config", "a") as config:
        config.write('[remote "a"]\nurl = ssh://git@example.com:22/a@b\n# url = https://a:b@c\n')
    write(keyhole.work, {f".env.{end}": "A=" for end in ("example", "sample", "template")})
    write(keyhole.work, {".npmrc": "//h/:_authToken=${TOKEN}\n", "ca.pem": "a certificate"})
    write(keyhole.work, {"id_rsa.pub": "public", ".env/bin/python": "a virtual environment"})
    script = """git add -A; git -c user.name=a -c user.email=a@example.com commit -qm a
        cp -p .git/config copy; mv copy .git/config; touch .git/config"""
    assert warnings(keyhole, script) == []


def test_links_out_and_pipes_are_not_read(keyhole):
    write(keyhole.home, {".env": VALUE, "hooks/pre-commit": ""})
    repository(keyhole.work / ".git")
    (keyhole.work / ".env").symlink_to(keyhole.home / ".env")
    (keyhole.work / ".netrc").symlink_to("../home/.env")
    (keyhole.work / "home").symlink_to(keyhole.home)
    (keyhole.work / ".pypirc").symlink_to(".pypirc")
    os.mkfifo(keyhole.work / ".npmrc")
    script = f"rm .git/config; mkfifo .git/config; ln -s {keyhole.home}/hooks .git/hooks"
    assert changes(keyhole, script) == {".git/config": "changed", ".git/hooks": "created"}


def test_changes_are_found_by_content_and_mode_whatever_the_times(keyhole):
    git = keyhole.work / ".git"
    repository(git, "[core]\n\tpager = a\n")
    repository(git / "modules/lib/one")
    write(git, {"hooks/pre-push": "", "hooks/update": "", "info/exclude": ""})
    script = """cd .git; cp -p config was; sed s/a$/b/ was >config; touch -r was config
        chmod +x hooks/pre-push; rm hooks/update; echo x >>modules/lib/one/config
        touch hooks/pre-commit config.worktree info/attributes commondir"""
    assert changes(keyhole, script) == {
        ".git/config": "changed",
        ".git/hooks/pre-push": "changed",
        ".git/hooks/update": "removed",
        ".git/modules/lib/one/config": "changed",
        ".git/hooks/pre-commit": "created",
        ".git/config.worktree": "created",
        ".git/info/attributes": "created",
        ".git/commondir": "created",
    }


def test_files_that_git_is_led_to_are_watched(keyhole):
    work = keyhole.work
    repository(work / ".git", '[core]\nHooksPath = "my"hooks ; why\n[include]\npath = ../more\n')
    repository(work / "a/.git", "[core]\nhooksPath = .husky/_\n")
    write(work, {"myhooks/pre-push": "", "more": "", "a/.husky/pre-push": "", "x": "", "y": ""})
    (work / "myhooks/update").symlink_to("../x")
    (work / "myhooks/commit-msg").symlink_to(work / "y")
    script = "for f in myhooks/pre-push more a/.husky/pre-push x y; do echo x >$f; done"
    assert changes(keyhole, script) == dict.fromkeys(
        ["myhooks/pre-push", ".git/../more", "a/.husky/pre-push", "myhooks/update", "y"], "changed"
    )


def test_new_repositories_and_git_links_get_a_line_each(keyhole):
    write(keyhole.work, {"old/.git": "gitdir: ../a\n"})
    script = """echo 'gitdir: ../b' >old/.git; mkdir file link; echo 'gitdir: ..' >file/.git
        ln -s .. link/.git; git init -qb main deep/er; git init -qb main --bare plain"""
    assert changes(keyhole, script) == {
        "old/.git": "changed",
        **dict.fromkeys(["file/.git", "link/.git", "deep/er/.git", "plain"], "created"),
    }


def test_the_end_of_a_huge_hook_is_watched_without_reading_it(keyhole):
    repository(keyhole.work / ".git")
    write(keyhole.work, {".git/hooks/update": ""})
    os.truncate(keyhole.work / ".git/hooks/update", 1 << 36)
    assert changes(keyhole, "echo >>.git/hooks/update") == {".git/hooks/update": "changed"}


def test_lists_are_cut_short_and_names_stay_text(keyhole):
    repository(keyhole.work / ".git")
    write(keyhole.work, {f".env.\x1b[2J\n{n}": "A=b" for n in range(13)})
    (keyhole.work / ".git/hooks").mkdir()
    script = r"""mkdir -p $(seq -s/ 40); cd .git/hooks
        for n in $(seq 11); do touch "$(printf '\033[2J\n%s' $n)"; done"""
    lines = warnings(keyhole, script)
    assert len(lines) == 23 and all("\\x1b[2J\\x0a" in line for line in lines[:10] + lines[11:21])
    assert lines[10].startswith("and 3 more") and lines[21].startswith("and 1 more")
    assert "not checked" in lines[22]


@pytest.mark.parametrize("addition, count", [("# more\n", 1), ("", 0)])
def test_a_policy_that_changes_during_the_run_is_named(keyhole, addition, count):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    arguments = keyhole.run_arguments("sh", "-c", "echo ready; cat")
    policy = arguments[arguments.index("-c") + 1]
    child = keyhole.start(*arguments, text=True, **pipes)
    assert child.stdout.readline() == "ready\n"
    with open(policy, "a") as file:
        file.write(addition)
    os.utime(policy)
    errors = child.communicate(timeout=60)[1]
    assert child.returncode == 0
    assert errors.count(f"the policy {policy} was changed") == errors.count("\n") == count
