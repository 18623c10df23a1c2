"""The bounds that every sandbox has, and limits that cannot be enforced. No cgroup is made here."""

import ast
import os
import platform
import re
import resource
import subprocess
from pathlib import Path

import pytest

from lab import DEADLINE, namespace
from lab.job import output_of, python, refusal_to_start, start_job

OWN_PROCESS_LIMIT = 2000

MEASURE = """
import _thread, os, resource, time
folders = {}
for line in open("/proc/self/mountinfo"):
    path, options, kind = *line.split()[4:6], line.partition(" - ")[2].split()[0]
    assert not kind.startswith("cgroup"), line
    if kind == "tmpfs" and options.startswith("rw") and os.path.isdir(path):
        status = os.statvfs(path)
        folders[path] = (os.stat(path).st_dev, status.f_blocks * status.f_frsize, status.f_files)
        open(path + "/file", "x").close()

_, hard = resource.getrlimit(resource.RLIMIT_NPROC)
resource.setrlimit(resource.RLIMIT_NPROC, (hard, hard))
_thread.stack_size(64 * 1024)
threads = 0
try:
    while threads < 1100:
        _thread.start_new_thread(time.sleep, (600,))
        threads += 1
except RuntimeError:
    pass
print((folders, threads, int(open("/proc/self/oom_score_adj").read())), flush=True)
os._exit(0)
"""


def lower_own_limit():
    resource.setrlimit(resource.RLIMIT_NPROC, (OWN_PROCESS_LIMIT, OWN_PROCESS_LIMIT))


@pytest.mark.not_under("gvisor", "vm", reason="a guest has other bounds")
def test_processes_and_folders_in_memory_are_bounded_by_default(keyhole):
    pid_max = Path("/proc/sys/kernel/pid_max").read_text()
    output = python(keyhole, MEASURE, preexec_fn=lower_own_limit)
    folders, threads, oom_adjustment = ast.literal_eval(output)

    assert set(folders) >= {"/tmp", "/var/tmp", "/run", "/dev/shm"}
    [(_, size, files)] = set(folders.values())
    half = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") // 2
    assert abs(size - half) < os.sysconf("SC_PAGESIZE") and files == half // 8192
    assert oom_adjustment >= 500

    is_root = os.stat("/proc/sys").st_uid == os.geteuid()
    kernel = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    if is_root and kernel < (6, 14):
        assert threads == 1100
    else:
        assert OWN_PROCESS_LIMIT // 2 - 20 < threads < OWN_PROCESS_LIMIT // 2
    assert Path("/proc/sys/kernel/pid_max").read_text() == pid_max


@pytest.mark.any_user
@pytest.mark.not_under("gvisor", "vm", reason="a guest has other bounds")
def test_a_second_command_is_bounded_too(keyhole):
    options = {"stdin": subprocess.PIPE, "preexec_fn": lower_own_limit}
    job, _ = start_job(keyhole, "sh", "-c", "echo ready; cat", **options)
    limit = output_of(keyhole.command("exec", "--", "bash", "-c", "ulimit -Hu"))
    job.communicate(timeout=DEADLINE)
    assert int(limit) == OWN_PROCESS_LIMIT // 2


@pytest.fixture
def without_cgroups(folder):
    (folder / "empty").mkdir()
    with namespace.replaced_file("/sys/fs/cgroup", folder / "empty"):
        yield


@pytest.mark.any_user
@pytest.mark.not_under("gvisor", "vm", reason="a guest enforces or refuses limits in its own way")
def test_a_limit_that_is_invalid_or_cannot_be_enforced_is_an_error(keyhole, without_cgroups):
    missing = "cgroup v2 is not mounted at /sys/fs/cgroup"
    for flag, value, message in [
        ("--memory", "1GiB", f"cannot limit the command's memory: {missing}"),
        ("--processes", "100", f"cannot limit the command's processes: {missing}"),
        ("--cpus", "0.5", f"cannot limit the command's CPUs: {missing}"),
    ]:
        assert message in refusal_to_start(keyhole, flag, value)
    for flag, value in [
        ("--memory", "4096"),
        ("--memory", "lots"),
        ("--processes", "0"),
        ("--cpus", "0.0"),
        ("--cpus", "0.001"),
        ("--cpus", "1."),
    ]:
        result = keyhole.run("echo", "ran", flags=(flag, value))
        assert (result.returncode, result.stdout) == (125, "") and f"{flag} takes" in result.stderr

    path = keyhole.folder / "limited.yaml"
    for text, message in [("memory: 1GiB", missing), ("cpus: -1", "cpus takes a number")]:
        path.write_text(f"sandbox: {{{text}}}\n")
        result = keyhole.command("run", "-c", path, "--", "echo", "ran")
        assert (result.returncode, result.stdout) == (125, "") and message in result.stderr
