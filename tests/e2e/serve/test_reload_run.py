"""A reload under `keyhole run`, whose sandbox cannot be changed and must not choose the policy."""

import os
import signal
import subprocess

import pytest

from lab import DEADLINE, HOST, OTHER_HOST

# Runs each line that it reads, and then prints an empty one.
SHELL = 'while read -r line; do sh -c "$line" </dev/null; echo; done'


class Sandbox:
    def __init__(self, keyhole, policy_file=None):
        self.keyhole = keyhole
        arguments = keyhole.run_arguments("sh", "-c", SHELL)
        arguments[2] = policy_file or arguments[2]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.run = keyhole.start(*arguments, text=True, **pipes)
        assert self.do("printf ready") == "ready"

    def do(self, line):
        print(line, file=self.run.stdin, flush=True)
        return self.run.stdout.readline().strip()

    def status(self, host):
        return int(self.do(f"curl -sm15 -o /dev/null -w '%{{http_code}}' https://{host}/"))

    def reload(self):
        self.keyhole.policy.write()
        return self.keyhole.command("reload")

    def end(self):
        errors = self.run.communicate(timeout=DEADLINE)[1]
        self.keyhole.check_output(errors)
        assert self.run.returncode == 0 and "restarting" not in errors, errors


def test_rules_change_at_once_and_what_cannot_is_said(keyhole, policy, origin, folder):
    for name in ("old", "new"):
        (folder / name).mkdir()
    policy.allow(HOST, "tcp://db.example.com:5432")
    policy.document["sandbox"] = {"share": [str(folder / "old")]}
    sandbox = Sandbox(keyhole)
    assert sandbox.reload().stdout.count("\n") == 1
    assert (sandbox.status(HOST), sandbox.status(OTHER_HOST)) == (200, 403)

    policy.document["allow"] = ["tcp://db.example.com:5433", "tcp://cache.example.com:6379"]
    policy.secret(to=[OTHER_HOST, f"{OTHER_HOST}:8443"])
    policy.document["sandbox"] = {"share": [str(folder / "new")]}
    result = sandbox.reload()
    assert (sandbox.status(HOST), sandbox.status(OTHER_HOST)) == (403, 200)
    outcome, *caveats = result.stdout.splitlines()
    assert result.returncode == 0 and outcome.endswith(": reloaded")
    assert [each.removesuffix(" until a restart") for each in caveats] == [
        f"  but {folder}/old is still shared read-only",
        f"  but {folder}/new is not shared read-only",
        "  but tcp://cache.example.com has no address in the sandbox",
        "  but port 5433 of db.example.com stays closed in the sandbox",
        "  but port 8443 stays closed in the sandbox",
        "  but the command does not get the new $KEY",
    ]
    sandbox.end()


def test_a_policy_that_the_command_could_have_written_is_not_reloaded(keyhole, policy, origin):
    policy.upstream["ca_file"] = str(policy.folder / "origin-ca.pem")
    inside = keyhole.work / "policy.yaml"
    inside.write_text(policy.write().read_text())
    sandbox = Sandbox(keyhole, inside)
    # As an editor saves, which takes the read-only mount off.
    (keyhole.work / "draft").write_text(inside.read_text())
    (keyhole.work / "draft").rename(inside)
    widen = f"""sed -i 's/"version": 1/"allow": ["{HOST}"]/' policy.yaml && printf done"""
    assert sandbox.do(widen) == "done"

    result = sandbox.reload()
    assert result.returncode and "able to replace the policy" in result.stdout
    assert sandbox.status(HOST) == 403
    sandbox.end()


def test_a_reload_repeats_the_checks_of_the_start(keyhole, policy, origin):
    secret = policy.secret()
    sandbox = Sandbox(keyhole)
    work, good = keyhole.work, policy.document
    for name in ("inside.key", "helper"):
        (work / name).write_text("#!/bin/sh\n")
    (work / "ca.pem").write_bytes((policy.folder / "origin-ca.pem").read_bytes())
    (policy.folder / "linked.key").hardlink_to(work / "inside.key")

    def with_secret(**source):
        return {"secrets": {"NEW": {"to": [OTHER_HOST], **source}}}

    faults = {
        "would see the file of the secret NEW (": with_secret(file=str(work / "inside.key")),
        "under a second name": with_secret(file="linked.key"),
        "replace the helper": with_secret(command=["/bin/sh", str(work / "helper")]),
        "replace upstream.ca_file": {"upstream": {**policy.upstream, "ca_file": f"{work}/ca.pem"}},
        "port 53": {"allow": [f"{HOST}:53"]},
    }
    for cause, fault in faults.items():
        policy.document = {**good, "deny": [HOST], **fault}
        result = sandbox.reload()
        assert result.returncode and cause in result.stdout

    policy.document = {**good, "deny": [HOST]}
    (work / "alias").hardlink_to(policy.write())
    assert "has a second name" in sandbox.reload().stdout
    assert sandbox.do(f'curl -sm15 -H "X-Api-Key: $KEY" https://{HOST}/') == "ok"
    assert origin.only_request["X-Api-Key"] == secret.value
    sandbox.end()


def test_a_hang_up_ends_the_command_and_reloads_nothing(keyhole):
    sandbox = Sandbox(keyhole)
    sandbox.run.send_signal(signal.SIGHUP)
    assert sandbox.run.wait(DEADLINE) == 128 + signal.SIGHUP
    assert [line["event"] for line in keyhole.audit_lines()] == ["start"]


@pytest.mark.leakcheck
def test_a_policy_from_a_pipe_is_not_read_again_as_an_empty_one(keyhole, policy, monkeypatch):
    policy.deny(HOST)
    policy.upstream.clear()
    text, pipe = policy.write().read_text(), policy.folder / "pipe"
    os.mkfifo(pipe)
    writer = subprocess.Popen(["sh", "-c", 'printf %s "$0" >"$1"', text, pipe])
    keyhole.children.append(writer)
    monkeypatch.setattr(policy, "write", lambda: pipe)
    keyhole.serve()
    assert "is not a regular file" in keyhole.command("reload").stdout
