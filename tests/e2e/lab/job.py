"""Ways to start `keyhole run`: to its end, as a job, or from a shell on a terminal."""

import os
import pty
import select
import subprocess
from pathlib import Path

from lab import DEADLINE

PYTHON = "/usr/bin/python3"


def shell(keyhole, script, *flags, **options):
    return keyhole.run("sh", "-c", script, flags=flags, **options)


def output_of(result):
    assert result.returncode == 0, result
    return result.stdout


def python(keyhole, script, **options):
    return output_of(keyhole.run(PYTHON, "-c", script, **options))


def refusal_to_start(keyhole, *flags, **options):
    result = keyhole.run("echo", "ran", flags=flags, **options)
    assert (result.returncode, result.stdout) == (125, ""), result
    assert result.stderr.count("\n") == 1, result.stderr
    return result.stderr


class Output:
    def __init__(self, descriptor):
        self.descriptor, self.text = descriptor, ""

    def until(self, word):
        """Returns what came before the next `word`."""
        while word not in self.text:
            assert select.select([self.descriptor], [], [], DEADLINE)[0], (word, self.text)
            piece = os.read(self.descriptor, 4096)
            assert piece, (word, self.text)
            self.text += piece.decode()
        before, _, self.text = self.text.partition(word)
        return before


def descendants(pid):
    children = map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
    return [each for child in children for each in (child, *descendants(child))]


def start_job(keyhole, *command, **options):
    arguments = keyhole.run_arguments(*command)
    job = keyhole.start(*arguments, stdout=subprocess.PIPE, start_new_session=True, **options)
    output = Output(job.stdout.fileno())
    output.until("ready\n")
    return job, output


class Terminal(Output):
    """A shell on a terminal of its own, with `keyhole run -- COMMAND` as its "$@"."""

    def __init__(self, keyhole, shell_arguments, command, **options):
        master, slave = pty.openpty()
        super().__init__(master)
        run = [keyhole.binary, *keyhole.run_arguments(*command)]
        self.shell = subprocess.Popen(
            ["setsid", "--ctty", "bash", "--norc", "--noediting", *shell_arguments, *run],
            env={**keyhole.environment, "PS1": "prompt>"},
            cwd=keyhole.work,
            **dict.fromkeys(("stdin", "stdout", "stderr"), slave),
            **options,
        )
        keyhole.children.append(self.shell)
        os.close(slave)

    def type(self, text):
        os.write(self.descriptor, text.encode())

    def close(self):
        os.close(self.descriptor)
