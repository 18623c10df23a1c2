"""The user's instructions, skills and settings reach the sandbox's home, and nothing else does."""

import hashlib
import json
import os
import secrets
import subprocess
import tomllib

import pytest

from lab.first_run import install_agent
from lab.job import output_of

pytestmark = pytest.mark.any_user

# It does not look random, so only the lists of files and keys can keep it out.
PRIVATE = "swordfish"


def write(root, files):
    for name, contents in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(contents if isinstance(contents, str) else json.dumps(contents))


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def texts(home):
    paths = (path for path in home.rglob("*") if path.is_file() and not path.is_symlink())
    return {str(path.relative_to(home)): path.read_text() for path in paths}


def only_home(keyhole):
    [home] = (path for path in (keyhole.state / "homes").iterdir() if path.is_dir())
    return home


def claude(keyhole, script="true", *flags, **options):
    install_agent(keyhole, "claude")
    result = keyhole.run("claude", script, flags=flags, **options)
    assert result.returncode == 0, result
    return result


CODEX_CONFIG = f'''
model = "m"  # {PRIVATE}
developer_instructions = """
Be brief.
[mcp_servers.not_a_table]
"""
notify = ["push", "{PRIVATE}"]
approval_policy = {{ granular = "{PRIVATE}" }}
[mcp_servers.db]
model = "{PRIVATE}"
env = {{ KEY = "{PRIVATE}" }}
note = """
[tui]
theme = "{PRIVATE}"
"""
[projects."/home/{PRIVATE}"]
trust_level = "trusted"
[ "tui" ]
status_line = [
  "model",  # {PRIVATE}
]
[notice.prompts.projects]
"/home/{PRIVATE}" = true
'''


def test_listed_files_and_keys_come_along_for_each_agent(keyhole):
    wanted = {
        ".claude/CLAUDE.md": "a",
        ".claude/commands/deep/b.md": "b",
        ".claude/skills/c/run": "#!/bin/sh\necho ran",
        ".codex/AGENTS.md": "d",
        ".gemini/GEMINI.md": "e",
        ".agents/skills/f/SKILL.md": "f",
    }
    private = """.claude/.credentials.json .claude/history.jsonl .claude/projects/p/memory.md
        .claude/skills/c/.env .claude/skills/c/.cache .claude/skills/c/credentials.json
        .codex/auth.json .codex/sessions/s .gemini/oauth_creds.json .gemini/.env"""
    servers = {"s": {"headers": {"Key": PRIVATE}, "env": {"KEY": PRIVATE}, "args": [PRIVATE]}}
    harmless = ["Bash(npm test:*)", "Bash(gh auth token:*)", "WebFetch(domain:example.com)"]
    forms = ["PGPASSWORD={} psql", "curl -u me:{}", "git clone https://me:{}@h", "x --token {}"]
    random = "a1B2" * 4 + secrets.token_hex(8)
    typed = [f"Bash({form.format(PRIVATE)})" for form in forms] + [f"Bash(x {random})"]
    settings = {
        ".claude/settings.json": {
            "model": "opus",
            "permissions": {"allow": harmless + typed, "additionalDirectories": [PRIVATE]},
            **dict.fromkeys(("env", "apiKeyHelper", "hooks"), {"KEY": PRIVATE}),
        },
        ".claude.json": {
            "theme": "light",
            "mcpServers": servers,
            **dict.fromkeys(("primaryApiKey", "oauthAccount", "projects"), {PRIVATE: {}}),
        },
        ".codex/config.toml": CODEX_CONFIG,
        ".gemini/settings.json": "// A comment.\n"
        + json.dumps({"ui": {"theme": "a//b"}, "mcpServers": servers}),
    }
    write(keyhole.home, {**wanted, **settings, **dict.fromkeys(private.split(), PRIVATE)})
    (keyhole.home / ".claude/skills/c/run").chmod(0o755)

    output_of(keyhole.run("true"))
    claude(keyhole, "true", "--no-settings")
    assert not any(name.startswith((".claude", ".agents")) for name in texts(only_home(keyhole)))

    keyhole.policy.document["presets"] = ["anthropic", "openai", "gemini"]
    script = "~/.claude/skills/c/run >&2; cat /etc/codex/config.toml"
    result = keyhole.run("sh", "-c", script, flags=["--no-secrets"])
    inside = texts(only_home(keyhole))
    assert result.stderr == "ran\n" and wanted.items() <= inside.items()
    assert PRIVATE not in str(inside) + result.stdout
    work = str(keyhole.work)
    assert tomllib.loads(result.stdout) == {
        "model": "m",
        "developer_instructions": "Be brief.\n[mcp_servers.not_a_table]\n",
        "tui": {"status_line": ["model"]},
        "projects": {work: {"trust_level": "trusted"}},
    }
    expected = {"model": "opus", "permissions": {"allow": harmless}}
    assert json.loads(inside[".claude/settings.json"]) == expected
    assert json.loads(inside[".claude.json"])["theme"] == "light"
    assert json.loads(inside[".gemini/settings.json"])["ui"] == {"theme": "a//b"}
    assert json.loads(inside[".gemini/trustedFolders.json"]) == {work: "TRUST_FOLDER"}


def test_changes_go_one_way_and_the_sandboxs_own_files_stay(keyhole):
    claude(keyhole, "mkdir ~/.claude; echo -n old >~/.claude/CLAUDE.md", "--no-settings")
    home = only_home(keyhole)
    write(home, {".claude.json": {"numStartups": 7, "theme": "dark"}})
    files = dict.fromkeys(("CLAUDE.md", "rules/a", "rules/b", "rules/c", "rules/d"), "first")
    settings = {"model": "first", "language": "first", "verbose": True}
    write(keyhole.home / ".claude", {**files, "settings.json": settings})
    write(keyhole.home, {".claude.json": {"theme": "light"}})

    on_host = texts(keyhole.home / ".claude")
    edits = "cd ~/.claude; echo -n own | tee rules/b rules/d; sed -i s/first/own/g settings.json"
    assert "keeps its own ~/.claude/CLAUDE.md" in claude(keyhole, edits).stderr
    assert texts(keyhole.home / ".claude") == on_host
    assert {"numStartups": 7, "theme": "dark"}.items() <= json.loads(
        (home / ".claude.json").read_text()
    ).items()

    settings = {"model": "second", "language": "first"}
    changes = {"rules/a": "second", "rules/b": "second", "settings.json": settings}
    for name in ("rules/a", "rules/b", "rules/c", "rules/d"):
        (keyhole.home / ".claude" / name).rename(keyhole.home / name.replace("/", "-"))
    write(keyhole.home / ".claude", changes)
    assert "CLAUDE.md" not in claude(keyhole).stderr
    inside = texts(home / ".claude")
    assert json.loads(inside.pop("settings.json")) == {"model": "second", "language": "own"}
    assert inside == {"CLAUDE.md": "old", "rules/a": "second", "rules/b": "own", "rules/d": "own"}

    (other := keyhole.folder / "other").mkdir()
    assert "own" not in claude(keyhole, "cat ~/.claude/rules/* ~/.claude/s*", cwd=other).stdout


def test_links_in_the_sandboxs_home_divert_nothing(keyhole):
    write(keyhole.home / ".claude", {"CLAUDE.md": "a", "rules/b": "b", "settings.json": {"tui": 1}})
    victim = keyhole.folder / "victim"
    write(victim, {"file": "{}", "empty": ""})
    records = {"/.claude/rules/empty": "", "/../../../victim/empty": ""}
    plant = f"""mkdir -p ~/.claude ~/.local/state/keyhole-copies; cd ~/.claude
        ln -s {victim}/empty CLAUDE.md; ln -s {victim} rules; ln -s {victim}/file ../.claude.json
        mkfifo settings.json; cd ~/.local/state/keyhole-copies
        echo '{json.dumps({"version": 1, "records": records})}' >claude.json"""
    claude(keyhole, plant, "--no-settings")
    assert "rules is a link" in claude(keyhole).stderr
    (state := only_home(keyhole) / ".claude.json").unlink()
    state.write_text(huge := json.dumps({"a": [{}] * 200_000}))
    claude(keyhole)
    assert state.read_text() == huge
    assert texts(victim) == {"file": "{}", "empty": ""}


def test_the_work_that_a_sandbox_can_leave_for_the_next_start_is_bounded(keyhole):
    claude(keyhole, "true", "--no-settings")
    home, size = only_home(keyhole), 16 << 20
    digest = hashlib.blake2b(bytes(size), digest_size=16).hexdigest()
    records = {f"/large/{number}": digest for number in range(10)}
    write(home, {name[1:]: "" for name in records})
    for path in (home / "large").iterdir():
        os.truncate(path, size)
    write(home, {".local/state/keyhole-copies/claude.json": {"version": 1, "records": records}})

    # Names that are passed over count too.
    write(skills := keyhole.home / ".claude/skills", {"z": "last"})
    for number in range(10_000):
        os.link(skills / "z", skills / f".{number}")

    assert "over 10,000 files" in claude(keyhole).stderr
    assert not (home / ".claude/skills/z").exists()
    assert len(list((home / "large").iterdir())) == 2


def test_links_into_dotfiles_work_and_links_out_of_them_do_not(keyhole):
    dotfiles, skills = keyhole.home / "dotfiles", keyhole.home / ".claude/skills"
    write(dotfiles, {"AGENTS.md": "shared", "skill/SKILL.md": "skill", "settings": {"tui": "x"}})
    write(dotfiles, {"secrets.yaml": PRIVATE})
    write(keyhole.home, {"diary": PRIVATE})
    subprocess.run(["git", "init", "-q"], cwd=dotfiles, check=True)
    link(dotfiles / "claude/CLAUDE.md", "../AGENTS.md")
    link(keyhole.home / ".claude/CLAUDE.md", "../dotfiles/claude/CLAUDE.md")
    link(keyhole.home / ".claude/settings.json", dotfiles / "settings")
    link(skills / "mine", dotfiles / "skill")
    link(skills / "bound", keyhole.policy.secret(value=PRIVATE * 3).file)
    link(skills / "state", keyhole.state)
    planted = {"a": "../../diary", "b": "../secrets.yaml", "c": "../.git", "d": ".", "e": "e"}
    for name, target in planted.items():
        link(dotfiles / "skill" / name, target)

    # A skill that was cloned brings its author's links.
    subprocess.run(["git", "init", "-q", skills / "cloned"], check=True)
    write(keyhole.home, {".claude.json": {"primaryApiKey": PRIVATE}})
    link(skills / "cloned/notes.md", "../../../.claude.json")

    assert "skill/a leads out of its repository" in claude(keyhole).stderr
    assert texts(only_home(keyhole) / ".claude") == {
        "CLAUDE.md": "shared",
        "settings.json": '{"tui": "x"}',
        "skills/mine/SKILL.md": "skill",
    }

    # Once a sandbox has had the agent's folder itself, links in that count for no more.
    claude(keyhole, f"ln -s {keyhole.home}/diary rules", cwd=skills.parent)
    assert (skills.parent / "rules").is_symlink()
    assert PRIVATE not in claude(keyhole, "grep -r . ~/.claude; true").stdout

    # Nor does a copy show what the run hides.
    write(dotfiles, {"AGENTS.md": PRIVATE})
    link(keyhole.home / "moved", dotfiles / "claude")
    options = {"cwd": dotfiles, "env": {"CLAUDE_CONFIG_DIR": str(keyhole.home / "moved")}}
    show = "cat ~/.claude/CLAUDE.md; true"
    assert claude(keyhole, show, "--hide", "AGENTS.md", **options).stdout == ""
    assert claude(keyhole, show, **options).stdout == PRIVATE
