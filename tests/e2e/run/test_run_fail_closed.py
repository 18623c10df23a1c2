"""When the machine lacks a part of the sandbox, nothing runs and the message says what to do."""

import pytest

from lab import namespace
from lab.job import refusal_to_start
from lab.kernel import with_user_namespaces, without_calls, without_seccomp


@pytest.mark.parametrize("count", [0, 1], ids=["none", "none left for bubblewrap"])
def test_run_refuses_without_user_namespaces(keyhole, count):
    message = refusal_to_start(keyhole, preexec_fn=with_user_namespaces(count))
    assert "user.max_user_namespaces" in message
    assert "kernel.apparmor_restrict_unprivileged_userns" in message
    assert "packaging/apparmor/keyhole" in message


def test_run_refuses_without_bubblewrap(keyhole, folder):
    (folder / "nothing").touch()
    with namespace.replaced_file("/usr/bin/bwrap", folder / "nothing"):
        assert "install the package bubblewrap" in refusal_to_start(keyhole)


def test_run_refuses_a_bubblewrap_that_is_too_old(keyhole, folder):
    old = folder / "old"
    old.write_text('#!/bin/sh\necho "bwrap: Unknown option --ro-bind-fd" >&2; exit 1\n')
    old.chmod(0o755)
    with namespace.replaced_file("/usr/bin/bwrap", old):
        assert "too old; install 0.10 or later" in refusal_to_start(keyhole)


def test_run_refuses_without_seccomp(keyhole):
    assert "CONFIG_SECCOMP_FILTER" in refusal_to_start(keyhole, preexec_fn=without_seccomp)


def test_serve_refuses_without_seccomp(keyhole):
    result = keyhole.command("serve", "-c", keyhole.policy.write(), preexec_fn=without_seccomp)
    assert result.returncode == 1 and "CONFIG_SECCOMP_FILTER" in result.stderr
    assert "listening" not in result.stdout + result.stderr


def test_run_refuses_if_the_command_cannot_be_kept_from_the_callers_group(keyhole):
    broken = without_calls("landlock_restrict_self", "setpgid")
    message = refusal_to_start(keyhole, preexec_fn=broken, start_new_session=True)
    assert "the command's signals" in message or "a process group" in message
