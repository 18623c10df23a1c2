"""Each child process is an executable of its own, which keyhole finds beside itself."""

import functools
import subprocess
from pathlib import Path

import pytest

from lab import installation

ROOT = Path(__file__).parents[3]


@pytest.fixture
def children(keyhole):
    """Those of a copy that the test may damage."""
    keyhole.binary = installation.copy(keyhole.binary, keyhole.folder / "any prefix")
    return installation.children(keyhole.binary)


def test_a_link_to_keyhole_leads_to_them(keyhole, children, origin):
    link = keyhole.home / "keyhole"
    link.symlink_to(keyhole.binary)
    keyhole.binary = link
    secret = keyhole.policy.secret()
    assert keyhole.serve().get("/", {"X-Api-Key": secret.placeholder}).status == 200


@pytest.mark.parametrize("command, status", [(["run", "--", "touch", "ran"], 125), (["serve"], 1)])
def test_one_that_is_missing_or_not_executable_is_named(keyhole, children, command, status):
    assert {"proxy", "broker", "token"} <= set(children)
    del children["via"]  # Only `run --via` needs it.
    for path in reversed(children.values()):
        for damage, cause in (lambda: path.chmod(0o644), "denied"), (path.unlink, "No such file"):
            damage()
            result = keyhole.command(command[0], "-c", keyhole.policy.write(), *command[1:])
            assert result.returncode == status
            assert str(path) in result.stderr and cause in result.stderr
        path.symlink_to("/bin/true")
    assert not (keyhole.work / "ran").exists()


def test_a_restart_after_an_upgrade_runs_the_version_that_was_started(keyhole, children, origin):
    secret = keyhole.policy.secret()
    server = keyhole.serve()
    for path in children.values():
        path.unlink()
        path.symlink_to("/bin/false")
    server.kill_child("broker")
    server.kill_child("proxy")
    assert server.get("/", {"X-Api-Key": secret.placeholder}).status == 200


def test_run_refuses_a_link_to_them_that_the_command_could_change(keyhole):
    keyhole.binary = installation.copy(keyhole.binary, keyhole.work)
    link = keyhole.work / "libexec"
    link.symlink_to(link.rename(keyhole.folder / "elsewhere"))
    result = keyhole.run("true")
    assert result.returncode == 125 and str(link) in result.stderr


@functools.cache
def trusted_lines(build):
    """{executable: (libraries, {file: (lines of functions, all lines)})}"""
    command = [ROOT / "scripts/trusted-lines", "--files", build]
    executables = {}
    for line in subprocess.check_output(command, text=True).splitlines()[1:]:
        name, functions, whole, *libraries = line.split()
        if not line.startswith(" "):
            files = {}
            executables[name] = libraries, files
        else:
            files[name] = int(functions), int(whole)
    return executables


# The beginnings of the names of files and libraries.
NOT_LINKED = {
    "keyhole": "proxy/ broker/ ca/ connector/ libcares libpsl",
    "keyhole-broker": "proxy/ ca/ connector/ credentials/ca/ policy/suggestion libcares libjansson",
    "keyhole-ca": "proxy/ broker/ connector/ credentials/store/ lib/http/ policy/ libcares libssl",
    "keyhole-connector": "proxy/ broker/ ca/ credentials/ libcrypto libssl",
    "keyhole-postgres": "proxy/ broker/ ca/ connector/ credentials/store/ libcares",
    "keyhole-proxy": "broker/ ca/ connector/ credentials/ libcares",
    "keyhole-signer": "proxy/ broker/ ca/ connector/ credentials/ policy/ lib/http/ "
    "libcares libssh",
    "keyhole-ssh": "proxy/ broker/ ca/ connector/ credentials/ signer/ libcares",
    "keyhole-token": "proxy/ broker/ ca/ connector/ credentials/ca/ libcares",
    "keyhole-via": "proxy/ broker/ ca/ credentials/",
}
NOT_IN_ANY_CHILD = "cli/ supervisor/ sandbox/ config/ libyaml libpsl"


@pytest.mark.release
def test_each_links_only_what_its_job_needs(keyhole_binary):
    executables = trusted_lines(keyhole_binary.parents[1])
    assert set(NOT_LINKED) <= set(executables)
    for name, (libraries, files) in executables.items():
        unwanted = NOT_LINKED.get(name, "").split()
        unwanted += NOT_IN_ANY_CHILD.split() if name != "keyhole" else []
        assert "libc" in libraries and files
        assert [each for each in (*libraries, *files) if each.startswith(tuple(unwanted))] == []


@pytest.mark.release
def test_only_the_functions_that_the_linker_kept_are_counted(keyhole_binary):
    executables = trusted_lines(keyhole_binary.parents[1])
    (_, broker), (_, keyhole) = executables["keyhole-broker"], executables["keyhole"]
    lines = (ROOT / "broker/main.c").read_text().splitlines()
    main = next(number for number, line in enumerate(lines) if line.startswith("int main("))
    assert broker["broker/main.c"] == (lines.index("}", main) + 1 - main, len(lines))
    # The broker encodes audit records, and only the supervisor decodes and prints them.
    assert 0 < broker["ipc/audit_record.c"][0] < keyhole["ipc/audit_record.c"][0]
    assert not any(name.startswith("lib/base/") for name in broker)
