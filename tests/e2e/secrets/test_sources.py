"""Where a secret's value comes from: files, and helpers with what they may and may not do."""

import json
import os

import pytest

from lab import processes, wait_for

REQUEST = 'curl -s -H "X-Api-Key: $KEY" https://api.example.com/'


def shell_secret(policy, script, **keys):
    """A secret from a shell script, in which $0 is the file that holds the value."""
    file = str(policy.folder / "KEY.key")
    return policy.secret(source="command", command=["/bin/sh", "-c", script, file], **keys)


def complaint(keyhole, **options):
    """What `run` says when it refuses to start."""
    result = keyhole.run("echo", "started", **options)
    assert (result.returncode, result.stdout) == (125, "")
    return result.stderr


def wait_until_gone(pid_file):
    pid = int(pid_file.read_text())
    wait_for(lambda: not processes.is_running(pid), "the helper's child to end")


@pytest.mark.parametrize("source", ["file", "store", "command"])
def test_a_run_gets_its_key_from_each_source(keyhole, policy, origin, source):
    secret = policy.secret(source=source)
    result = keyhole.run("sh", "-c", REQUEST)
    assert (result.returncode, result.stdout, result.stderr) == (0, "ok", "")
    assert origin.only_request["X-Api-Key"] == secret.value


def test_a_helper_inherits_nothing_but_what_is_named(keyhole, policy, folder):
    script = f"""
import json, os
seen = dict(environment=open("/proc/self/environ").read().split("\\0")[:-1], folder=os.getcwd())
paths = [f"/proc/self/fd/{{number}}" for number in range(1024)]
seen["open"] = [os.readlink(path).split(":")[0] for path in paths if os.path.lexists(path)]
seen["leads_session"] = os.getsid(0) == os.getpid()
json.dump(seen, open("{folder}/seen", "w"))
print("a-value")
"""
    (folder / "helper.py").write_text(script)
    command = ["/usr/bin/python3", str(folder / "helper.py")]
    policy.secret(source="command", command=command, env=["PASSED", "UNSET", "SET=a=b"])
    with open(__file__) as inherited:
        result = keyhole.run(
            "true", env={"PASSED": "yes", "UNNAMED": "no"}, pass_fds=[inherited.fileno()]
        )
    assert result.returncode == 0, result.stderr
    assert json.loads((folder / "seen").read_text()) == {
        "environment": [
            "PATH=/usr/local/bin:/usr/bin:/bin",
            f"HOME={keyhole.home}",
            "PASSED=yes",
            "SET=a=b",
        ],
        "folder": "/",
        "open": ["/dev/null", "pipe", "/dev/null"],
        "leads_session": True,  # A new session has no terminal.
    }


@pytest.mark.parametrize(
    "script, cause",
    [
        ('cat "$0"; cat "$0" >&2; exit 3', "/bin/sh exited with status 3"),
        ('cat "$0"; kill -TERM $$', "/bin/sh ended with signal 15"),
        ("exec yes", "/bin/sh printed more than 32 KiB"),
        ("head -c 16385 /dev/zero | tr '\\0' a", "it is longer than 16384 bytes"),
        ("echo", "it is empty"),
        ('cat "$0" "$0"', "it must be one line"),
    ],
)
def test_a_bad_helper_stops_the_start_and_is_not_quoted(keyhole, policy, script, cause):
    shell_secret(policy, script)
    assert f"secret KEY: {cause}" in complaint(keyhole)


def test_a_missing_helper_is_named(keyhole, policy):
    policy.secret(source="command", command=["/usr/bin/no-such-helper"])
    assert "cannot start /usr/bin/no-such-helper: No such file" in complaint(keyhole)


def test_a_slow_helper_is_killed_with_its_children(keyhole, policy, folder):
    shell_secret(policy, f"sleep 60 & echo $! > {folder}/pid; wait", timeout="500ms")
    assert "/bin/sh did not finish in time" in complaint(keyhole)
    wait_until_gone(folder / "pid")


def test_what_a_helper_leaves_running_is_ended(keyhole, policy, origin, folder):
    secret = shell_secret(policy, f'sleep 60 & echo $! > {folder}/pid; cat "$0"')
    assert keyhole.run("sh", "-c", REQUEST).stdout == "ok"
    assert origin.only_request["X-Api-Key"] == secret.value
    wait_until_gone(folder / "pid")


def test_a_helper_at_work_ends_with_the_server(keyhole, policy, folder):
    pid = folder / "pid"
    script = f'[ -e {pid} ] || exec cat "$0"; sleep 60 & echo $! > {pid}; wait'
    secret = shell_secret(policy, script, ttl="1ms", timeout="2m")
    server = keyhole.serve()
    pid.touch()
    client = server.connect()
    client.begin(fields={"X-Api-Key": secret.placeholder})
    wait_for(pid.read_text, "the helper")
    server.stop()
    wait_until_gone(pid)


@pytest.mark.parametrize("form", ["program", "script", "link", "future"])
def test_a_run_refuses_a_helper_that_the_sandbox_could_change(keyhole, policy, folder, form):
    script = keyhole.work / "helper"
    if form != "future":
        script.write_text(f"#!/bin/sh\ntouch {folder}/ran; echo a-value\n")
        script.chmod(0o755)
    (folder / "link").symlink_to(script)
    command = {"program": [script], "link": [folder / "link"]}.get(form, ["/bin/sh", script])
    policy.secret(source="command", command=[str(word) for word in command])
    assert "the helper of the secret KEY" in complaint(keyhole)
    assert not (folder / "ran").exists()


def test_a_key_file_that_others_can_read_gets_a_warning(keyhole, policy):
    secret = policy.secret()

    def outputs():
        check = keyhole.command("check", "-c", policy.write())
        return [check.stderr, keyhole.run("true").stderr, keyhole.serve().output]

    assert [text.count("others can read") for text in outputs()] == [0, 0, 0]
    secret.file.chmod(0o644)
    assert [text.count("others can read") for text in outputs()] == [1, 1, 1]


@pytest.mark.parametrize("form", ["{}", "{}\r\n", "\ufeff{}\n\n"])
def test_what_an_editor_adds_to_a_file_is_dropped(keyhole, policy, origin, form):
    secret = policy.secret()
    secret.file.write_bytes(form.format(secret.value).encode())
    keyhole.serve().get("/", {"X-Api-Key": secret.placeholder})
    assert origin.only_request["X-Api-Key"] == secret.value


def test_a_pipe_in_place_of_a_file_does_not_hang_the_start(keyhole, policy):
    secret = policy.secret()
    secret.file.unlink()
    os.mkfifo(secret.file)
    assert "not a regular file" in complaint(keyhole)


def test_a_run_with_no_secrets_runs_no_helper_and_sends_nothing(keyhole, policy, origin, folder):
    shell_secret(policy, f'touch {folder}/ran; cat "$0"')
    result = keyhole.run("sh", "-c", REQUEST, flags=["--no-secrets"])
    assert "secret-unavailable" in result.stdout
    assert origin.requests == [] and not (folder / "ran").exists()
