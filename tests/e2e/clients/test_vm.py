"""--isolation vm, always in software emulation. A boot is dear, so each test checks much."""

import contextlib
import gzip
import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import termios
import threading
import time
from pathlib import Path

import pytest

from lab import HOST, namespace, processes, wait_for
from lab.job import PYTHON, Terminal, descendants, output_of, refusal_to_start
from lab.local_ports import dial, exchange
from lab.project import write

KERNEL = (Path(__file__).parents[3] / ".cache/clients/kernel").resolve()
QEMU = "/usr/bin/qemu-system-x86_64"
PATIENCE = 600


def flags(kernel=KERNEL):
    return "--isolation", "vm", "--emulate", "--kernel", kernel


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "lab" and hasattr(module, "DEADLINE"):
            monkeypatch.setattr(module, "DEADLINE", PATIENCE)


def qemu_of(pid):
    return processes.descendant_named(pid, "qemu-system-x86")


@pytest.mark.ordinary_user
def test_command_runs_under_its_own_kernel(keyhole, policy, project, origin):
    secret = policy.secret()
    project.write("src/a.c", "a\n")
    project.write(".env", "PASSWORD=swordfish-swordfish\n")
    # qemu would fail to start if it took this for its firmware.
    project.write("qboot.rom", "")
    shell = project.shell(*flags(), "--memory", "512MiB", "--cpus", "1")

    assert f"vmlinuz-{shell('uname -r').strip()}" in os.listdir(KERNEL / "boot")
    status = shell("cat /proc/self/status /proc/meminfo .env")
    assert f"Uid:\t{os.getuid()}\t" in status and "CapEff:\t0000000000000000" in status
    assert "Cpus_allowed_list:\t0\n" in status
    assert 400_000 < int(status.partition("MemTotal:")[2].split()[0]) < 512 * 1024
    assert "keyhole-unbound-PASSWORD" in status and "swordfish" not in status
    assert (shell("cat /proc/sys/user/max_user_namespaces") == "0\n") == (os.getuid() == 0)
    shell(f'curl -sf -H "Authorization: Bearer $KEY" https://{HOST}/')
    assert origin.requests[0]["Authorization"] == f"Bearer {secret.value}"

    # Whoever took over the guest's kernel would have qemu's exports, and no more.
    qemu = qemu_of(shell.process.pid)
    arguments = Path(f"/proc/{qemu}/cmdline").read_text().split("\0")
    exports = [each.rpartition("path=")[2] for each in arguments if each.startswith("local,")]
    exports = [os.readlink(each.replace("self", str(qemu))) for each in exports]
    assert "/usr" in exports and not {"/", "/proc", "/dev", "/sys"} & set(exports)
    assert arguments[arguments.index("-sandbox") + 1].startswith("on,")
    assert not Path(f"/proc/{qemu}/root/dev/kvm").exists()
    assert Path(f"/proc/{qemu}/root/dev/null").exists()
    assert os.readlink(f"/proc/{qemu}/ns/net") != os.readlink("/proc/self/ns/net")

    result = keyhole.command(
        "exec", "--", "dd", "if=/dev/zero", "of=/dev/null", "bs=450M", "count=1"
    )
    assert result.returncode == 137 and "ran out of memory (--memory)" in result.stderr, result
    result = keyhole.command("exec", "--", "sh", "-c", "mv src lib; echo hi >.envrc; exit 7")
    assert (result.returncode, result.stderr) == (7, ""), result
    shell.process.terminate()
    shell.process.wait(PATIENCE)
    shell.end(128 + signal.SIGTERM)
    wait_for(lambda: not processes.is_running(qemu), "qemu to end")
    assert (project / "lib/a.c").exists() and not (project / ".envrc").exists()
    assert ".envrc" in project.held()[0]
    project.command("undo")
    assert (project / "src/a.c").exists() and not (project / "lib").exists()


FILE_CALLS = """
import fcntl, mmap, os, sqlite3

with open("mapped", "w+b") as file:
    file.truncate(2)
    with mmap.mmap(file.fileno(), 2) as memory:
        memory[:] = b"hi"
os.link("mapped", "hard")
os.symlink("mapped", "soft")
os.chmod("mapped", 0o751)

for lock in (fcntl.flock, fcntl.lockf):
    with open("mapped", "r+") as file:
        lock(file, fcntl.LOCK_EX)
        if not os.fork():
            try:
                lock(open("mapped", "r+"), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os._exit(0)
            os._exit(1)
        assert os.wait()[1] == 0

writer = sqlite3.connect("db")
writer.executescript("pragma journal_mode=wal; create table t(a); insert into t values(42)")
print(*sqlite3.connect("db").execute("select a from t").fetchone())
"""

# The child keeps both files open, so no close sends them to the host.
LAST_WRITES = """
import mmap, os, signal

written, stored = (os.open(name, os.O_RDWR | os.O_CREAT) for name in ("written", "stored"))
os.truncate(stored, 4)
memory = mmap.mmap(stored, 4)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
if not os.fork():
    memory[:] = b"last"
    os.write(written, b"last")
    os.kill(os.getppid(), signal.SIGUSR1)
    signal.pause()
signal.sigwait([signal.SIGUSR1])
os._exit(0)
"""


@pytest.mark.heavy
def test_guest_has_the_sandboxes_files(keyhole, project):
    project.init()
    project.write("calls.py", FILE_CALLS)
    project.write("last.py", LAST_WRITES)
    project.write("dependency/package.json", '{"name": "dependency", "version": "1.0.0"}')
    project.write("package.json", "{}")
    shared = write(keyhole.folder / "a, b\nc=d/file", "shared\n")
    tool = write(keyhole.home / ".local/bin/tool", "#!/bin/sh\necho tool\n", 0o755)
    with contextlib.ExitStack() as stack:
        lone = write(Path("/var/tmp", f"keyhole-test-{random.randbytes(8).hex()}"), "lone\n")
        stack.callback(lone.unlink)
        shell = project.shell(*flags(), "--share", shared.parent, "--share", lone)
        assert shell(f"cat '{shared}' {lone}; {tool}") == "shared\nlone\ntool\n"
        write(lone, "LONE, and longer\n")
        assert shell(f"cat {lone}") == "LONE, and longer\n"

    for path in ("/usr/new", "/new", f"'{shared}'", tool):
        assert "Read-only" in shell.attempt(f"echo >>{path}")[1]
    assert shell("echo >/tmp/own; echo >~/kept; stat -fc %T /tmp /dev/shm") == "tmpfs\ntmpfs\n"
    assert not Path(f"/proc/{qemu_of(shell.process.pid)}/root/tmp/own").exists()

    assert shell("cat notes.txt") == "notes\n"
    write(shared, "SHARED\n")
    project.write("notes.txt", "NOTES\n")
    assert shell(f"cat '{shared}'") == "SHARED\n"
    shell.wait_until("grep NOTES notes.txt")

    assert shell(f"{PYTHON} calls.py") == "42\n"
    shell("git mv src lib; git commit -qam moved; git gc -q")
    shell("npm install --offline --no-audit --install-links ./dependency")
    shell.process.stdin.write(f"exec {PYTHON} last.py\n".encode())
    shell.end()
    assert (project / "written").read_text() == (project / "stored").read_text() == "last"
    assert project.log() == ["moved", "first"] and (project / "lib/a.c").exists()
    assert (project / "soft").read_text() == (project / "hard").read_text() == "hi"
    assert (project / "mapped").stat().st_mode & 0o777 == 0o751
    assert (project / "node_modules/dependency/package.json").is_file()
    assert keyhole.run("sh", "-c", "test -e ~/kept").returncode == 0


def compressed_kernel(folder):
    """Each module is packed in one of the ways that distributions use."""
    shutil.copytree(KERNEL, folder)
    for number, module in enumerate(sorted(folder.glob("**/*.ko"))):
        if number % 3:
            subprocess.run([["xz", "-0"], ["zstd", "-q", "--rm"]][number % 3 - 1] + [module])
        else:
            module.with_suffix(".ko.gz").write_bytes(gzip.compress(module.read_bytes(), 1))
            module.unlink()
    return folder


SERVER = """
import socket
client = socket.create_server(("127.0.0.1", 3000)).accept()[0]
client.sendall(client.makefile("rb").read()[::-1])
"""


def answer_once(server):
    with server, server.accept()[0] as client:
        client.sendall(b"from the host")


@pytest.mark.heavy
def test_guest_has_the_sandboxes_network_and_limits(keyhole, policy, project, origin):
    policy.allow(HOST)
    server = socket.create_server(("127.0.0.1", 5432))
    threading.Thread(target=answer_once, args=(server,), daemon=True).start()
    project.write("server.py", SERVER)
    shell = project.shell(
        *flags(compressed_kernel(keyhole.folder / "kernel")),
        *("--publish", "8080:3000", "--host-port", "5432", "--processes", "20", "--cpus", "1.5"),
    )

    before = time.time()
    assert before - 1 < float(shell("date +%s.%N")) < time.time() + 1
    shell(f"curl -sf https://{HOST}/")
    for host in ("a.example", "11.0.0.10", "[2600:0:0:1::10]", "localhost"):
        assert "not-allowed" in shell(f"curl -s 'http://{host}/'")
    assert shell.attempt("curl -s http://11.0.0.10:81/")[0] == 7
    assert [each["decision"] for each in keyhole.records(6)] == ["allow"] + ["deny"] * 5

    assert shell("bash -c 'cat </dev/tcp/localhost/5432'") == "from the host"
    shell(f"{PYTHON} server.py >/dev/null 2>&1 &")
    shell.wait_until("grep ':0BB8 .* 0A ' /proc/net/tcp")
    data = random.randbytes(1_000_000)
    assert exchange(dial(8080), data) == data[::-1]

    forks = "n=0; trap 'echo $n' EXIT; while [ $n -lt 30 ]; do sleep 600 & n=$((n + 1)); done"
    status, output = shell.attempt(f"exec 2>/dev/null; exec sh -c \"$(cat <<'E'\n{forks}\nE\n)\"")
    assert status != 0 and 10 < int(output) < 20
    assert json.loads(output_of(keyhole.command("ps", "--json")))["isolation"] == "vm"
    family = descendants(shell.process.pid)
    shell.kill(everything=False)
    wait_for(lambda: not any(map(processes.is_running, family)), "the guest to end")


@pytest.mark.heavy
def test_guest_has_a_working_terminal(keyhole, monkeypatch):
    script = """
    trap 'stty size' WINCH; trap 'interrupted=yes' INT
    echo size $(stty size); read x; echo got $x
    while [ -z "$interrupted" ]; do sleep 1; done; exit 9"""
    arguments = keyhole.run_arguments("sh", "-c", script, flags=flags())
    monkeypatch.setattr(keyhole, "run_arguments", lambda: arguments)
    with contextlib.closing(Terminal(keyhole, ["-is"], ())) as terminal:
        terminal.until("prompt>")
        termios.tcsetwinsize(terminal.descriptor, (20, 70))
        settings = termios.tcgetattr(terminal.descriptor)
        terminal.type('"$@"\n')
        terminal.until("size 20 70")
        terminal.type("\x1a")
        terminal.until("Stopped")
        terminal.until("prompt>")
        terminal.type("fg\n")
        wait_for(lambda: termios.tcgetattr(terminal.descriptor) != settings, "a raw terminal")
        terminal.type("text\n")
        terminal.until("got text")
        termios.tcsetwinsize(terminal.descriptor, (30, 90))
        terminal.until("30 90")
        terminal.type("\x03")
        terminal.until("prompt>")
        terminal.type("echo status=$?\n")
        terminal.until("status=9")


def empty_kernel(folder, version="6.1.0-9"):
    """All that keyhole looks at before a boot, with the drivers built in."""
    names = "virtio_pci virtio_console virtio_net 9pnet_virtio 9p".split()
    listing = "".join(f"kernel/{name}.ko\n" for name in names)
    write(folder / f"usr/lib/modules/{version}/modules.builtin", listing)
    return write(folder / f"boot/vmlinuz-{version}", version)


@pytest.mark.ordinary_user
def test_what_a_guest_lacks_is_named(keyhole):
    folder = keyhole.folder / "kernel"
    assert "No such file" in refusal_to_start(keyhole, *flags(folder))
    folder.mkdir()
    assert "install the package linux-image-amd64" in refusal_to_start(keyhole, *flags(folder))
    image = empty_kernel(folder)
    assert "the guest did not start (qemu" in refusal_to_start(keyhole, *flags(folder))
    assert "256MiB" in refusal_to_start(keyhole, *flags(folder), "--memory", "100MiB")
    assert "--kernel needs" in refusal_to_start(keyhole, "--kernel", folder)
    with namespace.replaced_file(QEMU, write(keyhole.folder / "qemu", "")):
        assert "the package qemu-system-x86" in refusal_to_start(keyhole, *flags(folder))

    modules = next(folder.glob("usr/lib/modules/*"))
    (modules / "kernel").mkdir()
    for share in (folder, image, modules / "kernel"):
        refusal = refusal_to_start(keyhole, *flags(folder), "--share-rw", share)
        assert "replace the guest's kernel" in refusal

    (keyhole.work / "link").symlink_to(folder)
    assert "replace the guest's kernel" in refusal_to_start(keyhole, *flags("link"))

    if os.getuid():
        image.chmod(0)
        assert "chmod a+r" in refusal_to_start(keyhole, *flags(folder))
    write(modules / "modules.builtin", "")
    assert "lacks the module virtio_pci" in refusal_to_start(keyhole, *flags(folder))


def test_emulation_is_never_the_default(keyhole):
    empty_kernel(keyhole.folder / "kernel")
    with contextlib.ExitStack() as stack:
        if os.path.exists("/dev/kvm"):
            stack.enter_context(namespace.replaced_file("/dev/kvm", write(keyhole.folder / "kvm")))
        refusal = refusal_to_start(
            keyhole, "--isolation", "vm", "--kernel", keyhole.folder / "kernel"
        )
    for part in ("/dev/kvm", "slow", "not count it as a security boundary", "--emulate"):
        assert part in refusal


def test_newest_kernel_is_booted(keyhole):
    for version in ("6.1.0-9", "6.1.0-10", "6.1.0-2"):
        empty_kernel(keyhole.folder / "kernel", version)
    stand_in = write(keyhole.folder / "qemu", "#!/bin/sh\ncat /.keyhole/vm/kernel\n", 0o755)
    with namespace.replaced_file(QEMU, stand_in):
        assert "(6.1.0-10)" in refusal_to_start(keyhole, *flags(keyhole.folder / "kernel"))


def test_console_output_does_not_pile_up(keyhole):
    """The stand-in for qemu floods it, and then says how large the process that reads it is."""
    empty_kernel(keyhole.folder / "kernel")
    script = """#!/bin/sh
head -c 256M /dev/zero
printf '\\nheld %s %s\\r\\n\\n' $(stat -Lc %s /proc/$$/fd/1) $(cut -d' ' -f2 /proc/$PPID/statm)"""
    with namespace.replaced_file(QEMU, write(keyhole.folder / "qemu", script, 0o755)):
        refusal = refusal_to_start(keyhole, *flags(keyhole.folder / "kernel"))
    in_file, pages = re.search(r"\(held (\d+) (\d+)\)", refusal).groups()
    assert int(in_file) + int(pages) * os.sysconf("SC_PAGESIZE") < 64 << 20


@pytest.mark.parametrize("destination", ["/", "/proc/self", "/dev"])
def test_link_planted_during_the_start_is_not_exported(keyhole, destination):
    """The stand-in for xz acts when another run with the same home could: just before qemu."""
    folder = keyhole.folder / "kernel"
    empty_kernel(folder)
    modules = next(folder.glob("usr/lib/modules/*"))
    builtin = (modules / "modules.builtin").read_text()
    write(modules / "modules.builtin", builtin.replace("kernel/9p.ko\n", ""))
    write(modules / "modules.order", "kernel/9p.ko\n")
    write(modules / "kernel/9p.ko.xz", b"\xfd7zXZ")
    write(keyhole.home / ".local/bin/tool", "#!/bin/sh\n", 0o755)
    swap = f"cd {keyhole.home}; mv .local old; mkdir .local; ln -s {destination} .local/bin"
    stand_in = write(keyhole.folder / "xz", f"#!/bin/sh\n{swap}\n", 0o755)
    with namespace.replaced_file("/usr/bin/xz", stand_in):
        assert ".local/bin to the guest: it leads to /" in refusal_to_start(keyhole, *flags(folder))
