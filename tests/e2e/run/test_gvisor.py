"""--isolation gvisor, and with it what all guests share: streams, signals and terminals."""

import contextlib
import json
import os
import random
import signal
import subprocess
import termios
import time

import pytest

from lab import DEADLINE, HOST, namespace, processes, wait_for
from lab.job import PYTHON, Terminal, descendants, output_of, refusal_to_start, start_job
from lab.local_ports import dial, exchange, running_servers
from lab.project import snapshot, write

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def under_gvisor(policy):
    policy.document["sandbox"] = {"isolation": "gvisor"}


def execute(keyhole, script, **options):
    return keyhole.command("exec", "--", "sh", "-c", script, **options)


def have_ended(pids):
    wait_for(lambda: not any(map(processes.is_running, pids)), "the guest's processes to end")


def test_guest_has_the_sandboxes_files_and_network(keyhole, policy, project, origin):
    secret = policy.secret()
    project.init()
    project.write(".env", "PASSWORD=swordfish-swordfish\n")
    shared = write(keyhole.folder / "shared/file", "shared\n").parent
    before = project.state()
    shell = project.shell("--share", shared)

    assert "gVisor" in shell("dmesg") and shell("id -u; id -g").split() == [
        str(os.getuid()),
        str(os.getgid()),
    ]
    assert shell("stat -c %u notes.txt; ls -l notes.txt | cut -c1-4") == f"{os.getuid()}\n-rw-\n"
    assert "CapEff:\t0000000000000000" in shell("cat /proc/self/status")
    assert "keyhole-unbound-PASSWORD" in shell("cat .env")
    assert shell(f"cat {shared}/file; ! touch {shared}/new 2>/dev/null; ls /dev/shm") == "shared\n"
    shell(
        f'curl -sf -H "Authorization: Bearer $KEY" https://{HOST}/; ! curl -sf https://a.example/'
    )
    assert origin.requests[0]["Authorization"] == f"Bearer {secret.value}"
    assert [record["decision"] for record in keyhole.records(2)] == ["allow", "deny"]

    write(shared / "file", "edited outside\n")
    assert shell(f"cat {shared}/file") == "edited outside\n"
    shell("git mv src lib; git commit -qm moved; echo 'echo hello' >.envrc")
    family = descendants(shell.process.pid)
    shell.end()
    have_ended(family)
    assert project.log() == ["moved", "first"] and (project / "lib/a.c").exists()
    assert not (project / ".envrc").exists() and ".envrc" in project.held()[0]
    project.command("undo")
    assert project.state() == before


def test_streams_signals_and_status_cross_to_the_guest(keyhole):
    script = "trap 'echo got' USR1; echo ready; while :; do sleep 600 & wait; done"
    job, output = start_job(keyhole, "sh", "-c", script)
    assert json.loads(output_of(keyhole.command("ps", "--json")))["isolation"] == "gvisor"
    assert "  gvisor  " in output_of(keyhole.command("ps"))

    data = random.randbytes(3_000_000)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    child = keyhole.start("exec", "--", "sh", "-c", "cat; dmesg >&2; exit 7", **pipes)
    copied, errors = child.communicate(data, DEADLINE)
    assert (child.returncode, copied == data, b"gVisor" in errors) == (7, True, True)
    result = keyhole.command("exec", "--", "absent")
    assert result.returncode == 127 and "absent: not found in the sandbox" in result.stderr
    assert execute(keyhole, "kill -SEGV $$").returncode == 128 + signal.SIGSEGV
    child = keyhole.start("exec", "--", "yes", **pipes)
    assert child.stdout.read(2) == b"y\n"
    child.stdout.close()
    assert child.wait(DEADLINE) == 128 + signal.SIGPIPE
    job.send_signal(signal.SIGUSR1)
    output.until("got\n")
    job.terminate()
    assert job.wait(DEADLINE) == 128 + signal.SIGTERM


@pytest.mark.any_user
def test_writer_left_behind_does_not_hold_up_the_exit(keyhole):
    job, _ = start_job(keyhole, "sh", "-c", "yes ready & read x; exit 3", stdin=subprocess.PIPE)
    job.stdin.close()

    def has_ended():
        time.sleep(0.02)  # The reader has to be slower than the writer.
        return not os.read(job.stdout.fileno(), 4096)

    wait_for(has_ended, "the end of the output")
    assert job.wait(DEADLINE) == 3


RAW_KEYS = (
    "import os, tty; tty.setraw(0); print(6 * 7, flush=True);"
    "print(os.read(0, 1), flush=True); print(os.read(0, 1))"
)


@pytest.mark.any_user
def test_guest_has_a_working_terminal(keyhole):
    script = f"""
    trap 'stty size' WINCH; trap 'interrupted=yes' INT
    echo size $(stty size); read x; echo got $x
    while [ -z "$interrupted" ]; do sleep 0.1 & wait; done
    {PYTHON} -c '{RAW_KEYS}'; echo idle; exec sleep 600"""
    with contextlib.closing(Terminal(keyhole, ["-is"], ("sh", "-c", script))) as terminal:
        terminal.until("prompt>")
        termios.tcsetwinsize(terminal.descriptor, (20, 70))
        settings = termios.tcgetattr(terminal.descriptor)
        terminal.type('"$@"\n')
        terminal.until("size 20 70")
        terminal.type("\x1a")
        terminal.until("Stopped")
        terminal.until("prompt>")
        assert termios.tcgetattr(terminal.descriptor) == settings
        terminal.type("fg\n")
        wait_for(lambda: termios.tcgetattr(terminal.descriptor) != settings, "a raw terminal")
        terminal.type("text\n")
        terminal.until("got text")
        termios.tcsetwinsize(terminal.descriptor, (30, 90))
        terminal.until("30 90")
        terminal.type("\x03")
        terminal.until("42")
        terminal.type("\x03")
        terminal.until(r"b'\x03'")
        terminal.type("\x1a")
        terminal.until(r"b'\x1a'")
        terminal.until("idle")

        os.kill(processes.descendant_named(terminal.shell.pid, "runsc"), signal.SIGKILL)
        terminal.until("the guest has ended")
        terminal.until("prompt>")
        assert termios.tcgetattr(terminal.descriptor) == settings
        terminal.type("echo status=$?\n")
        terminal.until("status=125")


@pytest.mark.any_user
def test_terminal_gets_the_last_output_and_lost_errors_are_reported(keyhole):
    script = "seq 20000; echo lost >&2"
    with contextlib.closing(Terminal(keyhole, ["-is"], ("sh", "-c", script))) as terminal:
        terminal.type('"$@" 2>/dev/full; echo status=$?.\n')
        assert "\n19999\r\n20000\r\n" in terminal.until("status=125.")


# What a process that had broken out of gVisor could do, with all that runsc has.
ESCAPED = """#!/bin/sh
attempt() { if "$@" 2>/dev/null; then printf '%s; ' "$*"; fi; }
mkdir /tmp/mount
attempt test -w /proc/sys/kernel/core_pattern
attempt unshare -pf sh -c 'mount -t proc proc /tmp/mount && test -w /tmp/mount/sysrq-trigger'
attempt sh -c 'mount -o remount,rw /proc && test -w /proc/sysrq-trigger'
attempt mount -o remount,bind,rw /usr
attempt unshare -m umount -l /proc
attempt unshare -n mount -t sysfs sysfs /tmp/mount
attempt ls /proc/1/fd/3 /proc/$PPID/fd/3
if [ $(id -u) = 0 ]; then
    attempt unshare -C true
    attempt unshare -U true
    attempt test $((0x$(awk '/CapBnd/ { print $2 }' /proc/self/status) >> 31 & 1)) = 1
fi
attempt unshare -pf mount -t proc -o ro proc /tmp/mount
"""


def runsc_replaced(keyhole, text, mode=0o755):
    return namespace.replaced_file("/usr/bin/runsc", write(keyhole.folder / "runsc", text, mode))


def test_runner_cannot_change_the_kernels_settings(keyhole):
    with runsc_replaced(keyhole, ESCAPED.replace("$(id -u)", str(os.getuid()))):
        refusal = refusal_to_start(keyhole)
    assert "did not start (unshare -pf mount -t proc -o ro proc /tmp/mount; );" in refusal


def test_runner_takes_nothing_from_what_the_agent_can_write(keyhole):
    script = "#!/bin/sh\necho $PWD $LD_X $(grep -c /home/a/b /dev/shm/runsc/config.json)"
    shared = write(keyhole.home / "a/b/file", "").parent
    with runsc_replaced(keyhole, script):
        refusal = refusal_to_start(keyhole, "--env", "LD_X=x", "--share", shared)
    assert "did not start (/ 0)" in refusal

    # In the sandbox, this link would lead into the agent's home.
    programs = keyhole.folder / "programs"
    programs.mkdir()
    (programs / "runsc").symlink_to(write(keyhole.home / "runsc", "", 0o755))
    with runsc_replaced(keyhole, "", 0o644), namespace.replaced_file("/usr/local/bin", programs):
        assert "leads out of /usr" in refusal_to_start(keyhole)


# It says that it is ready, takes the first command's stream, sends these frames, and waits.
HOSTILE = """#!/usr/bin/python3
import os, struct, sys, time
DATA, CREDIT, _, _, READY, SESSION, LISTEN, DIAL, _, _, _, START = range(12)
def frame(kind, stream=0, value=0, data=b""):
    return struct.pack(">BIII", kind, stream, value, len(data)) + data
os.write(0, frame(READY))
os.read(0, 13)
with open(0, "wb", closefd=False) as link:
    link.write(%s)
time.sleep(600)
"""


@pytest.mark.any_user
@pytest.mark.parametrize(
    "frames",
    [
        "frame(SESSION, 1)",
        "frame(LISTEN, value=5000)",
        "frame(DIAL, 2, 80)",
        "frame(CREDIT, 2, 1 << 30)",
        "frame(DATA, 2, data=bytes(2 << 20))",
        "frame(DATA, 9, data=bytes(17 << 20))",
        "frame(DATA, 2, data=frame(START, data=b'x'))",
    ],
)
def test_guest_that_asks_for_more_ends_the_run(keyhole, frames):
    with runsc_replaced(keyhole, HOSTILE % frames):
        assert "the guest has ended" in refusal_to_start(keyhole)


@pytest.mark.any_user
def test_what_cannot_be_had_is_refused_by_name(keyhole):
    later = write(keyhole.folder / "later.yaml", "version: 1\nsandbox: {isolation: namespace}\n")
    with runsc_replaced(keyhole, "", 0o644):
        assert "install the package runsc" in refusal_to_start(keyhole, "-c", later)
    assert "--processes" in refusal_to_start(keyhole, "--processes", "100")
    assert "--emulate needs --isolation vm" in refusal_to_start(keyhole, "--emulate")
    assert "weaker than the policy's" in refusal_to_start(keyhole, "--isolation", "namespace")
    assert "namespace, gvisor or vm" in keyhole.run("true", flags=["--isolation", "jail"]).stderr


@pytest.mark.any_user
def test_blocking_socket_waits_and_an_ignored_signal_stays_ignored(keyhole):
    script = """
import os, signal, socket, threading
os.kill(os.getpid(), signal.SIGHUP)
server = socket.create_server(("127.0.0.1", 3000))
client, accepted = socket.create_connection(("127.0.0.1", 3000)), server.accept()[0]
threading.Timer(0.2, accepted.send, [b"late"]).start()
print(os.read(client.fileno(), 4).decode())
"""
    result = keyhole.run(
        PYTHON, "-Sc", script, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)
    )
    assert output_of(result) == "late\n"


@pytest.mark.any_user
def test_killed_run_leaves_no_guest(keyhole):
    job, _ = start_job(keyhole, "sh", "-c", "echo ready; exec sleep 600")
    family = descendants(job.pid)
    assert processes.descendant_named(job.pid, "runsc") in family
    job.kill()
    have_ended(family)
    assert not [name for name in snapshot(keyhole.folder) if "runsc" in name]


@pytest.mark.any_user
def test_published_port_reaches_the_guest(keyhole):
    with running_servers(keyhole, "--publish", "8080:3000"):
        assert exchange(dial(8080)) == b"3000 hello"
