"""`keyhole allow`: rules for a sandbox that is running."""

import json
import re
import shlex
import subprocess

import pytest

from lab import DEADLINE, HOST, OTHER_HOST
from lab.approvals import Operator
from lab.job import Output


class Sandbox:
    """A shell that runs each line that it is sent."""

    def __init__(self, keyhole, *flags):
        arguments = ["run", "--audit", keyhole.audit, *flags, "--", "sh"]
        self.process = keyhole.start(*arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.output = Output(self.process.stdout.fileno())
        self.run("true")

    def begin(self, line):
        self.process.stdin.write(f"{line}; echo FINISHED\n".encode())
        self.process.stdin.flush()

    def result(self):
        return self.output.until("FINISHED\n")

    def run(self, line):
        self.begin(line)
        return self.result()

    def end(self):
        self.process.communicate(timeout=DEADLINE)
        assert self.process.returncode == 0


@pytest.mark.any_user
def test_rules_apply_at_once_outlast_reloads_and_are_saved(keyhole, policy, origin):
    secret = policy.secret(to=[f"{HOST}/v1/**"])
    policy.document["unknown"] = "ask"
    policy.document["ask"] = [f"{OTHER_HOST}/asked"]
    file = policy.write()
    text = "# mine\n" + "".join(f"{k}: {json.dumps(v)}\n" for k, v in policy.document.items())
    file.write_text(text)
    file.chmod(0o640)
    link = policy.folder / "link.yaml"
    link.symlink_to(file)
    sandbox = Sandbox(keyhole, "-c", link)

    keyed = f'curl -s -H "X-Api-Key: $KEY" https://{HOST}/files'
    hint = shlex.split(sandbox.run(keyed).partition("with: keyhole ")[2])
    assert hint == ["allow", f"GET {HOST}/files with KEY"]
    for bad in ("{bad}", f"{OTHER_HOST} with KEY"):
        assert keyhole.command(*hint, bad, "--save").returncode == 2
    assert "secret-not-bound" in sandbox.run(keyed) and file.read_text() == text

    file.write_text("an edit: that is not finished")
    assert keyhole.command(*hint).returncode == 0
    assert sandbox.run(keyed) == "ok" and origin.only_request["X-Api-Key"] == secret.value
    file.write_text(text)

    operator = Operator(keyhole)
    urls = f"https://{OTHER_HOST}/a https://{OTHER_HOST}/asked https://{HOST}/b"
    sandbox.begin(f"curl -sZ --parallel-immediate {urls}")
    operator.waiting(3)
    assert keyhole.command("allow", "--save", OTHER_HOST).returncode == 0
    for approval in operator.waiting(2):
        assert operator.answer(approval, "--deny") == 0
    assert sandbox.result().count("not-approved") == 2 and origin.targets == ["/files", "/a"]
    assert file.read_text() == f"{text}allow:\n  - {OTHER_HOST}\n"
    assert link.is_symlink() and file.stat().st_mode & 0o777 == 0o640

    assert keyhole.command("reload").returncode == 0
    assert sandbox.run(keyed) == "ok"
    sandbox.end()
    events = [line for line in keyhole.audit_lines() if line.get("event") == "allow"]
    assert [line["outcome"] for line in events] == ["failed"] * 2 + ["allowed"] * 2
    assert [line["detail"] for line in events[2:]] == [hint[1], OTHER_HOST]


@pytest.mark.any_user
def test_saving_makes_the_default_policy_and_keeps_the_placeholders(keyhole):
    keyhole.command("secret", "set", "ANTHROPIC_API_KEY", input="made-up-key-0123456789\n")
    sandbox = Sandbox(keyhole, "--preset", "anthropic")
    rule = "GET api.anthropic.com/v1/files with ANTHROPIC_API_KEY"
    assert keyhole.command("allow", "--save", rule).returncode == 0
    assert (keyhole.home / ".config/keyhole/policy.yaml").read_text() == f"allow:\n  - {rule}\n"
    reloaded = keyhole.command("reload")
    assert reloaded.returncode == 0 and "but" not in reloaded.stdout
    sandbox.end()
    assert keyhole.command("check").returncode == 0
    assert keyhole.command("allow", rule).returncode == 1


def test_a_policy_in_the_sandboxs_reach_takes_rules_but_is_not_saved_to(keyhole, policy, origin):
    policy.upstream["ca_file"] = str(policy.folder / "origin-ca.pem")
    file = keyhole.work / "policy.yaml"
    file.write_text(text := json.dumps(policy.document))
    sandbox = Sandbox(keyhole, "-c", file, "--share", keyhole.binary)
    inside = f"KEYHOLE_STATE_DIR={keyhole.state} {keyhole.binary} allow {HOST} 2>&1; echo $?"
    assert sandbox.run(inside).endswith("\n1\n")

    refused = keyhole.command("allow", "--save", HOST)
    assert refused.returncode == 1 and "nothing was allowed" in refused.stderr
    assert "not-allowed" in sandbox.run(f"curl -s https://{HOST}/") and file.read_text() == text
    assert keyhole.command("allow", HOST).returncode == 0
    assert sandbox.run(f"curl -s https://{HOST}/") == "ok"

    local = ["GET http://LocalHost/x", "http://[::1]:81", "tcp://127.0.0.1:5432"]
    warnings = keyhole.command("allow", *local, f"{OTHER_HOST}/localhost").stderr
    assert re.findall('"(.*)" lets a sandbox reach a service on this machine', warnings) == local
    sandbox.end()
