"""`keyhole run` as a shell's job: signals, the process group and the terminal."""

import contextlib
import os
import signal
import subprocess
import termios

import pytest

from lab import CHILDREN, DEADLINE, HOST, processes, wait_for
from lab.job import PYTHON, Terminal, descendants, output_of, shell, start_job
from lab.kernel import without_calls


@pytest.fixture(params=["this kernel", "no Landlock"])
def kernel(request):
    """Options for Popen."""
    hides = request.param == "no Landlock"
    return {"preexec_fn": without_calls("landlock_create_ruleset")} if hides else {}


def interactive(keyhole, *command, **options):
    return contextlib.closing(Terminal(keyhole, ["-is"], command, **options))


# Prints each signal that it takes. SIGUSR2 passes through the same hands after the others.
LISTENER = """
import signal, sys
signals = set(signal.Signals) - {signal.SIGTSTP, signal.SIGCONT}
signal.pthread_sigmask(signal.SIG_BLOCK, signals)
print("ready", flush=True)
while (name := signal.Signals(signal.sigwait(signals)).name) != "SIGUSR2":
    print(name, flush=True)
while extra := signal.sigtimedwait(signals, 0):
    print("again", extra.si_signo)
print("done")
"""


LEADER = pytest.mark.not_under("gvisor", "vm", reason="the command leads a group, so setsid forks")


@pytest.mark.parametrize("leaves_group", [False, pytest.param(True, marks=LEADER)])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_signal_reaches_the_command_once(keyhole, send, leaves_group, kernel):
    job, output = start_job(keyhole, *["setsid"] * leaves_group, PYTHON, "-c", LISTENER, **kernel)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGWINCH"):
        send(job.pid, signal.Signals[name])
        assert output.until(name + "\n") == ""
    job.send_signal(signal.SIGUSR2)
    assert output.until("done") == "" and job.wait(DEADLINE) == 0


def test_signal_that_the_caller_ignores_stays_ignored(keyhole):
    def ignore():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    assert output_of(shell(keyhole, "kill -HUP $$; echo alive", preexec_fn=ignore)) == "alive\n"


@pytest.mark.not_under("gvisor", "vm", reason="what is typed as the command ends is read ahead")
def test_terminal_keys_and_resizing_act_as_with_no_sandbox(keyhole, kernel):
    with interactive(keyhole, PYTHON, "-c", LISTENER, **kernel) as terminal:
        terminal.type('"$@"\n')
        terminal.until("ready")
        termios.tcsetwinsize(terminal.descriptor, (30, 90))
        terminal.until("SIGWINCH")

        terminal.type("\x1a")
        terminal.until("Stopped")
        terminal.until("prompt>")
        terminal.type("fg\n")
        wait_for(lambda: os.tcgetpgrp(terminal.descriptor) != terminal.shell.pid, "fg")

        terminal.type("\x03")
        assert "SIG" not in terminal.until("SIGINT")
        os.kill(os.tcgetpgrp(terminal.descriptor), signal.SIGUSR2)
        assert terminal.until("done").strip() == ""
        terminal.type("echo status=$?\n")
        terminal.until("status=0")


def test_caller_gets_the_terminal_back_from_a_shell_inside(keyhole):
    script = ["-c", '"$@"; echo "ended"; read -r line; echo "got $line"', "bash"]
    with contextlib.closing(Terminal(keyhole, script, ["bash", "--norc", "-i"])) as terminal:
        terminal.type("echo $((6 * 7)); exit\n")
        terminal.until("42")
        terminal.until("ended")
        terminal.type("text\n")
        terminal.until("got text")


def test_shell_inside_hands_the_terminal_back_to_the_script_that_started_it(keyhole, kernel):
    script = 'sh -i -c true; echo "shell=$?"; read -r line; echo "got $line"'
    with interactive(keyhole, "sh", "-c", script, **kernel) as terminal:
        terminal.type('"$@"\n')
        assert "process group" not in terminal.until("shell=")
        assert terminal.until("\n").strip() == "0"
        terminal.type("text\n")
        assert "Stopped" not in terminal.until("got text")


# The caller's process group

# A calling script that says whether it got SIGUSR1.
CALLER = 'trap "echo caller=$((6 * 7))" USR1; "$@"; echo "status=$?"'


def test_signal_to_the_commands_group_stays_in_the_sandbox(keyhole, kernel):
    script = 'trap "echo command" USR1; kill -USR1 0; sleep 600 & kill -KILL 0'
    result = subprocess.run(
        ["sh", "-c", CALLER, "sh", keyhole.binary, *keyhole.run_arguments("sh", "-c", script)],
        env=keyhole.environment,
        cwd=keyhole.work,
        capture_output=True,
        text=True,
        timeout=DEADLINE,
        start_new_session=True,
        **kernel,
    )
    assert result.stdout.split() == ["command", "status=137"], result


def test_signal_to_the_commands_group_stays_in_the_sandbox_on_a_terminal(keyhole, kernel):
    command = ["sh", "-c", 'trap "" USR1; kill -USR1 0; exit 7']
    with contextlib.closing(Terminal(keyhole, ["-c", CALLER, "-"], command, **kernel)) as terminal:
        assert "caller=42" not in terminal.until("status=7")


@pytest.mark.not_under("gvisor", "vm", reason="SIGUSR2 goes to the command alone")
def test_signal_to_the_callers_group_reaches_the_commands_children(keyhole, kernel):
    script = 'trap : USR2; "$@"; exit $?'
    job, output = start_job(keyhole, "sh", "-c", script, "sh", PYTHON, "-c", LISTENER, **kernel)
    os.killpg(job.pid, signal.SIGUSR2)
    assert output.until("done") == "" and job.wait(DEADLINE) == 0


def test_command_that_stops_itself_does_not_hold_up_the_audit_log(keyhole, kernel):
    script = f"""
(until grep -q stopped /proc/$$/status; do sleep 0.01; done; curl -s https://{HOST}/) &
echo ready; kill -STOP $$"""
    job, _ = start_job(keyhole, "sh", "-c", script, **kernel)
    assert keyhole.records(1)[0]["reason"] == "not-allowed"
    job.send_signal(signal.SIGCONT)
    assert job.wait(DEADLINE) == 0


def test_command_cannot_lower_the_callers_priority(keyhole):
    script = "renice -n 19 -g 0; echo ready; read x"
    job, _ = start_job(keyhole, "sh", "-c", script, stdin=subprocess.PIPE)
    assert os.getpriority(os.PRIO_PROCESS, job.pid) == os.getpriority(os.PRIO_PROCESS, 0)


# Programs that take over the terminal


def keyhole_has_stopped(terminal):
    statuses = map(processes.status, descendants(terminal.shell.pid))
    return next(each for each in statuses if each["Name"] == "keyhole")["State"][0] == "T"


# Like an editor, it reads Ctrl-Z as a key and suspends its own process group.
FULL_SCREEN = """
import curses, os, signal
def main(screen):
    curses.raw()
    signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    news = "started"
    while True:
        screen.clear()
        screen.addstr(news)
        key = screen.getch()
        if key == ord("q"):
            return
        if key == 26:
            curses.endwin()
            os.kill(0, signal.SIGTSTP)
        news = "size=%dx%d" % screen.getmaxyx() if key == curses.KEY_RESIZE else f"key={key}"
curses.wrapper(main)
"""


@pytest.mark.parametrize("line", ['"$@"', """sh -c '"$@"; exit $?' sh "$@" """])
def test_full_screen_program_draws_resizes_and_suspends(keyhole, kernel, line):
    keyhole.environment["TERM"] = "xterm"
    with interactive(keyhole, PYTHON, "-c", FULL_SCREEN, **kernel) as terminal:
        terminal.type(line + "\n")
        terminal.until("started")
        terminal.type("\x03")
        terminal.until("key=3")

        def redrawn_after_resizing():
            # ncurses notices a new size only while it waits for a key.
            termios.tcsetwinsize(terminal.descriptor, (30, 90))
            terminal.type("x")
            return "size=30x90" in terminal.until("key=120")

        wait_for(redrawn_after_resizing, "the new size")
        terminal.type("\x1a")
        terminal.until("Stopped")
        # The shell reports its own child. A wrapper stops a moment before keyhole does.
        wait_for(lambda: keyhole_has_stopped(terminal), "keyhole to stop")
        terminal.type("fg; echo status=$?\n")
        terminal.until("key=26")
        terminal.type("q")
        terminal.until("status=0")


@pytest.mark.not_under("gvisor", "vm", reason="in a pipeline, a guest's input is read ahead")
def test_command_shares_the_terminal_with_a_pager(keyhole, kernel):
    script = "read -r line; echo $line-inside; exec sleep 600"
    pager = '{ read -r first; echo "<$first>"; read -r key </dev/tty; echo "<$key>"; read -r x; }'
    with interactive(keyhole, "sh", "-c", script, **kernel) as terminal:
        terminal.type(f'"$@" | {pager}\none\n')
        terminal.until("<one-inside>")
        terminal.type("two\n")
        terminal.until("<two>")
        terminal.type("\x03")
        terminal.until("prompt>")
        terminal.type("echo status=${PIPESTATUS[0]}\n")
        terminal.until("status=130")


# The end


@pytest.mark.parametrize(
    "victim, number, status",
    [
        ("supervisor", signal.SIGTERM, 143),
        ("supervisor", signal.SIGKILL, -9),
        ("bubblewrap", signal.SIGKILL, 125),
        ("shim", signal.SIGKILL, 125),
        ("command", signal.SIGKILL, 137),
    ],
)
@pytest.mark.not_under("gvisor", "vm", reason="it counts the namespace runner's processes")
def test_nothing_outlives_the_run(keyhole, policy, victim, number, status):
    policy.secret()
    job, _ = start_job(keyhole, "sh", "-c", "setsid sleep 600 & echo ready; wait")
    family = descendants(job.pid)
    bubblewrap = processes.descendant_named(job.pid, "bwrap")
    shim, command, _ = descendants(bubblewrap)
    pids = {"supervisor": job.pid, "bubblewrap": bubblewrap, "shim": shim, "command": command}
    os.kill(pids[victim], number)
    assert job.wait(DEADLINE) == status and len(family) == 5 + len(CHILDREN)
    wait_for(lambda: not any(map(processes.is_running, family)), "every process to end")
