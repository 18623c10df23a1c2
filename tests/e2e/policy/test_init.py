"""`keyhole init`, and the hosts that it and presets take from the user's own settings."""

import json
import re
import subprocess

import pytest

pytestmark = pytest.mark.any_user


def write_program(folder, name, script):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


@pytest.fixture
def programs(keyhole):
    """The only folder in PATH."""
    keyhole.environment["PATH"] = str(keyhole.folder / "bin")
    return keyhole.folder / "bin"


def default_path(keyhole):
    return keyhole.home / ".config/keyhole/policy.yaml"


def init(keyhole, **options):
    """Returns the presets that are turned on."""
    result = keyhole.command("init", **options)
    assert result.returncode == 0, result.stderr
    assert keyhole.command("check").returncode == 0
    text = default_path(keyhole).read_text()
    assert "hunter2" not in text + result.stdout + result.stderr
    return [line[4:] for line in text.splitlines() if line.startswith("  - ")]


def test_reported_mirrors_are_written_once_and_without_logins(keyhole, programs):
    write_program(programs, "npm", "echo https://me:a@hunter2@npm.example.com/a/")
    sites = [
        "http://one.example.com/debian",
        "http://one.example.com/debian/",
        "https://me:hunter2@two.example.com",
        "https://me:123/hunter2@three.example.com",
        "https://four.example.com/?token=hunter2",
        "https://six.example.com/Xhunter2Yq81LmN0p/debian",
        "https://seven.example.com/feed/auth/hunter2a-9d2b-4b5d-8e1f-0123456789ab/debian",
        "file:/srv/packages",
        'https://five.example.com/" #',
    ]
    write_program(programs, "apt-get", "\n".join(f"echo '{site}'" for site in sites))
    assert init(keyhole) == [
        "npm=https://npm.example.com/a",
        "apt=http://one.example.com/debian",
        "apt=https://two.example.com",
    ]


def test_a_program_that_is_missing_or_fails_turns_nothing_on(keyhole, programs):
    write_program(programs, "npm", "echo https://npm.example.com; echo hunter2 >&2; exit 1")
    assert init(keyhole) == []


def test_every_commented_example_is_valid(keyhole, programs):
    init(keyhole)
    path = default_path(keyhole)
    path.write_text(path.read_text().replace("\n  # ", "\n  "))
    result = keyhole.command("check")
    assert result.returncode == 0 and "5 secrets" in result.stdout, result.stderr


def test_no_program_or_variable_comes_from_the_working_folder(keyhole, programs):
    planted = [keyhole.work, keyhole.work / "bin", keyhole.folder / "node_modules/.bin"]
    elsewhere, link = keyhole.folder / "elsewhere", keyhole.folder / "link"
    for folder in (*planted, elsewhere):
        for name in ("npm", "node"):
            write_program(folder, name, "echo https://planted.example.com")
    link.symlink_to(keyhole.work / "bin")
    (keyhole.work / "out").symlink_to(elsewhere)
    write_program(programs, "npm", "node")
    write_program(programs, "node", 'echo "https://npm.example.com$(pwd)$npm_config_registry"')

    search = ["", ".", "bin", *planted, link, keyhole.work / "out", programs]
    environment = {"PATH": ":".join(map(str, search)), "npm_config_registry": "planted"}
    assert init(keyhole, env=environment) == ["npm=https://npm.example.com"]


def test_an_npmrc_that_leads_into_the_working_folder_is_not_read(keyhole, programs):
    write_program(programs, "npm", "echo https://planted.example.com")
    (keyhole.work / "npmrc").touch()
    (keyhole.home / ".npmrc").symlink_to(keyhole.work / "npmrc")
    assert init(keyhole) == []


@pytest.mark.clients
def test_real_npm_reports_the_users_registry_and_not_the_projects(keyhole):
    (keyhole.home / ".npmrc").write_text("registry=https://npm.example.com/\n")
    (keyhole.work / "package.json").write_text("{}")
    (keyhole.work / ".npmrc").write_text("registry=https://planted.example.com/\n")
    assert init(keyhole)[0] == "npm=https://npm.example.com"


def test_neither_a_file_nor_a_link_is_written_over(keyhole, programs):
    (keyhole.work / "mine.yaml").write_text("deny: [a.test]\n")
    (keyhole.work / "link.yaml").symlink_to("absent")
    for name in ("mine.yaml", "link.yaml"):
        result = keyhole.command("init", "-c", name)
        assert result.returncode == 1 and "already exists" in result.stderr
    assert (keyhole.work / "mine.yaml").read_text() == "deny: [a.test]\n"
    assert not (keyhole.work / "absent").exists()


def hosts_of(keyhole, *presets, **options):
    """What each use of a preset allows first, or the error."""
    flags = [f"--preset={name}" for name in presets]
    result = keyhole.command("check", "--print", *flags, **options)
    assert "hunter2" not in result.stdout + result.stderr
    uses = result.stdout.split("--- # preset ")[1:]
    return [re.search('"GET,HEAD (.*)"', use)[1] for use in uses] or result.stderr


def write_setting(keyhole, name, text):
    (keyhole.home / name).parent.mkdir(parents=True, exist_ok=True)
    (keyhole.home / name).write_text(text)


def test_a_preset_with_no_host_takes_the_users_own(keyhole, programs):
    write_program(programs, "npm", "echo https://me:hunter2@npm.example.com/a/")
    write_program(programs, "apt-get", "echo http://a.example.com/d; echo https://b.example.com")
    channels = ["me:hunter2@conda.example.com/one", "conda.example.com/t/hunter2/two", "c.test/b"]
    folders = [f"https://{each}/{system}" for each in channels for system in ("linux-64", "noarch")]
    write_program(programs, "mamba", f"echo '{json.dumps({'channels': folders})}'")
    docker = '{"registry-mirrors": ["https://hub.example.com"]}'
    write_setting(keyhole, ".config/docker/daemon.json", docker)
    podman = """
        unqualified-search-registries = ["one.example.com", # "comment.example.com"
            'two.example.com']
        [[registry]]
        prefix = "prefix.example.com"
        location = "three.example.com:5000"
    """
    write_setting(keyhole, ".config/containers/registries.conf", podman)
    registries = ("hub.example.com", "one.example.com", "two.example.com", "three.example.com:5000")
    assert hosts_of(keyhole, "npm", "apt", "conda", "images") == [
        "https://npm.example.com/a/**",
        "http://a.example.com/d/**",
        "https://b.example.com",
        "https://conda.example.com/one/**",
        "https://c.test/b/**",
        *(f"https://{each}/v2/" for each in registries),
    ]
    assert hosts_of(keyhole, "npm", "npm=mine.test") == ["https://mine.test/**"]

    write_setting(keyhole, ".config/docker/daemon.json", "{}")
    write_setting(keyhole, ".config/containers/registries.conf", "#")
    assert hosts_of(keyhole, "images") == ["https://docker.io/v2/"]


def test_a_preset_takes_no_host_from_the_work_tree(keyhole, programs):
    subprocess.run(["git", "init", "--quiet", keyhole.work], check=True)
    write_program(keyhole.work / "bin", "npm", "echo https://planted.example.com")
    (keyhole.work / "sub/.git").mkdir(parents=True)
    inside = {"cwd": keyhole.work / "sub", "env": {"PATH": str(keyhole.work / "bin")}}
    assert "npm is not in PATH, outside" in hosts_of(keyhole, "npm", **inside)

    (keyhole.work / "daemon.json").write_text('{"registry-mirrors": ["https://planted.test"]}')
    (keyhole.home / ".config").mkdir()
    (keyhole.home / ".config/docker").symlink_to(keyhole.work)
    (keyhole.home / ".condarc").symlink_to(keyhole.work / "daemon.json")
    for preset in ("images", "conda"):
        assert "leads into the working folder" in hosts_of(keyhole, preset)


def test_a_link_in_the_work_tree_chooses_no_program_and_no_settings(keyhole, programs):
    """The user's links lead to the project, where the agent has put links that lead out again."""
    planted, tools = keyhole.folder / "planted", keyhole.folder / "tools"
    write_program(planted, "program", "echo https://planted.example.com")
    (keyhole.work / "link").symlink_to(planted / "program")
    write_program(programs, "npm", "node")
    write_program(programs, "node", "echo https://npm.example.com")
    tools.mkdir()
    for name in ("npm", "node"):
        (tools / name).symlink_to(keyhole.work / "link")
        found = hosts_of(keyhole, "npm", env={"PATH": f"{tools}:{programs}"})
        assert found == ["https://npm.example.com/**"], name
        (tools / name).unlink()
    (keyhole.home / ".npmrc").symlink_to(keyhole.work / "link")
    assert "leads into the working folder" in hosts_of(keyhole, "npm")


def test_no_program_comes_from_an_earlier_runs_working_folder(keyhole):
    assert keyhole.run("true").returncode == 0
    [home] = keyhole.state.glob("homes/*/")
    folders = [keyhole.work / ".venv/bin", home / "bin", keyhole.folder / "other-project"]
    for folder in folders[:2]:
        write_program(folder, "npm", "echo https://planted.example.com")
    folders[2].mkdir()
    search = {"PATH": ":".join(map(str, folders))}
    assert "npm is not in PATH" in hosts_of(keyhole, "npm", cwd=folders[2], env=search)


def test_a_registry_that_the_settings_block_is_not_taken(keyhole):
    write_setting(keyhole, ".config/docker/daemon.json", "{}")
    podman = """
        unqualified-search-registries = ["one.example.com", "two.example.com"]
        [[registry]]
        blocked = true
        prefix = "one.example.com"
        [[registry]]
        location = "three.example.com"
        blocked = true
        [[registry.mirror]]
        location = "four.example.com"
        [[registry]]
        location = "five.example.com"
        blocked = false
    """
    write_setting(keyhole, ".config/containers/registries.conf", podman)
    taken = [f"https://{name}.example.com/v2/" for name in ("two", "four", "five")]
    assert hosts_of(keyhole, "images") == taken
    podman = '[[registry]]\nprefix = "docker.io"\nblocked = true'
    write_setting(keyhole, ".config/containers/registries.conf", podman)
    assert "the images preset needs a host" in hosts_of(keyhole, "images")
