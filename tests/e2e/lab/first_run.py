"""`keyhole run` with no policy, on a terminal whose questions the test answers."""

import os
import termios

from lab import DEADLINE
from lab.programs import SYSTEM_PATH, read_screen_until


def install_agent(keyhole, name):
    """A stand-in that runs its first argument as a shell script."""
    program = keyhole.home / ".local/bin" / name
    program.parent.mkdir(parents=True, exist_ok=True)
    program.write_text('#!/bin/sh\neval "$1"\n')
    program.chmod(0o755)
    keyhole.environment["PATH"] = f"{program.parent}:{SYSTEM_PATH}"


class Dialogue:
    def __init__(self, keyhole, *arguments, env=None, typed_ahead=b""):
        self.keyhole = keyhole
        self.terminal, self.device = os.openpty()
        termios.tcsetwinsize(self.device, (40, 120))
        os.write(self.terminal, typed_ahead)
        self.child = keyhole.start(
            "run",
            *arguments,
            env={"TERM": "xterm", **(env or {})},
            preexec_fn=lambda: os.login_tty(self.device),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.child.kill()
        self.child.wait()
        os.close(self.terminal)
        os.close(self.device)

    def until(self, text):
        screen = read_screen_until(self.terminal, text)
        self.keyhole.check_output(screen)
        return screen

    def answer(self, question, line):
        screen = self.until(question)
        self.type(line)
        return screen

    def type(self, line):
        os.write(self.terminal, f"{line}\n".encode())

    def status(self):
        return self.child.wait(DEADLINE)
