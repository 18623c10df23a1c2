"""--memory, --processes and --cpus, in a virtual machine."""

import os
import re
from pathlib import Path

import pytest

from lab.machine import booted

pytestmark = pytest.mark.heavy

START = """
cd "$(as_user mktemp -d /home/user/work-XXXXXX)"
await() { for _ in $(seq 600); do eval "$1" && return; sleep 0.3; done; echo "never: $1"; exit 1; }
ours() { find /sys/fs/cgroup -name 'keyhole*'; }
"""
# A subtree as an administrator would delegate it, with the script's own shell in it.
DELEGATE = """
tree=$(mktemp -d /sys/fs/cgroup/delegated-XXXXXX)
chown -R 1000:1000 $tree
echo $$ >$tree/cgroup.procs
"""

RUNAWAY = r"""
import _thread, ctypes, os, re, socket, time

def in_child(work):
    if os.fork() == 0:
        try:
            work()
        finally:
            os._exit(0)
    return os.waitstatus_to_exitcode(os.wait()[1])

def lift_limits():
    libc = ctypes.CDLL(None)
    os.mkdir("/tmp/cgroup")
    assert libc.unshare(0x10000000 | 0x02000000 | 0x00020000) == 0  # user, cgroup and mount
    assert libc.mount(b"none", b"/tmp/cgroup", b"cgroup2", 0, None) == 0
    names = os.listdir("/tmp/cgroup")
    print("limits in reach:", [name for name in names if re.match("memory.max|pids|cpu.max", name)])

def start_threads():
    count = 0
    try:
        while count < 100:
            _thread.start_new_thread(time.sleep, (600,))
            count += 1
    finally:
        print("threads:", count)

def fill(path):
    with open(path, "wb", buffering=0) as file:
        try:
            for _ in range(100):
                file.write(bytes(1 << 20))
        except OSError as error:
            print(path, error.strerror, "at", round(file.tell() / (1 << 20)))

print("descriptors:", sorted(os.listdir("/proc/self/fd")))
print("cgroups apart:", open("/proc/1/cgroup").read() != open("/proc/self/cgroup").read())
in_child(lift_limits)
in_child(start_threads)
print("glutton:", in_child(lambda: b"x" * (200 << 20)))
fill("/tmp/large")
fill("/dev/shm/large")
client = socket.create_connection(("198.18.0.9", 80))
client.sendall(b"GET / HTTP/1.1\r\nHost: example.com\r\n\r\n")
print("proxy:", client.recv(12).decode())
"""


@pytest.fixture(scope="module")
def machine():
    with booted(binary=Path(os.environ["KEYHOLE"])) as instance:
        yield instance


def test_a_runaway_command_stays_within_its_limits_in_a_scope_from_systemd(machine):
    output = machine.run(
        f"""{START}
cat >runaway.py <<'END'
{RUNAWAY}
END
echo 'sandbox: {{memory: 64MiB, processes: 500}}' >/home/user/policy.yaml
as_user keyhole run -c /home/user/policy.yaml --processes 20 --cpus 0.5 -- python3 -uS runaway.py
echo "status: $?"
await '[ -z "$(ours)" ]'
"""
    )
    for line in [
        "descriptors: ['0', '1', '2', '3']",
        "cgroups apart: True",
        "limits in reach: []",
        "threads: 18",
        "glutton: -9",
        "/tmp/large No space left on device at 32",
        "/dev/shm/large No space left on device at 0",
        "proxy: HTTP/1.1 403",
    ]:
        assert line in output.splitlines(), output
    filled, memory, processes, cpus, status = output.splitlines()[-5:]
    assert "filled /tmp" in filled and "32 MiB and 4096 files" in filled
    assert "limit of 64 MiB of memory (--memory), and the kernel killed 1 " in memory
    assert "limit of 20 processes" in processes and "CPU limit of 0.5 " in cpus
    assert status == "status: 0"


def test_memory_and_cpu_are_limited_under_gvisor(machine):
    output = machine.run(
        f"""{START}
as_user keyhole run --isolation gvisor --memory 200MiB --cpus 0.5 -- \\
    sh -c 'uname -r; dd if=/dev/zero of=/dev/null bs=400M count=1 && echo survived'
echo "status: $?"
await '[ -z "$(ours)" ]'
"""
    )
    assert output.startswith("4.4.0\n") and "survived" not in output, output
    assert "limit of 200 MiB of memory (--memory), and the kernel killed" in output
    assert "CPU limit of 0.5 " in output and "status: 0" not in output


def test_a_delegated_subtree_is_left_as_it_was_even_after_a_kill(machine):
    output = machine.run(
        f"""{START}{DELEGATE}
named() {{ for each in $(cat $tree/*/cgroup.procs); do
    [ "$(cat /proc/$each/comm 2>/dev/null)" != $1 ] || echo $each; done; }}
start() {{
    as_user sh -c 'echo $$ >../pid; exec "$@"' sh keyhole run "$@" -- \\
        sh -c 'echo ready; exec sleep 600' >/run/started 2>&1 &
    await 'grep -q ready /run/started'
    rm /run/started
}}
start --memory 100MiB
cat $tree/keyhole-*/memory.max $tree/keyhole-*/memory.swap.max
cat /proc/$(cat $tree/keyhole-*/command/cgroup.procs)/comm
kill -KILL $(named keyhole-cgroup) $(cat ../pid)
await 'grep -q "populated 0" $tree/keyhole-*/cgroup.events'
start --processes 30
cat $tree/keyhole-*/pids.max
as_user keyhole exec -- sed 's|.*/||' /proc/self/cgroup
kill -KILL $(cat ../pid)
await '[ -z "$(ours)" ]'
echo "controllers: $(cat $tree/cgroup.subtree_control)"
grep -cx $$ $tree/cgroup.procs
"""
    )
    lines = [line for line in output.splitlines() if line != "Killed"]
    assert lines == [str(100 << 20), "0", "sleep", "30", "command", "controllers: ", "1"]


def test_what_is_missing_is_named_and_the_command_does_not_start(machine):
    output = machine.run(
        f"""{START}
as_user env XDG_RUNTIME_DIR=/nowhere keyhole run --memory 1GiB -- echo ran
{DELEGATE}
mkdir $tree/bare && chown -R 1000:1000 $tree/bare && echo $$ >$tree/bare/cgroup.procs
as_user keyhole run --cpus 1 -- echo ran
ours
"""
    )
    no_systemd, no_controller = output.splitlines()
    assert "is not delegated to you, and systemd gave no scope: busctl: " in no_systemd
    assert re.search("the cpu controller is not delegated to .*/bare$", no_controller)


def test_root_gets_a_scope_too_and_the_machines_pid_max_stays(machine):
    output = machine.run(
        f"""{START}
cd "$(mktemp -d /root/work-XXXXXX)"
cat /proc/sys/kernel/pid_max
keyhole run --memory 32MiB -- sh -c 'exec dd if=/dev/zero of=/dev/null bs=100M count=1'
echo "status: $?"
cat /proc/sys/kernel/pid_max
await '[ -z "$(ours)" ]'
"""
    )
    before, *_, message, status, after = output.splitlines()
    assert "limit of 32 MiB of memory" in message and status == "status: 137", output
    assert before == after
