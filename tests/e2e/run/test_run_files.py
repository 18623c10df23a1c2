"""What `keyhole run` shows of the host's files, and what it keeps out of reach."""

import os
import shlex
import shutil
import socket
import subprocess

import pytest

from lab import namespace

SYSTEM_PATH = "/usr/bin:/bin"
# Any folder of the system's allowlist would do.
SYSTEM_FOLDER = "/etc/ld.so.conf.d"


def shell(keyhole, script, *arguments, **options):
    result = keyhole.run("sh", "-c", script, "sh", *arguments, **options)
    assert result.returncode == 0, result
    return result.stdout


def readable(keyhole, *paths, **options):
    script = 'for path; do cat "$path" >/dev/null 2>&1 && echo "$path"; done; true'
    return shell(keyhole, script, *paths, **options).splitlines()


def refusal(keyhole, *flags, **options):
    result = keyhole.run("echo", "ran", flags=flags, **options)
    assert (result.returncode, result.stdout) == (125, ""), result
    return result.stderr


def write(path, text="text", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def program(path):
    return write(path, "#!/bin/sh\necho ran\n", 0o755)


def link(path, destination):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(destination)
    return path


@pytest.fixture(autouse=True)
def public_by_default():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


# Programs


def test_toolchains_run_by_name_read_only_and_without_credentials(keyhole):
    home = keyhole.home
    folders = [".nvm/versions/node/v22/bin", ".pyenv/shims", ".pyenv/versions/3.12/bin"]
    folders += [".cargo/bin", ".rustup/toolchains/stable/bin", ".volta/bin", ".bun/bin"]
    folders += [".asdf/shims", "go/bin", ".local/bin"]
    names = [program(home / each / f"tool{index}").name for index, each in enumerate(folders)]
    linked = [".local/share/claude/versions/a", ".local/share/uv/tools/b/bin/b", "src/c"]
    names += [link(home / ".local/bin" / each[-1], program(home / each)).name for each in linked]
    path = ":".join([*(str(home / each) for each in folders), SYSTEM_PATH])
    script = """for name; do "$name"; ! (: >>"$(command -v "$name")") 2>/dev/null || exit; done
        >~/.cargo/x"""
    assert shell(keyhole, script, *names, env={"PATH": path}) == "ran\n" * len(names)

    private = [".cargo/credentials.toml", ".cargo/config.toml", ".nvm/versions/node/v22/etc/npmrc"]
    private += [".nvm/.npmrc", ".pyenv/versions/3.12/pip.conf", ".local/share/uv/credentials/x"]
    private += [".local/share/keyrings/login", ".claude/.credentials.json", "src/.env"]
    assert readable(keyhole, *(write(home / each) for each in private)) == []


def test_toolchain_is_found_where_its_variable_says(keyhole, folder):
    program(folder / "py [1]/shims/tool")
    outside = {"PYENV_ROOT": str(folder / "py [1]"), "CARGO_HOME": str(folder / "cargo")}
    script = '"$PYENV_ROOT/shims/tool"; echo "${CARGO_HOME-unset}"'
    assert shell(keyhole, script, env=outside) == "ran\nunset\n"


def test_toolchain_runs_when_the_home_is_named_through_a_link(keyhole, folder):
    program(keyhole.home / ".cargo/bin/tool")
    alias = link(folder / "alias", "home")
    outside = {"HOME": str(alias), "PATH": f"{alias}/.cargo/bin:{SYSTEM_PATH}"}
    assert shell(keyhole, "tool", env=outside) == "ran\n"


def test_link_among_programs_drags_in_neither_the_home_nor_a_key(keyhole):
    home = keyhole.home
    key = write(home / ".ssh/id", mode=0o700)
    links = [link(home / ".local/bin/key", key), link(home / ".local/bin/home", home) / ".ssh/id"]
    links += [link(home / ".cargo/bin", key.parent) / "id", link(home / "bin", home) / ".ssh/id"]
    assert readable(keyhole, key, *links) == []


def test_link_that_the_command_could_have_made_shows_no_programs(keyhole, folder):
    hidden = program(folder / "hidden/bin/tool")
    link(keyhole.home / ".cargo", link(keyhole.work / "cargo", folder / "hidden"))
    assert readable(keyhole, keyhole.home / ".cargo/bin/tool", hidden) == []


def test_toolchains_variable_shows_nothing_through_a_link_in_the_working_folder(keyhole, folder):
    hidden = write(folder / "hidden/lib/key")
    outside = {"NPM_CONFIG_PREFIX": str(link(keyhole.work / "prefix", folder / "hidden"))}
    assert readable(keyhole, hidden, env=outside) == []


def test_link_in_the_sandboxs_home_cannot_divert_a_toolchain(keyhole):
    shell(keyhole, "ln -s /tmp ~/.cargo")
    program(keyhole.home / ".cargo/bin/tool")
    assert "link in the way" in refusal(keyhole)


def test_public_packages_in_opt_run(keyhole, folder):
    program(folder / "opt/public/tool")
    program(folder / "opt/private/tool").parent.chmod(0o700)
    with namespace.replaced_file("/opt", folder / "opt"):
        assert shell(keyhole, "/opt/public/tool; ls /opt") == "ran\npublic\n"


@pytest.mark.parametrize("place", ["it's here/tool", "tool", "linked/tool"])
def test_hidden_command_runs_with_the_share_that_the_error_names(keyhole, place):
    tool = keyhole.home / place
    link(tool, program(keyhole.home / "real/tool")) if "linked" in place else program(tool)
    outside = {"PATH": f"{tool.parent}:{SYSTEM_PATH}"}
    result = keyhole.run("tool", env=outside)
    assert result.returncode == 127
    flags = shlex.split(result.stderr[result.stderr.index("--share") :])
    assert keyhole.run("tool", flags=flags, env=outside).stdout == "ran\n"


def test_policy_adds_shares(keyhole, policy, folder):
    write(keyhole.home / "notes/file", "shared")
    (folder / "output").mkdir()
    policy.document["sandbox"] = {"share": ["~/notes"], "share_rw": ["../output"]}
    shell(keyhole, "cp ~/notes/file ../output && ! touch ~/notes/new")
    assert (folder / "output/file").read_text() == "shared"


# What keyhole itself depends on


@pytest.mark.parametrize("way", ["direct", "link", "chain"])
def test_default_policy_that_the_command_could_make_is_refused(keyhole, folder, way):
    place = keyhole.work / "missing"
    if way == "chain":
        link(place, folder / "elsewhere")
    if way != "direct":
        place = link(folder / "alias", place)
    outside = {"XDG_CONFIG_HOME": str(place)}
    assert f"the default policy ({place}/keyhole/policy.yaml)" in refusal(keyhole, env=outside)
    shell(keyhole, "true", env=outside, flags=["--share", "."])


def test_writable_bubblewrap_is_refused(keyhole):
    assert "replace bubblewrap" in refusal(keyhole, "--share-rw", "/usr/bin/bwrap")


@pytest.mark.parametrize("flag", ["-c", "--audit"])
def test_own_file_behind_a_chain_with_a_changeable_link_is_refused(keyhole, folder, flag):
    planted = link(keyhole.work / "planted", write(folder / "file", ""))
    result = keyhole.command("run", flag, link(folder / "alias", planted), "--", "true")
    assert result.returncode == 125 and f"{planted} is a symbolic link" in result.stderr
    assert (folder / "file").read_text() == ""


# Secrets


@pytest.mark.parametrize("file", ["work/missing/key", "work/inner/../../config/KEY.key", "chain"])
def test_secret_whose_path_the_command_could_change_is_refused(keyhole, policy, folder, file):
    (keyhole.work / "inner").mkdir()
    link(folder / "chain", link(keyhole.work / "planted", policy.folder / "KEY.key"))
    policy.secret(file=f"{folder}/{file}")
    message = refusal(keyhole)
    assert "through the working folder" in message or "planted is a symbolic link" in message


@pytest.mark.parametrize("place", ["work/a/b/copy", "home/.cargo/bin/copy"])
def test_hard_link_to_a_secret_is_refused_where_it_would_show(keyhole, policy, folder, place):
    policy.secret()
    os.link(policy.folder / "KEY.key", folder / "hidden-copy")
    shell(keyhole, "true")
    (folder / place).parent.mkdir(parents=True)
    os.link(policy.folder / "KEY.key", folder / place)
    assert f"the secret KEY under a second name ({folder / place})" in refusal(keyhole)


@pytest.mark.parametrize("place", ["work/inner", "home/.local/lib/inner"])
def test_secrets_folder_mounted_where_it_would_show_is_refused(keyhole, policy, folder, place):
    policy.secret()
    (folder / place).mkdir(parents=True)
    with namespace.replaced_file(folder / place, policy.folder):
        assert "the secret KEY under a second name" in refusal(keyhole)


def test_secret_that_is_mounted_from_the_working_folder_is_refused(keyhole, policy):
    policy.secret()
    original = keyhole.work / "original"
    shutil.copy(policy.folder / "KEY.key", original)
    with namespace.replaced_file(policy.folder / "KEY.key", original):
        assert f"the secret KEY under a second name ({original})" in refusal(keyhole)


# /etc


@pytest.fixture
def etc(folder):
    write(folder / "etc/a/b/public")
    write(folder / "etc/a/b/private", mode=0o640)
    write(folder / "etc/a/closed/file").parent.chmod(0o700)
    link(folder / "etc/to-public", "a/b/public")
    link(folder / "etc/to-private", "a/b/private")
    with namespace.replaced_file(SYSTEM_FOLDER, folder / "etc"):
        yield SYSTEM_FOLDER


@pytest.mark.parametrize("flags", [[], ["--share", SYSTEM_FOLDER]])
def test_private_files_deep_in_etc_are_left_out(keyhole, etc, flags):
    public = [f"{etc}/a/b/public", f"{etc}/to-public"]
    private = [f"{etc}/a/b/private", f"{etc}/a/closed/file", f"{etc}/to-private"]
    assert readable(keyhole, *public, *private, flags=flags) == public


@pytest.mark.parametrize(
    "flag, name", [("--share", "to-private"), ("--share", "a/closed/file"), ("--share-rw", "a/b")]
)
def test_share_that_needs_a_private_file_of_etc_is_refused(keyhole, etc, flag, name):
    assert "is not world-readable" in refusal(keyhole, flag, f"{etc}/{name}")


# Sockets and FIFOs

REACH = """
import os, socket, sys
own = socket.socket(socket.AF_UNIX)
own.bind(sys.argv[1])
own.listen()
for path in sys.argv[1:]:
    assert os.path.lexists(path), path
    try:
        if path.endswith("fifo"):
            os.open(path, os.O_WRONLY | os.O_NONBLOCK)  # This fails unless it has a reader.
        else:
            socket.socket(socket.AF_UNIX).connect(path)
        print(path)
    except OSError:
        pass
"""


@pytest.fixture
def listen():
    servers = []

    def start(path):
        namespace.require_sealed()
        path.parent.mkdir(parents=True, exist_ok=True)
        servers.append(socket.socket(socket.AF_UNIX))
        servers[-1].bind(str(path))
        servers[-1].listen()
        return path

    yield start
    for server in servers:
        server.close()


@pytest.mark.not_under("gvisor", reason="it does not show the host's sockets at all")
def test_sockets_and_fifos_that_are_there_at_start_are_unreachable(keyhole, folder, listen):
    work = keyhole.work
    paths = [listen(work / "a/b/socket"), listen(folder / "data/socket")]
    paths += [listen(folder / "moved").rename(work / "moved"), listen(keyhole.home / "bin/socket")]
    with namespace.visiting("far"):
        paths.append(listen(folder / "data/other-network"))
    paths += [work / "a/fifo", folder / "data/fifo"]
    for fifo in paths[-2:]:
        os.mkfifo(fifo)
    ends = [os.open(fifo, os.O_RDONLY | os.O_NONBLOCK) for fifo in paths[-2:]]
    # An older qemu makes no socket in a folder that it shares.
    own = "/tmp/own" if keyhole.isolation == "vm" else "own"
    result = keyhole.run(
        "/usr/bin/python3", "-c", REACH, own, *paths, flags=["--share", folder / "data"]
    )
    for end in ends:
        os.close(end)
    assert (result.returncode, result.stdout) == (0, f"{own}\n"), result


def test_tree_that_cannot_be_searched_is_refused(keyhole):
    subprocess.run(["mkdir", "-p", "/".join(["x" * 200] * 21)], cwd=keyhole.work, check=True)
    assert "nested too deeply" in refusal(keyhole)
