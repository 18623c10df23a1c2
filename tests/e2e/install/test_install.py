"""The two ways to install, from the .deb and from a git URL, each with its source out of reach."""

import contextlib
import os
import re
import shlex
import shutil
import socket
import subprocess
import tarfile
from pathlib import Path

import pytest

from lab import DEADLINE, HOST, OTHER_HOST, namespace
from lab.client import Client, trusting
from lab.job import output_of, shell

pytestmark = pytest.mark.release

CHECKOUT = Path(__file__).parents[3]
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def run(*command, env=None, **options):
    environment = {**os.environ, "PATH": SYSTEM_PATH, **(env or {})}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@contextlib.contextmanager
def as_the_system(root, folder):
    """Lays `root`'s /usr over the real one and hides the checkout, in this mount namespace."""
    (folder / "empty").mkdir()
    namespace.require_sealed()
    layers = f"lowerdir={root}/usr:/usr".encode()
    namespace.call("mount", b"overlay", b"/usr", b"overlay", 0, layers)
    try:
        with namespace.replaced_file(CHECKOUT, folder / "empty"):
            assert not (CHECKOUT / "meson.build").exists()
            yield
    finally:
        namespace.call("umount2", b"/usr", namespace.MNT_DETACH)


def check_main_job(keyhole, origin, program):
    keyhole.binary = program
    secret = keyhole.policy.secret()
    script = f'for host in {HOST} {OTHER_HOST}; do curl -sH "X-Api-Key: $KEY" https://$host/; done'
    output = output_of(shell(keyhole, script))
    assert origin.only_request["X-Api-Key"] == secret.value
    assert output.startswith("ok") and "not-allowed" in output
    assert sorted(record["decision"] for record in keyhole.records(2)) == ["allow", "deny"]
    assert "keyhole-policy" in run("man", "5", "keyhole-policy", cwd="/")


def dpkg(root, *arguments):
    unprivileged = ["--force-not-root", "--force-script-chrootless", f"--log={root}/log"]
    # systemd-sysusers gives its files to root.
    return run("unshare", "--map-root-user", "dpkg", f"--root={root}", *unprivileged, *arguments)


def make_root(root):
    """An empty system that has this one's list of packages, so that dependencies are checked."""
    database = root / "var/lib/dpkg"
    for each in (database / "updates", database / "info", root / "etc/apparmor.d/abi"):
        each.mkdir(parents=True)
    (database / "info/format").write_text("1\n")
    shutil.copy("/var/lib/dpkg/status", database)


def check_removal(root, package):
    policy, profile = root / "etc/keyhole/policy.yaml", root / "etc/apparmor.d/keyhole"
    policy.write_text("allow: [example.com]\n")
    assert not profile.is_symlink()
    (root / "etc/apparmor.d/abi/4.0").touch()
    dpkg(root, "--install", package)
    assert (root / profile.readlink().relative_to("/")).is_file()
    dpkg(root, "--remove", "keyhole")
    assert policy.read_text() == "allow: [example.com]\n"
    assert not profile.is_symlink() and not (root / "usr/bin/keyhole").exists()
    dpkg(root, "--purge", "keyhole")
    assert not policy.exists()


def system_calls_in(names):
    """Expands systemd's groups."""
    listing = run("systemd-analyze", "syscall-filter")
    groups = {
        words[0]: words[1:]
        for words in map(str.split, re.sub("#.*", "", listing).split("\n\n"))
        if words
    }
    for name in names:
        names += groups.get(name, [])
    return set(names)


def check_service(keyhole, root):
    """Runs the unit's commands as systemd would, and checks their system calls against it."""
    unit = root / "lib/systemd/system/keyhole.service"
    assert run("systemd-analyze", "verify", unit, unit.with_suffix(".socket"), cwd="/") == ""
    settings = dict(re.findall(r"^(\w+)=(.*)", unit.read_text(), re.M))
    [flags] = re.findall(r'^KEYHOLE_FLAGS="(.*)"', (root / "etc/default/keyhole").read_text(), re.M)
    start = settings["ExecStart"].replace("$KEYHOLE_FLAGS", flags.replace("/etc", f"{root}/etc"))
    trace, address = keyhole.folder / "trace", str(keyhole.folder / "notify")
    script = f"exec 3<&0 </dev/null; LISTEN_PID=$$ LISTEN_FDS=1 exec {start}"

    with namespace.bind("127.0.0.1", 0) as listener, socket.socket(
        socket.AF_UNIX, socket.SOCK_DGRAM
    ) as manager:
        listener.listen()
        manager.bind(address)
        manager.settimeout(DEADLINE)
        service = subprocess.Popen(
            ["strace", "--daemonize", "--follow-forks", "--output", trace, "sh", "-c", script],
            env={**keyhole.environment, "NOTIFY_SOCKET": address},
            stdin=listener,
            cwd="/",
        )
        keyhole.children.append(service)
        assert b"READY=1" in manager.recv(4096)
        client = Client(listener.getsockname(), HOST)
        assert client.tunnel(f"{HOST}:443").outcome == (200, None)
        client.start_tls(trusting(keyhole.command("ca").stdout), HOST)
        assert client.get("/").outcome == (403, "not-allowed")
        client.close()
        assert "reloaded" in output_of(keyhole.command(*shlex.split(settings["ExecReload"])[1:]))
        service.terminate()
        assert service.wait(DEADLINE) == 0

    used = set(re.findall(r"^\d+ +(\w+)\(", trace.read_text(), re.M))
    assert {"seccomp", "execve"} <= used
    assert used - system_calls_in(settings["SystemCallFilter"].split()) == set()


def test_package_installs_runs_the_main_job_and_the_service_and_goes_cleanly(keyhole, origin):
    build, root = keyhole.binary.parents[1], keyhole.folder / "root"
    package = run(CHECKOUT / "scripts/package", keyhole.folder, build).strip()
    assert {"libssl3", "libzstd1"} <= set(run("dpkg-deb", "--field", package, "Depends").split())
    make_root(root)
    dpkg(root, "--install", package)
    assert re.search("^keyhole:.*:/var/lib/keyhole:", (root / "etc/passwd").read_text(), re.M)
    assert not (root / "etc/systemd").exists(), "nothing is enabled"
    programs = [root / "usr/bin/keyhole", *root.glob("usr/libexec/keyhole/*")]
    assert ".symtab" not in run("readelf", "--sections", *programs)
    with as_the_system(root, keyhole.folder):
        check_main_job(keyhole, origin, "/usr/bin/keyhole")
        check_service(keyhole, root)
    check_removal(root, package)


def test_clone_installs_as_the_readme_says_runs_the_main_job_and_makes_a_tarball(keyhole, origin):
    clone, root = keyhole.folder / "clone", keyhole.folder / "root"
    trust = keyhole.folder / "gitconfig"  # The checkout may be another user's.
    trust.write_text("[safe]\ndirectory = *\n")
    run("git", "clone", "--depth=1", CHECKOUT.as_uri(), clone, env={"GIT_CONFIG_GLOBAL": trust})
    blocks = re.findall(r"```sh\n(.*?)```", (clone / "README.md").read_text(), re.S)
    [commands] = [block for block in blocks if "meson install" in block]
    # Unoptimised, for speed.
    environment = {"DESTDIR": root, "CFLAGS": "-O0 -g0"}
    run("sh", "-ec", f'sudo() {{ "$@"; }}\n{commands}', cwd=clone, env=environment)

    run("meson", "dist", "-C", "build", "--no-tests", "--formats=gztar", cwd=clone)
    [tarball] = clone.glob("build/meson-dist/keyhole-*.tar.gz")
    with tarfile.open(tarball) as archive:
        packed = {each.name.partition("/")[2] for each in archive if not each.isdir()}
    assert packed == set(run("git", "ls-files", "-z", cwd=clone).split("\0")[:-1])

    shutil.rmtree(clone)
    with as_the_system(root, keyhole.folder):
        check_main_job(keyhole, origin, "/usr/local/bin/keyhole")
