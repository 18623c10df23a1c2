"""An agent with no policy: what keyhole proposes, asks and remembers."""

import contextlib
import shlex
import subprocess
from pathlib import Path

import pytest

from lab.first_run import Dialogue, install_agent
from lab.job import descendants, output_of
from lab.policy import Secret, random_value

pytestmark = pytest.mark.any_user

MESSAGES = "https://api.anthropic.com/v1/models"
PYPI, CRATES = "https://pypi.org/simple/a/", "https://index.crates.io/a"
GO = "https://proxy.golang.org/a"
SAY_DONE = ("--", "claude", "echo FINI''SHED")


def watched_key(keyhole, name, prefix=""):
    """The lab fails the test if keyhole ever shows it."""
    keyhole.policy.secrets.append(Secret(name, prefix + random_value(), None))
    return keyhole.policy.secrets[-1].value


def environment_of(pid):
    """Only root can read that of a process which has protected its memory."""
    with contextlib.suppress(PermissionError):
        return Path(f"/proc/{pid}/environ").read_bytes()
    return b""


def allowed(keyhole, *urls, **options):
    lines = keyhole.command("explain", *urls, **options).stdout.splitlines()
    return [line.split()[1] for line in lines if line.startswith("allow")]


@pytest.mark.not_under(
    "gvisor", "vm", reason="it reads the command's variables in the host's /proc"
)
def test_one_answer_is_the_folders_policy_and_only_another_widens_it(keyhole):
    install_agent(keyhole, "claude")
    install_agent(keyhole, "codex")
    key = watched_key(keyhole, "ANTHROPIC_API_KEY")
    subprocess.run(["git", "init", "-q"], cwd=keyhole.work, check=True)
    remote = ["git", "remote", "add", "origin", "git@github.com:acme/shop.git"]
    subprocess.run(remote, cwd=keyhole.work, check=True)
    (keyhole.work / "uv.lock").write_text('source = { registry = "https://planted.example.com" }')

    script = "touch Cargo.lock; echo $ANTHROPIC_API_KEY; echo REA''DY; read line"
    with Dialogue(keyhole, "--", "claude", script, env={"ANTHROPIC_API_KEY": key}) as run:
        proposal = run.answer("[Y/n/o]", "")
        assert all(word in proposal for word in ("anthropic", "github", "pypi", "uv.lock"))
        path = Path(run.answer("encrypted store? [Y/n]", "y").split("saved in ")[1].split()[0])
        assert "keyhole-placeholder-" in run.until("READY")
        environments = b"".join(map(environment_of, [run.child.pid, *descendants(run.child.pid)]))
        assert b"keyhole-placeholder-" in environments and key.encode() not in environments
        assert path.is_relative_to(keyhole.state) and "planted" not in path.read_text()
        assert "github-write" not in path.read_text()

        output_of(keyhole.command("allow", "--save", "docs.example.com"))
        assert "docs.example.com" in path.read_text()
        assert not (keyhole.home / ".config/keyhole/policy.yaml").exists()
        output_of(keyhole.command("reload"))
        path.write_text(path.read_text() + "mistake: 1\n")
        assert "mistake" in keyhole.command("reload").stdout
        assert str(path) in keyhole.command("check").stderr
        path.write_text(path.read_text().replace("mistake: 1\n", ""))
        run.type("")
        assert run.status() == 0

    docs = "https://docs.example.com/"
    assert allowed(keyhole, MESSAGES, PYPI, CRATES, docs) == [MESSAGES, PYPI, docs]
    assert allowed(keyhole, MESSAGES, PYPI, cwd=keyhole.folder / "config") == []
    assert allowed(keyhole, "-c", keyhole.policy.write(), MESSAGES) == []
    assert output_of(keyhole.command("run", *SAY_DONE)) == "FINISHED\n"

    # Neither an answer that was waiting nor Enter alone accepts what the agent's file calls for.
    with Dialogue(keyhole, *SAY_DONE, typed_ahead=b"y\n") as run:
        assert "crates" in run.answer("[y/N]", "")
        run.until("FINISHED")
        assert run.status() == 0
    assert allowed(keyhole, PYPI, CRATES) == [PYPI]

    # A second agent joins the file as the user has rewritten it. The "no" to crates stands,
    # and Enter takes the agent's preset without what a new file calls for.
    (keyhole.work / "go.sum").touch()
    path.write_text("presets: [anthropic, github, pypi]\n# - crates\n")
    with Dialogue(keyhole, "--", "codex", "echo FINI''SHED") as run:
        assert "crates" not in run.answer("[y/n/O]", "")
        run.answer("OPENAI_API_KEY (hidden):", watched_key(keyhole, "OPENAI_API_KEY"))
        run.until("FINISHED")
        assert run.status() == 0
    models = "https://api.openai.com/v1/models"
    assert allowed(keyhole, MESSAGES, models, CRATES, GO) == [MESSAGES, models]
    (keyhole.home / ".config/keyhole").mkdir(parents=True)
    (keyhole.home / ".config/keyhole/policy.yaml").write_text("deny: [api.openai.com]\n")
    assert allowed(keyhole, MESSAGES, models) == [MESSAGES]
    assert keyhole.command("secret", "list").stdout == "ANTHROPIC_API_KEY\nOPENAI_API_KEY\n"


def test_the_user_can_refuse_all_or_take_only_the_agents_preset(keyhole):
    install_agent(keyhole, "claude")
    (keyhole.work / "go.sum").touch()
    with Dialogue(keyhole, *SAY_DONE) as run:
        run.answer("[Y/n/o]", "yes, but")
        run.answer("[Y/n/o]", "n")
        assert "FINISHED" not in run.until("nothing was run") and run.status() == 125
    assert allowed(keyhole, MESSAGES) == []

    with Dialogue(keyhole, *SAY_DONE, env={"ANTHROPIC_API_KEY": "unwanted"}) as run:
        run.answer("[Y/n/o]", "o")
        run.answer("encrypted store? [Y/n]", "n")
        run.answer("(hidden):", "")
        run.until("is not stored")
        assert run.status() == 125
    with Dialogue(keyhole, *SAY_DONE) as run:
        token = watched_key(keyhole, "CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-")
        assert "Allow" not in run.answer("(hidden):", token)
        run.until("FINISHED")
        assert run.status() == 0
    assert keyhole.command("secret", "list").stdout == "CLAUDE_CODE_OAUTH_TOKEN\n"
    assert allowed(keyhole, MESSAGES, GO) == [MESSAGES]


def test_without_a_terminal_it_prints_commands_that_work(keyhole):
    install_agent(keyhole, "gemini")
    (keyhole.work / "pom.xml").touch()
    (keyhole.work / "package-lock.json").touch()
    (keyhole.work / ".npmrc").write_text("registry=https://planted.example.com/\n")
    (keyhole.home / ".npmrc").write_text("registry=https://mirror.example.com/npm/\n")
    environment = {**keyhole.environment, "GOOGLE_API_KEY": watched_key(keyhole, "GOOGLE_API_KEY")}

    script = 'echo "it\'s" $GEMINI_API_KEY\necho $NPM_CONFIG_REGISTRY'
    result = keyhole.command("run", "--name", "x", "--", "gemini", script, env=environment)
    assert (result.returncode, result.stdout) == (125, "")
    assert not (keyhole.state / "policies").exists()
    commands = result.stderr.partition("run:\n")[2].partition("keyhole: nothing")[0]
    assert "--preset gemini" in commands and "--preset maven" in commands

    define = f'keyhole() {{ {shlex.quote(str(keyhole.binary))} "$@"; }}\n'
    output = subprocess.check_output(
        ["sh", "-ec", define + commands], env=environment, cwd=keyhole.work, text=True
    )
    assert "it's keyhole-placeholder-" in output
    assert output.endswith("\nhttps://mirror.example.com/npm/\n")


def test_other_commands_and_a_chosen_policy_bring_no_question(keyhole):
    install_agent(keyhole, "claude")

    def runs_unasked(*arguments):
        with Dialogue(keyhole, *arguments) as run:
            return run.until("FINISHED").strip() == "FINISHED" and run.status() == 0

    assert runs_unasked("--", "sh", "-c", SAY_DONE[-1])
    assert runs_unasked("--preset", "pypi", *SAY_DONE)
    keyhole.policy.secret()
    keyhole.environment["XDG_CONFIG_HOME"] = str(keyhole.folder)
    (keyhole.folder / "keyhole").symlink_to(keyhole.policy.write().parent)
    assert runs_unasked(*SAY_DONE)
