"""Keys in the working folder reach the command as placeholders, and stay whole on the host."""

import os
import re
import signal

import pytest

from lab import HOST, wait_for
from lab.project import files_holding

VALUE = "made-up-0123456789abcdefghij"
OTHER = "made-up-9876543210zyxwvutsrq"
ENV = f"PORT=3000\nTOKEN={VALUE}\nDATABASE_URL=postgres://app:{OTHER}@db.example.com/shop\n"
PRIVATE_KEY = f"-----BEGIN PRIVATE KEY-----\n{VALUE}\n-----END PRIVATE KEY-----\n"
SEARCH = f"! grep -rlsF -e {VALUE[:-1]} -e {OTHER[:-1]} . /etc/gitconfig /.keyhole/objects"


def test_key_files_are_masked_at_any_depth_and_private_keys_hidden(project, folder):
    project.init().write(".env", ENV)
    project.write("a/b/c/.env.production", ENV)
    project.write(".npmrc", f"//npm.example.com/:_authToken={VALUE}\n")
    project.write("deploy/id_ed25519", PRIVATE_KEY)
    project.write("tls.pem", PRIVATE_KEY)
    (project / "a/.env").symlink_to(project.write("a/settings", ENV).name)
    project.write("../shared/.env", ENV)
    script = f"{SEARCH} ../shared; test ! -e tls.pem; git add -An; cat .env"
    result = project.run(script, "--share", folder / "shared")
    unbound = "keyhole-unbound-[A-Z_]+-[0-9a-f]+"
    expected = (
        f"PORT=3000\nTOKEN={unbound}\nDATABASE_URL=postgres://app:{unbound}@db.example.com/shop\n"
    )
    assert re.fullmatch("add 'a/.env'\n" + expected, result.stdout) and result.stderr == ""


@pytest.mark.parametrize("source", ["file", "store"])
def test_policys_secret_gets_its_placeholder_and_works(project, policy, origin, source):
    secret = policy.secret(source=source)
    project.write(".env", f"ANY_NAME={secret.value}\nKEY=outdated-0123456789\nTOKEN={VALUE}\n")
    result = project.run(
        f"""set -a; . ./.env; echo $ANY_NAME $KEY
        curl -so /dev/null -H "Authorization: Bearer $ANY_NAME" -d @.env https://{HOST}/
        curl -s -H "Authorization: Bearer $TOKEN" https://{HOST}/"""
    )
    assert result.stdout.startswith(f"{secret.placeholder} {secret.placeholder}\n")
    assert "secret-not-bound" in result.stdout and "keyhole secret set TOKEN" in result.stderr
    (request,) = origin.requests
    assert request["Authorization"] == f"Bearer {secret.value}"
    assert secret.value.encode() not in request.body and VALUE.encode() not in request.body


def test_logins_in_git_are_masked_and_stay_on_the_host(project):
    url = f"https://x:{VALUE}@example.com/a.git"
    project.init().git("remote", "add", "origin", url)
    project.git("config", "http.extraHeader", f"Authorization: Bearer {OTHER}")
    project.git("update-ref", "-m", f"pull {url}", "--create-reflog", "refs/heads/b", "HEAD")
    project.write(".git/git-crypt/keys/default", OTHER)
    project.git("clone", "-q", "--bare", ".", "mirror.git")
    project.git("remote", "set-url", "origin", url, cwd=project / "mirror.git")
    result = project.run(f"{SEARCH}; git remote -v; git config user.name Other")
    assert "https://x:keyhole-unbound-" in result.stdout
    project.run("git remote set-url origin $(git remote get-url origin)/more")
    project.command("apply", "--force", status=1)
    assert project.git("remote", "get-url", "origin") == url
    assert files_holding(project.keyhole.state, VALUE) == []


def test_tracked_file_shows_only_while_git_has_those_contents(project):
    project.init().commit("example", {".env.test": f"TOKEN={OTHER}\n"})
    project.write(".env", f"TOKEN={VALUE}\n")
    assert OTHER in project.run("cat .env.test; git add -f .env; git commit -qm add").stdout
    project.write(".env.test", f"TOKEN={VALUE}\n")
    assert VALUE not in project.run("cat .env .env.test").stdout


WRECKS = ["echo TOKEN=x >.env", "rm .env", "mv .env moved", "ln -sf notes .env", ": >.env"]
WRECKS += [
    "rm .env; mkdir .env",
    "sed -i s/^TOKEN/PORT/ .env",
    "git clean -qfdx",
    "rm -rf ./*.* .env",
]


@pytest.mark.parametrize("script", WRECKS)
def test_real_values_outlive_the_command_and_apply(project, script):
    project.init().write(".env", ENV)
    project.write("id_rsa", PRIVATE_KEY)
    project.run(f"{script}; echo mine >id_rsa")
    project.command("apply", "--force", status=1)
    assert (project / ".env").read_text() == ENV and (project / "id_rsa").read_text() == PRIVATE_KEY
    assert (
        VALUE not in project.command("diff") and files_holding(project.keyhole.state, VALUE) == []
    )


def test_folder_that_holds_a_key_file_keeps_it_when_deleted(project):
    project.write("app/.env", ENV)
    project.write("app/other")
    assert "kept" in project.run("rm -r app").stderr
    assert os.listdir(project / "app") == [".env"] and project.held() == []


def test_edit_of_a_masked_file_is_held_applied_with_the_real_values_and_undone(project):
    project.write(".env", ENV, 0o600)
    assert "held: .env" in project.run("sed -i s/3000/4000/ .env; echo DEBUG=true >>.env").stderr
    assert (project / ".env").read_text() == ENV
    assert "-PORT=3000\n+PORT=4000\n TOKEN=keyhole-unbound" in project.command("diff")
    project.command("apply")
    assert (project / ".env").read_text() == ENV.replace("3000", "4000") + "DEBUG=true\n"
    assert (project / ".env").stat().st_mode & 0o777 == 0o600
    project.command("undo")
    assert (project / ".env").read_text() == ENV
    assert files_holding(project.keyhole.state, VALUE) == []


def save_by_rename(path, text):
    path.with_name(".env.tmp").write_text(text)
    path.with_name(".env.tmp").rename(path)


def save_with_a_backup(path, text):
    if path.exists():
        path.rename(path.with_name(".env~"))
    path.write_text(text)


def save_in_place(path, text):
    path.write_text(text)


@pytest.mark.parametrize("save", [save_by_rename, save_with_a_backup, save_in_place])
@pytest.mark.parametrize("first", [ENV, "PORT=1\n", None], ids=["keys", "harmless", "absent"])
def test_saving_from_an_editor_does_not_unmask(project, save, first):
    if first:
        project.write(".env", first)
    shell = project.shell()
    shell("(until test -e /tmp/stop; do cat .env .env~ .env.tmp || :; done >/tmp/seen 2>&1 &)")
    for port in range(10):
        save(project / ".env", ENV.replace("3000", f"400{port}"))
        shell.wait_until(f"grep 400{port} .env")
    assert "keyhole-unbound" in (seen := shell("touch /tmp/stop; sort -u /tmp/seen"))
    assert VALUE not in seen and OTHER not in seen and shell.end() == ""
    assert VALUE in (project / ".env").read_text()


def test_key_files_and_repositories_that_the_host_adds_are_covered_too(project):
    shell = project.shell()
    project.write("new/.env.production", ENV)
    project.write("new/id_rsa", PRIVATE_KEY)
    project.init(cwd=project / "clone").git(
        "remote", "add", "origin", f"https://x:{VALUE}@example.com", cwd=project / "clone"
    )
    shell.wait_until(f"grep unbound new/.env.production; test ! -e clone/.git; {SEARCH}")
    shell("rm -r new clone; touch done")
    wait_for((project / "done").exists, "the files")
    shell.end()
    assert (project / "new/id_rsa").exists() and project.log(cwd=project / "clone") == ["first"]


def test_key_file_that_the_host_adds_to_a_held_folder_is_masked(project):
    project.run("mkdir new", "--review")
    shell = project.shell("--review")
    project.write("new/.env", ENV)
    shell.wait_until("grep unbound new/.env")


def test_hide_and_reveal(project, policy):
    hidden = ["secrets/a", "deep/secrets/b", "a.sql", "x/b.sql", "x/y/c", "app/[id]"]
    for name in hidden:
        project.write(name, OTHER)
    project.write("open.sql")
    project.write(".env.test", f"TOKEN={VALUE}\n")
    policy.document["sandbox"] = {"hide": ["secrets/", "*.sql"], "reveal": [".env.test"]}
    flags = ["--hide", "./x/**/c", "--hide", "app/[id]", "--reveal", "open.sql"]
    result = project.run(
        "find . -type f | sort; cat .env.test; rm -r *; mkdir secrets; echo >secrets/a", *flags
    )
    assert result.stdout == f"./.env.test\n./open.sql\nTOKEN={VALUE}\n"
    assert {(project / name).read_text() for name in hidden} == {OTHER}


def test_reveal_follows_no_link_of_the_commands(project):
    project.write(".env", ENV)
    project.run("ln -s .env .env.test; ln -s . config")
    project.run(f"{SEARCH} .env.test", "--reveal", ".env.test", "--reveal", "config/.env")


@pytest.mark.parametrize("pattern", ["", "!a", "*.{a,b}", "/usr/bin/env", "."])
def test_pattern_that_would_hide_nothing_is_refused(keyhole, pattern):
    result = keyhole.run("true", flags=["--hide", pattern])
    assert result.returncode == 125 and "hid" in result.stderr


UNMASKINGS = {
    "a folder in the place of a hidden one": ["mkdir secrets; touch secrets/x"],
    "a file in the place of a folder": [
        "git init -q app; echo x >app/.git/hooks/pre-commit",
        "rm -rf app; touch app",
    ],
    "deleting the link to a key": ["rm .env"],
    "a folder in the place of HEAD": ["rm b/HEAD; mkdir b/HEAD"],
}


@pytest.mark.parametrize("name", UNMASKINGS)
def test_earlier_runs_do_not_take_a_mask_off(project, name):
    project.write("secrets/key", VALUE)
    project.write("app/.env", ENV)
    (project / ".env").symlink_to(project.write("settings", ENV).name)
    project.git("init", "-q", "--bare", "b")
    project.git("remote", "add", "origin", f"https://x:{VALUE}@example.com", cwd=project / "b")
    for script in [*UNMASKINGS[name], SEARCH]:
        project.run(script, "--hide", "secrets")


def test_new_key_file_is_masked_before_a_large_folder_has_been_copied(project):
    shell = project.shell()
    keeper = shell.keeper()
    os.kill(keeper, signal.SIGSTOP)
    shell("mkdir large; cd large; seq 1000 4999 | xargs touch")
    os.kill(keeper, signal.SIGCONT)
    wait_for((project / "large/1000").exists, "the first file")
    project.write("draft", ENV).rename(project / ".env")
    shell.wait_until("grep keyhole-unbound .env")
    masked = float(shell("stat -c %.9Z .env"))
    wait_for((project / "large/4999").exists, "the last file")
    assert masked < (project / "large/4999").stat().st_ctime
    shell.end()


@pytest.mark.parametrize("name", ["both/.env", "both/sub/.env"])
def test_key_file_is_masked_in_a_folder_that_both_sides_make(project, name):
    shell = project.shell()
    os.kill(shell.keeper(), signal.SIGSTOP)
    shell("mkdir -p both/sub")
    project.write(name, ENV)
    os.kill(shell.keeper(), signal.SIGCONT)
    shell.wait_until(f"grep keyhole-unbound {name}")
    shell.end()
    assert (project / name).read_text() == ENV


@pytest.mark.parametrize("inner", ["", "/sub"])
@pytest.mark.not_under("gvisor", reason="a folder that the host moves stays in the guest")
def test_key_file_is_masked_in_a_folder_that_is_swapped_in_as_the_command_writes(project, inner):
    place = f"outer/folder{inner}"
    project.write(f"{place}/file")
    project.write(f"../other{inner}/.env", ENV)
    shell = project.shell()
    (project / place / "file").chmod(0o700)
    shell.touch(f"{place}/../first")
    shell.touch("second")
    os.kill(shell.keeper(), signal.SIGSTOP)
    (project / "outer/folder").rename(project / "../former")
    (project / "../other").rename(project / "outer/folder")
    shell(f"touch {place}/new")
    os.kill(shell.keeper(), signal.SIGCONT)
    shell.wait_until(f"grep keyhole-unbound {place}/.env")
    shell.end()


@pytest.mark.not_under("gvisor", reason="a folder that the host moves stays in the guest")
def test_key_file_is_masked_in_a_folder_that_is_moved_over_an_empty_one(project):
    project.write("folder/file")
    project.write("../other/.env", ENV)
    shell = project.shell()
    shell("rm folder/file")
    shell.touch("later")
    wait_for(lambda: not (project / "folder/file").exists(), "the deletion")
    (project / "../other").rename(project / "folder")
    shell.wait_until("grep keyhole-unbound folder/.env")
    shell.end()
