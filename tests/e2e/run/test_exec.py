"""`keyhole ps` and `keyhole exec`: a second command in a running sandbox."""

import contextlib
import json
import os
import resource
import signal
import subprocess
import termios

import pytest

from lab import DEADLINE, HOST, processes, wait_for
from lab.job import PYTHON, Output, Terminal, descendants, output_of, start_job
from lab.kernel import without_calls

IDLE = "echo ready; exec sleep 600"


def execute(keyhole, script, *flags, **options):
    return keyhole.command("exec", *flags, "--", "sh", "-c", script, **options)


def failure(result):
    assert (result.returncode, result.stdout) == (125, ""), result
    return result.stderr


def start_exec(keyhole, script):
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    # A group of its own in our session is one that the kernel will stop.
    child = keyhole.start("exec", "--", "sh", "-c", script, process_group=0, **pipes)
    output = Output(child.stdout.fileno())
    output.until("ready\n")
    return child, output


def second_terminal(keyhole):
    """A shell in which `keyhole` is a command."""
    keyhole.environment["PATH"] = f"{keyhole.binary.parent}:{keyhole.environment['PATH']}"
    terminal = Terminal(keyhole, ["-is"], ())
    terminal.until("prompt>")
    return contextlib.closing(terminal)


PORTRAIT = """
import ctypes, errno, json, os, sys
def attempt(action, *arguments):
    try:
        action(*arguments)
        return "done"
    except OSError as error:
        return errno.errorcode[error.errno]
def landlock_domains():
    # A process can be in 16 at most, which is also the result with no Landlock.
    call = ctypes.CDLL(None).syscall
    ruleset = call(444, (ctypes.c_uint64 * 3)(0, 0, 2), ctypes.c_size_t(24), 0)
    ctypes.CDLL(None).prctl(38, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    return 16 - sum(call(446, ruleset, 0) == 0 for _ in range(16))
def count_in_child():
    return os.waitstatus_to_exitcode(os.waitpid(os.fork() or os._exit(landlock_domains()), 0)[1])
kept = ("Uid", "Gid", "Cap", "NoNewPrivs", "Seccomp", "Umask")
print(json.dumps({
    "descriptors": os.listdir("/proc/self/fd"),
    "namespaces": [os.readlink(f"/proc/self/ns/{name}") for name in os.listdir("/proc/self/ns")],
    "status": [line for line in open("/proc/self/status") if line.startswith(kept)],
    "files": [open(f"/proc/self/{name}").read() for name in ("limits", "cgroup", "mountinfo")],
    "domains": count_in_child(),
    "environment": dict(os.environ),
    "parent": attempt(os.readlink, f"/proc/{os.getppid()}/fd/3"),
    "control": attempt(os.listdir, sys.argv[1]),
}))
print("ready", flush=True)
for pid in sys.stdin:
    print(attempt(os.kill, int(pid), 0), flush=True)
"""


@pytest.mark.not_under("gvisor", "vm", reason="commands in one guest are not kept apart")
def test_second_command_is_confined_like_the_first(keyhole, policy, origin):
    secret = policy.secret()
    command = [PYTHON, "-c", PORTRAIT, keyhole.state / "control"]
    job = keyhole.start(
        *keyhole.run_arguments(*command), stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    output = Output(job.stdout.fileno())
    first = json.loads(output.until("ready\n"))
    result = keyhole.command("exec", "--", *command, env={"LEAK": "1", "TERM": "other"})
    second = json.loads(output_of(result).removesuffix("ready\n"))
    host = subprocess.check_output(command, stdin=subprocess.DEVNULL).splitlines()[0]
    domains = [each.pop("domains") for each in (json.loads(host), second, first)]
    has_landlock = domains != [16] * 3
    assert second == first and (not has_landlock or domains[0] < domains[1] < domains[2])
    assert (first["parent"], first["control"]) == ("EACCES", "ENOENT")
    assert secret.name in first["environment"]

    assert execute(keyhole, "/.keyhole/keyhole exec -- true").returncode != 0
    output_of(execute(keyhole, f"curl -s https://{HOST}/; curl -s https://elsewhere.example.org/"))
    assert [record["decision"] for record in keyhole.records(2)] == ["allow", "deny"]
    lines = [line for line in keyhole.audit_lines() if line.get("event") == "exec"]
    assert [line["detail"] for line in lines] == [PYTHON, "sh", "sh"]
    assert {line["by"]["uid"] for line in lines} == {os.getuid()}

    _, beside = start_exec(keyhole, "echo ready; echo $$; exec sleep 600")
    os.write(job.stdin.fileno(), beside.until("\n").encode() + b"\n")
    assert output.until("\n") == ("EPERM" if has_landlock else "done")

    # It can end the first command, and ends with it.
    script = "for p in $(pgrep -P 1 python); do kill $p; done; exec sleep 600"
    assert "the sandbox has ended" in failure(execute(keyhole, script))
    assert job.wait(DEADLINE) == 143


@pytest.mark.any_user
def test_streams_signals_and_status_pass_through(keyhole):
    def as_in_a_script():
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        without_calls("landlock_create_ruleset")()

    job, _ = start_job(keyhole, "sh", "-c", IDLE, preexec_fn=as_in_a_script)
    text = "".join(f"{number}\0\n" for number in range(200_000))
    result = execute(keyhole, "cat; echo problem >&2; exit 7", input=text)
    assert (result.returncode, result.stdout == text, result.stderr) == (7, True, "problem\n")
    script = "for n in $(seq 50); do echo out; echo error >&2; done #" + "x" * 100_000
    assert output_of(execute(keyhole, script, stderr=subprocess.STDOUT)) == "out\nerror\n" * 50
    result = keyhole.command("exec", "--", "absent")
    assert result.returncode == 127 and "absent: not found in the sandbox" in result.stderr
    with open("/dev/full", "w") as full:
        result = execute(keyhole, "echo lost", stdout=full)
    assert result.returncode == 125 and "No space left" in result.stderr
    # What it leaves behind cannot keep the caller's pipe open.
    assert execute(keyhole, "yes & exit 3").returncode == 3

    child, _ = start_exec(keyhole, "echo ready; exec yes")
    child.stdout.close()
    assert child.wait(DEADLINE) == 128 + signal.SIGPIPE

    script = "trap 'echo got' USR1; echo ready; while :; do sleep 600 & wait; done"
    child, output = start_exec(keyhole, script)
    child.send_signal(signal.SIGTSTP)
    wait_for(lambda: processes.status(child.pid)["State"][0] == "T", "exec to stop")
    child.send_signal(signal.SIGCONT)
    child.send_signal(signal.SIGUSR1)
    output.until("got\n")
    child.send_signal(signal.SIGINT)
    assert child.wait(DEADLINE) == 130

    before = set(descendants(job.pid))
    child, _ = start_exec(keyhole, IDLE)
    started = set(descendants(job.pid)) - before
    child.kill()
    wait_for(lambda: not any(map(processes.is_running, started)), "the command to hang up")
    assert started and job.poll() is None


def test_second_shell_has_a_working_terminal(keyhole):
    job, _ = start_job(keyhole, "sh", "-c", IDLE)
    before = set(descendants(job.pid))
    with second_terminal(keyhole) as terminal:
        termios.tcsetwinsize(terminal.descriptor, (20, 70))
        settings = termios.tcgetattr(terminal.descriptor)
        terminal.type(
            "TERM=vt220 keyhole exec -- env PS1=in$((1 + 1))side bash --norc --noediting\n"
        )
        terminal.until("in2side")
        terminal.type("echo $TERM $(tty) $(stty size)\n")
        terminal.until("vt220 /dev/pts/0 20 70")
        sleeper = "trap 'stty size' WINCH; echo \\$((6 * 7)); while :; do sleep 600 & wait; done"
        terminal.type(f'sh -c "{sleeper}"\n')
        terminal.until("42")
        termios.tcsetwinsize(terminal.descriptor, (30, 90))
        terminal.until("30 90")
        terminal.type("\x1a")
        terminal.until("Stopped")
        terminal.until("in2side")
        terminal.type("kill -9 %1; sh -c 'echo $((6 * 7)); exec sleep 600'\n")
        terminal.until("42")
        terminal.type("\x03")
        terminal.until("in2side")
        terminal.type("exit\n")
        terminal.until("prompt>")
        assert termios.tcgetattr(terminal.descriptor) == settings
        terminal.type("echo status=$?\n")
        terminal.until("status=130")

        # With no shell inside, Ctrl-Z suspends the job outside.
        terminal.type("keyhole exec -- sh -c 'echo $((6 * 7)); read x; echo got $x'\n")
        terminal.until("42")
        terminal.type("\x1a")
        terminal.until("Stopped")
        terminal.until("prompt>")
        terminal.type("fg\n")
        wait_for(lambda: termios.tcgetattr(terminal.descriptor) != settings, "a raw terminal")
        terminal.type("text\n")
        terminal.until("got text")
        terminal.until("prompt>")

        terminal.type(
            "keyhole exec -- sh -c 'echo $((6 * 7)); cat' | tr a-z A-Z; echo $((7 * 7))\n"
        )
        terminal.type("piped\n\x04")
        terminal.until("PIPED")
        terminal.until("49")
        terminal.until("prompt>")

        # In the background it leaves the keyboard alone, until `fg`.
        terminal.type("keyhole exec -- sh -c 'echo $((6 * 7)); read x; echo got $x; sleep 600' &\n")
        terminal.until("42\r")
        terminal.type("echo $((7 * 7))th; fg\n")
        terminal.until("49th")
        wait_for(lambda: not termios.tcgetattr(terminal.descriptor)[3] & termios.ECHO, "raw mode")
        terminal.type("more\n")
        terminal.until("got more")
        family = descendants(terminal.shell.pid) + descendants(job.pid)
        started = set(family) - before
    wait_for(lambda: not any(map(processes.is_running, started)), "the hangup to end it")


# Leaves behind a process that has all that the command had, and uses it when a file appears.
LINGERER = """
import fcntl, os, signal, termios, time
signal.signal(signal.SIGHUP, signal.SIG_IGN)
held = [0, 1, 2, os.open("/dev/tty", os.O_RDWR)]
try:
    fcntl.ioctl(0, termios.TIOCSTI, b"x")
except PermissionError:
    print("devices", *{os.fstat(each).st_dev for each in held[:3]}, "end", flush=True)
if os.fork() == 0:
    open("/tmp/go").read()
    for each in held:
        try:
            os.write(each, b"LATE")
        except OSError:
            pass
    open("/tmp/done", "w").close()
"""


@pytest.mark.any_user
@pytest.mark.not_under("gvisor", reason="it has no /dev/tty")
@pytest.mark.not_under("vm", reason="the terminal is the guest kernel's, which allows TIOCSTI")
def test_sandbox_gets_no_hold_on_the_second_terminal(keyhole):
    (keyhole.work / "linger.py").write_text(LINGERER)
    job, _ = start_job(keyhole, "sh", "-c", "mkfifo /tmp/go /tmp/done; " + IDLE)
    with second_terminal(keyhole) as terminal:
        ours = os.stat(f"/proc/{terminal.shell.pid}/fd/0").st_dev
        terminal.type(f"keyhole exec -- {PYTHON} linger.py\n")
        terminal.until("devices")
        [theirs] = terminal.until("end").split()
        assert int(theirs) != ours
        terminal.until("prompt>")
        output_of(execute(keyhole, ": >/tmp/go; cat /tmp/done"))
        terminal.type("echo $((6 * 7))\n")
        assert "LATE" not in terminal.until("42")

        settings = termios.tcgetattr(terminal.descriptor)
        terminal.type("keyhole exec -- sh -c 'echo $((7 * 7)); exec sleep 600'\n")
        terminal.until("49")
        # The shim must not take this for a sign that the next one has reached the command already.
        output_of(execute(keyhole, "kill -TERM 1"))
        job.terminate()
        terminal.until("the sandbox has ended")
        assert termios.tcgetattr(terminal.descriptor) == settings


@pytest.mark.any_user
def test_sandboxes_are_listed_and_chosen_by_folder_or_name(keyhole):
    def start(name, folder, *flags):
        flags = [*flags, "--name", name, "--env", f"WHICH={name}"]
        arguments = keyhole.run_arguments("sh", "-c", IDLE, "\x1b[2J", flags=flags)
        job = keyhole.start(*arguments, stdout=subprocess.PIPE, cwd=folder)
        Output(job.stdout.fileno()).until("ready\n")
        return job

    inner, elsewhere = keyhole.work / "inner", keyhole.folder / "else where"
    for folder in (inner, elsewhere):
        folder.mkdir()
    keyhole.serve()
    assert "no sandbox runs in" in failure(execute(keyhole, "true"))
    one = start("one", keyhole.work, "--publish", "5173", "--publish", "8080:3000")
    start("two", elsewhere)

    listed = [json.loads(line) for line in output_of(keyhole.command("ps", "--json")).splitlines()]
    assert {each["name"]: each["folder"] for each in listed} == {
        "one": str(keyhole.work),
        "two": str(elsewhere),
    }
    assert listed[0]["command"] == ["sh", "-c", IDLE, "\x1b[2J"]
    ports = [{"host_port": 5173, "port": 5173}, {"host_port": 8080, "port": 3000}]
    assert (one.pid, ports) in [(each["pid"], each["ports"]) for each in listed]
    table = output_of(keyhole.command("ps"))
    assert f"  5173,8080:3000  {keyhole.work}  " in table
    assert table.startswith("NAME  AGE") and table.count(f"sh -c '{IDLE}' '\\x1b[2J'\n") == 2

    where = "echo $WHICH $PWD"
    assert output_of(execute(keyhole, where, cwd=inner)) == f"one {inner}\n"
    assert output_of(execute(keyhole, where, "--sandbox", "two")) == f"two {elsewhere}\n"
    assert "no running sandbox is named" in failure(execute(keyhole, where, "--sandbox", "serve"))
    three = start("three", keyhole.work)
    assert "2 sandboxes run here" in failure(execute(keyhole, where))

    three.send_signal(signal.SIGSTOP)
    wait_for(lambda: processes.status(three.pid)["State"][0] == "T", "the run to stop")
    result = keyhole.command("ps")
    assert result.returncode == 1 and "suspended" in result.stderr and "\ntwo " in result.stdout


@pytest.mark.any_user
def test_nothing_starts_that_cannot_be_logged(keyhole):
    job, _ = start_job(keyhole, "sh", "-c", IDLE)
    usual = resource.prlimit(job.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(job.pid, resource.RLIMIT_FSIZE, (keyhole.audit.stat().st_size, usual[1]))
    assert "the audit log cannot be written" in failure(execute(keyhole, "touch /tmp/ran"))
    resource.prlimit(job.pid, resource.RLIMIT_FSIZE, usual)
    assert output_of(execute(keyhole, "test ! -e /tmp/ran && echo absent")) == "absent\n"
