"""Reloads `keyhole serve` by SIGHUP."""

import signal

from lab import wait_for


def answers(server):
    return [line for line in server.output.splitlines() if "reloaded" in line]


def begin_reload(server):
    """Returns a function that waits for the answer."""
    count = len(answers(server))
    server.keyhole.policy.write()
    server.process.send_signal(signal.SIGHUP)
    return lambda: wait_for(lambda: answers(server)[count:], "the reload")[0]


def reload(server):
    assert begin_reload(server)() == "keyhole: reloaded"


def key(secret):
    return {"X-Api-Key": secret.placeholder}


class Gate:
    """A secret's helper that the test can keep from answering."""

    def __init__(self, policy, secret):
        self.shut, self.reached = policy.folder / "shut", policy.folder / "reached"
        script = f"while [ -e {self.shut} ]; do : >{self.reached}; sleep 0.02; done; cat $0"
        entry = policy.document["secrets"][secret.name]
        entry.update(command=["/bin/sh", "-c", script, str(secret.file)])

    def close(self):
        self.reached.unlink(missing_ok=True)
        self.shut.touch()

    def await_helper(self):
        wait_for(self.reached.exists, "the helper")

    def open(self):
        self.shut.unlink()
