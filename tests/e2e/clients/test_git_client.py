"""git under the github presets, against git-http-backend."""

import hashlib
import os
import re

import pytest

from lab import http1
from lab.forge import REMOTE, Forge, LargeFiles
from lab.git import IDENTITY, git
from lab.minting import Storage
from lab.github import API, GitHub, json_reply

STORAGE = "github-cloud.githubusercontent.com"


@pytest.fixture
def forge(programs):
    return Forge(programs, API, STORAGE)


def clone_and_commit(programs, preset):
    """The commit is larger than git's buffer, so that a push probes first and then sends chunks."""
    programs.run("git", "clone", REMOTE, preset=preset)
    clone = programs.keyhole.work / "app"
    assert (clone / "README").read_text() == "hello\n"
    (clone / "noise").write_bytes(os.urandom(2 * 1024 * 1024))
    git("-C", clone, "add", ".")
    git("-C", clone, "commit", "--quiet", "--message=Add noise")
    return git("-C", clone, "rev-parse", "HEAD")


@pytest.mark.parametrize("has_token", [False, True], ids=["anonymous", "token"])
def test_github_clones_and_shows_why_it_does_not_push(programs, forge, has_token):
    forge.token = programs.store_key("GITHUB_TOKEN") if has_token else None
    clone_and_commit(programs, "github")

    output = programs.run("sh", "-c", "git -C app push; test $? = 128", preset="github")
    assert "remote: keyhole" in output and "not-allowed" in output
    assert not any("receive-pack" in target for target in forge.origin.targets)


def test_github_write_pushes_to_its_own_branches_of_the_origin(programs, keyhole, forge):
    forge.token = programs.store_key("GITHUB_TOKEN")
    github, work = GitHub(forge.origin), keyhole.work
    for branch in ("topic", "release"):
        git("-C", forge.repository, "branch", branch)
    git("clone", "--quiet", "--branch=topic", forge.repository, work)
    git("-C", work, "remote", "set-url", "origin", REMOTE)
    (work / "noise").write_bytes(os.urandom(2 * 1024 * 1024))
    git("-C", work, "add", ".")

    def push(*targets, flags=()):
        """Pushes a new commit to each. Returns those that took it, and all that was printed."""
        git("-C", work, "commit", "--quiet", "--allow-empty", "--message=More")
        script = 'for each; do git push -q $each 2>&1 && echo "took $each"; done'
        flags = ["--preset", "github-write", *flags]
        result = keyhole.run("sh", "-c", script, "sh", *targets, flags=flags)
        return re.findall(r"(?m)^took (.*)", result.stdout), result.stdout + result.stderr

    topic, new, main = "origin topic", "origin HEAD:refs/heads/new", "origin HEAD:main"
    others = ("origin HEAD:release", "origin HEAD:refs/tags/v1", "origin :topic")
    taken, output = push(topic, new, main, *others, "git@github.com:acme/other HEAD")
    assert taken == [topic, new]
    assert "keyhole run --push refs/heads/main" in output
    assert "to allow it: --push 'refs/heads/main'" in output
    assert "--preset 'github-write=acme/other'" in output
    assert not any("other" in target for target in forge.origin.targets)

    # origin/HEAD is stale now.
    github.app["defaultBranchRef"] = {"name": "topic"}
    assert push(topic, new, main, flags=["--push", "main"])[0] == [new, main]
    assert git("-C", forge.repository, "rev-parse", "main") == git("-C", work, "rev-parse", "HEAD")
    github.app["defaultBranchRef"] = {"name": "new"}
    assert push(topic, new)[0] == [topic]
    github.repositories.clear()
    taken, output = push(topic)
    assert taken == [] and "GitHub did not say which branch is the default" in output

    # An empty repository has a null there, and so has an answer that is only part of one.
    answer = {"data": {"repository": {"defaultBranchRef": None}}}
    forge.origin.routes["/graphql"] = json_reply(answer)
    assert push(topic)[0] == [topic]
    forge.origin.routes["/graphql"] = json_reply({**answer, "errors": [{"type": "FORBIDDEN"}]})
    assert push(topic)[0] == []


def test_github_downloads_a_large_file_from_the_storage_host(programs, keyhole, forge):
    forge.token = programs.store_key("GITHUB_TOKEN")
    oid = hashlib.sha256(b"large").hexdigest()
    path = f"/alambic/media/1/{oid[:2]}/{oid[2:4]}/{oid}"
    actions = {"download": {"href": f"https://{STORAGE}{path}?X-Amz-Signature=0"}}
    LargeFiles(forge).offer = lambda _, item: {**item, "authenticated": True, "actions": actions}
    forge.origin.routes[path] = http1.reply(b"large")
    git("init", "--quiet", keyhole.work)
    git("-C", keyhole.work, "remote", "add", "origin", REMOTE)
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize 5\n"
    programs.write("pointer", pointer)
    programs.run("sh", "-c", "git lfs smudge <pointer >file", preset="github")
    assert (keyhole.work / "file").read_text() == "large"


def test_git_logs_in_with_the_settings_of_gemini_clis_shell_tool(programs, keyhole, forge):
    forge.token = programs.store_key("GITHUB_TOKEN")
    settings = """
        GIT_CONFIG_NOSYSTEM=1 GIT_CONFIG_GLOBAL=/dev/null GIT_ASKPASS= GIT_TERMINAL_PROMPT=0
        GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=credential.helper GIT_CONFIG_VALUE_0=
    """
    clone = ("git", "-c", "color.ui=never", "clone", "git@github.com:acme/app.git")
    programs.run("env", *settings.split(), *clone, preset="github")
    assert (keyhole.work / "app/README").read_text() == "hello\n"


def test_github_write_uploads_large_files_to_its_own_repository_only(programs, keyhole):
    bucket = "github-cloud.s3.amazonaws.com"
    forge = Forge(programs, bucket, "lfs.github.com")
    forge.token = programs.store_key("GITHUB_TOKEN")
    storage = Storage(
        forge,
        upload=f"https://{bucket}/alambic/media/1/{{}}?actor_id=1&key_id=0",
        verify="https://lfs.github.com/acme/app/objects/{}/verify",
        download="https://github.com/acme/app/raw/lfs/{}",
    )
    script = f"""
        git clone -q {REMOTE} . && git switch -qc large
        git lfs install --local && git lfs track file
        echo large >file && git add . && git {" ".join(IDENTITY)} commit -qm Add
        GIT_TRACE=1 git lfs push origin large
        rm -r .git/lfs/objects && git lfs fetch && cat .git/lfs/objects/*/*/*
        try() {{ curl -so /dev/null -w ' %header{{keyhole-reason}}' -d x "$@"; }}
        try -X PUT -H 'Authorization: AWS4-HMAC-SHA256 theirs' https://{bucket}/alambic/media/2/a
        try -X PUT 'https://{bucket}/alambic/media/2/a?X-Amz-Signature=theirs'
        try -u "a:$GH_TOKEN" https://github.com/stranger/app.git/info/lfs/objects/batch
    """
    output = programs.run("sh", "-ec", script, preset="github-write=acme/app")
    assert output.endswith("large\n foreign-credential foreign-credential denied"), output
    assert list(storage.objects.values()) == [b"large\n"] and storage.verified == [*storage.objects]
    assert "keyhole-capture-" in output and not any(each in output for each in storage.issued)
