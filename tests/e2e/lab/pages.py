"""Reads the Markdown pages, and types their examples into a shell as a reader would."""

import dataclasses
import os
import re
import signal
import subprocess
import time
from pathlib import Path

from lab import DEADLINE, namespace

CHECKOUT = Path(__file__).resolve().parents[3]
BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")
COMMAND = re.compile(r"(?m)^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)")
# What differs between runs: hashes, process ids, the time left, and what the allowlist fuzzer
# counts with another version of a parser.
VARYING = re.compile(r"\b([0-9a-f]{6,}|pid \d+|(\d+m)?\d+s|\d+m|\d+ allowed|[1-9]\d* go)\b")
ELISION = "..."


@dataclasses.dataclass
class File:
    """A block that is not a console's, and whose first line is a comment with its path."""

    path: str
    text: str


@dataclasses.dataclass
class Command:
    """A line of a console block that starts with `$ `, and the output that is shown below it."""

    line: str
    shown: str


def steps_of(page):
    for language, text in BLOCK.findall((CHECKOUT / page).read_text()):
        if language == "console":
            yield from (Command(*each) for each in COMMAND.findall(text))
        elif name := re.match(r"# (\S+\.\w+)\n", text):
            yield File(name[1], text)


def steady_lines(text):
    return [" ".join(VARYING.sub("X", line).split()) for line in text.splitlines() if line.strip()]


def matches(shown, output):
    """Whether `output` is what a page shows, where a line of three dots stands for any lines."""
    lines = (r"(.*\n)*" if x == ELISION else re.escape(x) + "\n" for x in steady_lines(shown))
    return re.fullmatch("".join(lines), "".join(line + "\n" for line in steady_lines(output)))


class Terminal:
    """One shell, so that variables and background jobs last from one command to the next.

    A command that reads its standard input gets `typed`.
    """

    def __init__(self, keyhole, path, typed):
        namespace.require_sealed()
        self.keyhole = keyhole
        self.folder = keyhole.folder / "terminal"
        self.folder.mkdir()
        (self.folder / "typed").write_text(typed + "\n")
        self.outputs = []
        self.shell = subprocess.Popen(
            ["bash"],
            stdin=subprocess.PIPE,
            cwd=keyhole.work,
            env={**keyhole.environment, "PATH": path},
            start_new_session=True,
            text=True,
        )

    def enter(self, line):
        """Gives the command's status, and the file to which it or its background job writes."""
        output = self.folder / str(len(self.outputs))
        status = output.with_suffix(".status")
        self.outputs.append(output)
        script = f"{{ {line}\n}} <{self.folder}/typed >{output} 2>&1; echo $? >{status}"
        print(script, file=self.shell.stdin, flush=True)
        end = time.monotonic() + 6 * DEADLINE
        while not (status.exists() and status.read_text()):
            assert time.monotonic() < end, f"{line} did not end: {output.read_text()}"
            time.sleep(0.01)
        return int(status.read_text()), output

    def check(self, command):
        """The command must print what is shown. If nothing is, it must also succeed."""
        status, output = self.enter(command.line)
        is_job = command.line.endswith("&")
        reads_log = command.line.startswith("keyhole log")  # A record follows its reply.
        end = time.monotonic() + DEADLINE
        while not matches(command.shown, text := output.read_text()):
            assert (is_job or reads_log) and time.monotonic() < end, f"$ {command.line}\n{text}"
            time.sleep(0.05)
            if reads_log:
                status, output = self.enter(command.line)
        assert status == 0 or command.shown, command

    def close(self):
        self.shell.stdin.write("for job in $(jobs -p); do kill $job; done; wait\n")
        self.shell.stdin.close()
        try:
            self.shell.wait(DEADLINE)
        except subprocess.TimeoutExpired:
            os.killpg(self.shell.pid, signal.SIGKILL)
            raise
        for output in self.outputs:
            self.keyhole.check_output(output.read_text())
