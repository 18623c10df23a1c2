"""git under the github presets, against git-http-backend."""

import os

import pytest

from lab.forge import REMOTE, Forge, git


@pytest.fixture
def forge(programs):
    return Forge(programs)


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


def test_github_write_pushes(programs, forge):
    forge.token = programs.store_key("GITHUB_TOKEN")
    commit = clone_and_commit(programs, "github-write")

    programs.run("git", "-C", "app", "push", preset="github-write")
    assert git("-C", forge.repository, "rev-parse", "main") == commit
