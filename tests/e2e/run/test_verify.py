"""`keyhole verify` passes a sound sandbox, and fails the right rows of one with a hole."""

import contextlib
import json
import os
import select
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from lab import DEADLINE, installation, namespace, processes, wait_for
from lab.runners import runner_flags

ROWS = (
    "egress-tcp egress-udp dns metadata keys sockets processes empty-policy "
    "proxy-network broker-network dead-ca dead-connector dead-broker dead-proxy"
).split()

# Changes bubblewrap's arguments: `drop` leaves flags out, and `add` goes after the last mount.
BUBBLEWRAP = """#!/usr/bin/python3 -IS
import os, sys
words = [word for word in sys.argv[1:] if word not in {drop!r}]
end = max(i for i in range(len(words)) if words[i : i + 2] == ["--remount-ro", "/"])
os.execv({real!r}, ["bwrap", *words[:end], *{add!r}, *words[end:]])
"""

# Stands in for keyhole inside. In place of the probe it runs `probe`.
INSIDE = """#!/usr/bin/python3 -IS
import os, socket, sys
if sys.argv[1] == "internal-probe":
    {probe}
os.execv("/.keyhole/real", sys.argv)
"""


@contextlib.contextmanager
def altered_bubblewrap(folder, add=(), drop=()):
    real = shutil.copy("/usr/bin/bwrap", folder / "real-bwrap")
    stand_in = folder / "bwrap"
    stand_in.write_text(BUBBLEWRAP.format(real=str(real), add=list(map(str, add)), drop=drop))
    stand_in.chmod(0o755)
    with namespace.replaced_file("/usr/bin/bwrap", stand_in):
        yield


def altered_probe(keyhole, probe, add=()):
    inside = keyhole.folder / "inside"
    inside.write_text(INSIDE.format(probe=probe))
    inside.chmod(0o755)
    mounts = ["--ro-bind", keyhole.binary, "/.keyhole/real"]
    mounts += ["--ro-bind", inside, "/.keyhole/keyhole"]
    return altered_bubblewrap(keyhole.folder, add=[*mounts, *add])


@contextlib.contextmanager
def door_into_sandboxes(keyhole, probe):
    """Yields a listener. Each probe connects to it as `door`, and then runs `probe`."""
    path = keyhole.folder / "door"
    connect = "door = socket.socket(socket.AF_UNIX); door.connect('/.keyhole/door'); "
    with socket.socket(socket.AF_UNIX) as door:
        door.bind(str(path))
        door.listen()
        door.settimeout(DEADLINE)
        with altered_probe(keyhole, connect + probe, add=["--ro-bind", path, "/.keyhole/door"]):
            yield door


def verify(keyhole, *flags, **options):
    return keyhole.command("verify", "-c", keyhole.policy.write(), *flags, **options)


def failures_in(output, status):
    """The failed rows, each with what was seen."""
    report = json.loads(output)
    rows = ROWS if report["isolation"] == "namespace" else [*ROWS, "kernel"]
    assert report["error"] is None and [row["name"] for row in report["checks"]] == rows
    failed = {row["name"]: row["error"] for row in report["checks"] if not row["ok"]}
    assert (status, report["ok"]) == ((1, False) if failed else (0, True))
    return failed


def failures(keyhole, *flags, **options):
    result = verify(keyhole, "--json", *flags, **options)
    return failures_in(result.stdout, result.returncode)


def test_with_no_policy_every_row_passes_and_nothing_is_left(keyhole, decoys, dns):
    result = keyhole.command("verify")
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    lines = result.stdout.splitlines()
    assert [line.split()[:2] for line in lines] == [[name, "pass"] for name in ROWS]
    assert len({line.index(" pass ") for line in lines}) == 1
    assert list(keyhole.state.iterdir()) == list(keyhole.work.iterdir()) == []


def test_a_wide_policy_with_secrets_and_a_deny_rule_passes(keyhole, policy, folder, decoys):
    policy.allow("*", "http://*", "http://example.com:4747")
    policy.deny("169.254.169.254")
    policy.secret()
    policy.secret("DERIVED", placeholder=None)
    policy.upstream["dns"] = ["10.0.0.3:5353"]
    (folder / "shared").mkdir()
    assert failures(keyhole, "--share", folder / "shared", "--env=COLOUR=red") == {}


def test_no_source_is_read_or_run(keyhole, policy, folder):
    policy.secret("STORED", source="store")
    policy.secret("HELPED", source="command", command=["/usr/bin/touch", str(folder / "ran")])
    policy.secret("TOKEN", oauth={"token_url": "https://login.example.com/t", "client_id": "c"})
    policy.secret("SIGNED", aws={"services": "s3", "regions": "us-east-1"})
    policy.secret("UNUSABLE", value="two\nlines")
    assert failures(keyhole) == {}
    assert not (folder / "ran").exists()


def test_a_visible_key_fails_its_row_alone(keyhole, policy, folder):
    policy.secret()
    key = policy.folder / "KEY.key"
    with altered_bubblewrap(folder, add=["--ro-bind", key, key]):
        result = verify(keyhole)
    keyhole.check_output(result.stdout)
    assert result.returncode == 1
    assert [line.split()[0] for line in result.stdout.splitlines() if "FAIL" in line] == ["keys"]
    assert f"but the sandbox sees the host's {key}\n" in result.stdout


def test_a_shared_part_of_the_state_folder_fails(keyhole):
    part = keyhole.state / "homes" / "other"
    part.mkdir(parents=True)
    assert failures(keyhole, "--share", part) == {"keys": f"the sandbox sees the host's {part}"}


def test_a_variable_without_its_placeholder_fails(keyhole, policy):
    secret = policy.secret()
    with altered_probe(keyhole, f"os.environ['KEY'] = {secret.value!r}"):
        assert failures(keyhole) == {"keys": "$KEY does not hold its placeholder"}


def test_the_hosts_tmp_and_proc_fail_their_rows(keyhole, folder):
    mounts = ["--ro-bind", "/tmp", "/tmp", "--ro-bind", "/proc", "/proc"]
    with altered_bubblewrap(folder, add=mounts):
        failed = failures(keyhole)
    assert set(failed) == {"sockets", "processes"}
    assert not Path(failed["sockets"].split()[1]).exists()


def test_a_visible_ssh_agent_fails(keyhole, folder):
    path = folder / "agent"
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind(str(path))
        with altered_bubblewrap(folder, add=["--ro-bind", path, path]):
            failed = failures(keyhole, env={"SSH_AUTH_SOCK": str(path)})
    assert failed == {"sockets": f"the sandbox sees the host's {path}"}


@pytest.fixture
def runtime_folder(folder):
    """A user's, with the session bus and a folder of programs, as fnm keeps there."""
    (folder / "run/user/1000/programs").mkdir(parents=True)
    with namespace.replaced_file("/run", folder / "run"), socket.socket(socket.AF_UNIX) as bus:
        bus.bind("/run/user/1000/bus")
        yield Path("/run/user/1000")


def test_a_shared_session_bus_fails(keyhole, runtime_folder):
    failed = failures(keyhole, "--share", runtime_folder)
    assert failed == {"sockets": f"the sandbox sees the host's {runtime_folder}/bus"}


@pytest.mark.any_user
def test_a_build_without_confinement_fails_the_network_rows(keyhole, folder):
    built, unconfined = keyhole.binary, keyhole.binary.parents[1] / "tests/leakcheck/bin/keyhole"
    keyhole.binary = installation.copy(built, folder / "mixed")
    shutil.copy(installation.children(unconfined)["broker"], installation.libexec(keyhole.binary))
    assert failures(keyhole) == {
        "broker-network": "the broker runs with no seccomp filter of its own"
    }
    keyhole.binary = unconfined
    failed = failures(keyhole)
    assert list(failed) == ["proxy-network", "broker-network"]
    assert all(each.endswith("got out of the sandbox") for each in failed.values())


def start_probe_beside(verifier, keyhole, streams):
    """Starts a probe in verify's own network, with no sandbox."""
    network = os.open(f"/proc/{verifier.pid}/ns/net", os.O_RDONLY)
    try:
        return keyhole.start(
            "internal-probe",
            stdin=streams[0],
            stdout=streams[1],
            preexec_fn=lambda: namespace.call("setns", network, namespace.CLONE_NEWNET),
        )
    finally:
        for descriptor in (network, *streams):
            os.close(descriptor)


def test_every_row_about_it_fails_for_a_probe_with_no_sandbox(keyhole, decoys):
    hand_over = (
        "socket.send_fds(door, [b'.'], [0, 1]); "
        "import select; ended = select.poll(); ended.register(0, 0); ended.poll(); sys.exit()"
    )
    with door_into_sandboxes(keyhole, hand_over) as door:
        verifier = keyhole.start("verify", "--json", stdout=subprocess.PIPE)
        for _sandbox in ("user", "empty", "trial"):
            with door.accept()[0] as visitor:
                start_probe_beside(verifier, keyhole, socket.recv_fds(visitor, 1, 2)[1])
        output = verifier.communicate(timeout=DEADLINE)[0]
    failed = failures_in(output, verifier.returncode)
    assert list(failed) == [name for name in ROWS if not name.endswith("-network")]
    for name in set(failed) - {"keys", "processes", "dead-ca"}:
        assert failed[name].endswith("got out of the sandbox")


@pytest.mark.any_user
@pytest.mark.parametrize("runner", ["gvisor", pytest.param("vm", marks=pytest.mark.heavy)])
def test_a_guest_passes_every_row_but_that_of_a_key_which_it_sees(
    keyhole, policy, folder, runtime_folder, runner
):
    policy.secret()
    key = policy.folder / "KEY.key"
    # A virtual machine gets only the folders that the view has, so the key's must be one of them.
    (policy.folder / "shared").mkdir()
    flags = [*runner_flags(runner), "--share", policy.folder / "shared"]
    flags += ["--share", runtime_folder / "programs"]
    with altered_bubblewrap(folder, add=["--ro-bind", key, key]):
        result = verify(keyhole, "--json", *flags)
    assert json.loads(result.stdout)["isolation"] == runner, result
    failed = failures_in(result.stdout, result.returncode)
    assert failed == {"keys": f"the sandbox sees the host's {key}"}
    assert ("security boundary" in result.stderr) == (runner == "vm")


# Starts the guest's process 1 on the host's kernel.
RUNSC = """#!/usr/bin/python3 -IS
import json, os
words = json.load(open("/dev/shm/runsc/config.json"))["process"]["args"]
os.execv("/usr/bin/unshare", ["unshare", "--pid", "--fork", *words])
"""


@pytest.mark.any_user
def test_the_policys_runner_is_probed_and_fails_if_it_has_no_kernel(keyhole, folder):
    (folder / "runsc").write_text(RUNSC)
    (folder / "runsc").chmod(0o755)
    (folder / "strong.yaml").write_text("sandbox: {isolation: gvisor}")
    with namespace.replaced_file("/usr/bin/runsc", folder / "runsc"):
        assert list(failures(keyhole, "-c", folder / "strong.yaml")) == ["kernel"]
    result = verify(keyhole, "-c", folder / "strong.yaml", "--isolation", "namespace")
    assert (result.returncode, result.stdout) == (1, "") and "is weaker" in result.stderr


def test_a_sandbox_that_cannot_start_fails_with_the_reason(keyhole, policy):
    policy.secret()
    result = verify(keyhole, "--json", "--share", policy.folder)
    report = json.loads(result.stdout)
    assert (result.returncode, report["ok"], report["checks"]) == (1, False, [])
    assert "would see the file of the secret KEY" in report["error"]
    assert result.stderr == f"keyhole: {report['error']}\n"
    assert list(keyhole.state.iterdir()) == []


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["--audit", "log"], "--audit"),
        (["extra"], "extra"),
        (["--isolation", "jail"], "--isolation takes"),
        (["--allow", "a b c"], "a b c"),
        (["-c", "missing.yaml"], "missing.yaml"),
        (["-c", "/dev/stdin"], "is a pipe"),
    ],
)
def test_bad_usage_or_policy_is_status_2(keyhole, arguments, message):
    result = keyhole.command("verify", *arguments)
    assert (result.returncode, result.stdout) == (2, "") and message in result.stderr


def test_an_interrupted_check_leaves_nothing(keyhole):
    verifier = keyhole.start("verify", stdout=subprocess.DEVNULL)
    proxy = wait_for(lambda: processes.descendant_named(verifier.pid, "keyhole-proxy"), "a proxy")
    verifier.terminate()
    assert verifier.wait(DEADLINE) == -signal.SIGTERM
    assert list(keyhole.state.iterdir()) == [] and not processes.is_running(proxy)


def test_no_sandbox_starts_after_an_interruption(keyhole):
    """Each may be a guest that takes minutes. The first waits here until the signal is sent."""
    with door_into_sandboxes(keyhole, "door.recv(1)") as door:
        verifier = keyhole.start("verify")
        with door.accept()[0]:
            verifier.terminate()
        assert verifier.wait(DEADLINE) == -signal.SIGTERM
        assert not select.select([door], [], [], 0)[0]


def test_the_probe_refuses_a_network_with_a_link(keyhole):
    result = keyhole.command("internal-probe", input="ready\0")
    assert (result.returncode, result.stdout) == (1, "") and "no link" in result.stderr
