"""Values and passphrases typed on a terminal are not shown, and the terminal is left as found."""

import os
import pty
import select
import signal
import subprocess
import termios

import pytest

from lab import DEADLINE, HOST, store
from lab.job import Output

PASSPHRASE = "four words typed unseen"


class Dialogue(Output):
    """`keyhole ARGUMENTS` on a terminal of its own."""

    def __init__(self, keyhole, *arguments):
        master, self.slave = pty.openpty()
        super().__init__(master)
        self.settings = termios.tcgetattr(self.slave)
        self.process = subprocess.Popen(
            ["setsid", "--ctty", keyhole.binary, *arguments],
            env=keyhole.environment,
            cwd=keyhole.work,
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.slave),
        )
        keyhole.children.append(self.process)

    def answer(self, question, keys):
        self.until(question)
        os.write(self.descriptor, keys.encode())

    def finish(self):
        """The exit status, and what was shown after the last question."""
        status = self.process.wait(DEADLINE)
        assert termios.tcgetattr(self.slave) == self.settings
        assert not select.select([self.slave], [], [], 0)[0], "input was left for the shell"
        os.write(self.slave, b"<end>")
        shown = self.until("<end>")
        os.close(self.slave)
        os.close(self.descriptor)
        return status, shown.strip()


def set_by_typing(keyhole, keys):
    dialogue = Dialogue(keyhole, "secret", "set", "A")
    dialogue.answer("(hidden): ", keys)
    return dialogue.finish()


def init_by_typing(keyhole, first, second):
    dialogue = Dialogue(keyhole, "secret", "init", "--passphrase")
    dialogue.answer("New passphrase for the store: ", first + "\r")
    dialogue.answer("again: ", second + "\r")
    return dialogue.finish()


def unlocking(keyhole, *arguments, keys=PASSPHRASE + "\r"):
    dialogue = Dialogue(keyhole, *arguments)
    dialogue.answer("Passphrase for the store: ", keys)
    return dialogue


@pytest.mark.parametrize(
    "keys, value",
    [("plain\r", "plain"), ("no\x15ab\u00e9\x7fc\r\n", "abc"), ("x" * 9000 + "\r", "x" * 9000)],
    ids=["plain", "edited", "longer than a terminal's line"],
)
def test_a_typed_value_is_stored_unseen(keyhole, keys, value):
    assert set_by_typing(keyhole, keys) == (0, "stored A")
    assert store.contents(keyhole) == {"A": value}


@pytest.mark.parametrize(
    "keys, cause",
    [("one\rtwo\r", "one line"), ("a\x1b[Db\r", "control"), ("x" * 16385 + "\r", "longer")],
    ids=["two lines", "arrow key", "too long"],
)
def test_a_value_that_would_be_stored_wrongly_is_refused(keyhole, keys, cause):
    status, shown = set_by_typing(keyhole, keys)
    assert status == 1 and cause in shown
    assert not (keyhole.state / "store").exists()


def test_ctrl_c_and_signals_restore_the_terminal(keyhole):
    assert set_by_typing(keyhole, "half\x03") == (-signal.SIGINT, "")
    dialogue = Dialogue(keyhole, "secret", "set", "A")
    dialogue.until("(hidden): ")
    dialogue.process.terminate()
    assert dialogue.finish() == (-signal.SIGTERM, "")


def test_a_mistyped_or_empty_passphrase_makes_no_store(keyhole):
    assert "differ" in init_by_typing(keyhole, "one", "two")[1]
    assert "empty" in init_by_typing(keyhole, "", "")[1]
    assert not (keyhole.state / "store").exists()


def test_a_passphrase_unlocks_the_store_for_run_and_serve(keyhole, origin):
    secret = store.stored_secret(keyhole)
    (keyhole.folder / "env").write_text(f"KEY={secret.value}")
    assert init_by_typing(keyhole, PASSPHRASE, PASSPHRASE) == (0, "")
    dialogue = unlocking(keyhole, "secret", "import", keyhole.folder / "env")
    assert dialogue.finish() == (0, "stored KEY")

    run = keyhole.run_arguments("sh", "-c", f'curl -sf -H "X-Api-Key: $KEY" https://{HOST}/')
    assert unlocking(keyhole, *run).finish()[0] == 0
    assert origin.only_request["X-Api-Key"] == secret.value

    for keys, cause in {"wrong\r": "wrong passphrase", "\x03": "interrupted"}.items():
        status, shown = unlocking(keyhole, *run, keys=keys).finish()
        assert status == 125 and cause in shown
    result = keyhole.command(*run, start_new_session=True)
    assert result.returncode == 125 and "keyhole-passphrase" in result.stderr

    dialogue = unlocking(keyhole, "serve", "-c", keyhole.policy.write(), "--workers", "1")
    assert PASSPHRASE not in dialogue.until("listening on")
    dialogue.process.terminate()
    assert dialogue.finish()[0] == 0
