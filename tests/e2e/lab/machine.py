"""A virtual machine with systemd and cgroup v2, for tests that must not touch the host's cgroups.

qemu emulates it in software. It runs Debian's kernel and an overlay of the host's /usr.
scripts/fetch-clients --heavy unpacks qemu, the kernel, busybox and AppArmor.
"""

import base64
import contextlib
import lzma
import os
import re
import select
import stat
import subprocess
import tempfile
from pathlib import Path

from lab import installation, namespace

PACKAGES = Path(__file__).parents[3] / ".cache/clients/machine"
MODULES = "virtio_pci virtio_blk 9pnet_virtio 9p crc32c_generic ext4 overlay"
# For a network, and for keyhole as a server and a gateway. There is no modprobe inside.
NETWORK_MODULES = """virtio_net veth tcp_diag nft_chain_nat nft_nat nft_ct nft_fib_inet
    nft_reject_inet nft_socket"""
TIME_LIMIT = 600
UID = 1000

INIT = """#!/busybox sh
set -e
export PATH=/applets
/busybox mkdir /applets /new
/busybox --install -s /applets
for module in /modules/*; do insmod $module; done
mount -t devtmpfs none /dev
mount -t ext4 /dev/vda /new
cd /new
mkdir -p layers/host layers/changes layers/work usr opt proc sys dev run root home/user var/tmp tmp
chmod 1777 tmp var/tmp
chown 1000:1000 home/user
for name in bin sbin lib lib64; do ln -s usr/$name $name; done
share() { mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 $1 $2; }
share opt opt
share usr layers/host
mount -t overlay -o lowerdir=layers/host,upperdir=layers/changes,workdir=layers/work none usr
cp -r /etc etc
exec switch_root . /lib/systemd/systemd --unit=shell.service
"""
# Each line that arrives is a script, and each line that leaves is its status and output.
SHELL = """
exec </dev/ttyS1 >/dev/ttyS1
stty raw -echo
echo ready
while read -r script; do
    echo "$script" | base64 -d >/run/script
    sh /run/script </dev/null >/run/output 2>&1
    echo "$? $(base64 -w0 /run/output)"
done
"""
NO_DEFAULTS = "[Unit]\nDefaultDependencies=no\n"
ETC = {
    "passwd": "root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n"
    "messagebus:x:100:100::/:/bin/false\nsystemd-network:x:101:101::/:/bin/false\n",
    "group": "root:x:0:\nuser:x:1000:\nmessagebus:x:100:\nsystemd-network:x:101:\n",
    "machine-id": "0123456789abcdef0123456789abcdef\n",
    "os-release": "ID=debian\n",
    "shell": SHELL,
    "ssl/certs/ca-certificates.crt": "",
    "systemd/system/sysinit.target": NO_DEFAULTS,
    "systemd/system/shell.service": NO_DEFAULTS + "Wants=dbus.service user@1000.service\n"
    "After=dbus.service user@1000.service\n[Service]\nExecStart=/bin/sh /etc/shell\n",
    # Where /sys is read-only, it does not wait for udev.
    "systemd/system/systemd-networkd.service.d/no-udev.conf": "[Service]\nReadOnlyPaths=/sys\n",
    "systemd/system/user@.service.d/no-login.conf": "[Unit]\nAfter=dbus.service\n"
    "[Service]\nPAMName=\nEnvironment=XDG_RUNTIME_DIR=/run/user/%i\nTimeoutStartSec=infinity\n",
    "systemd/system/user-runtime-dir@.service.d/no-login.conf": "[Service]\nExecStart=\n"
    "ExecStart=/usr/bin/install -d -m 700 -o %i /run/user/%i\n",
}
# Folders of units and generators that a boot would otherwise spend its time on.
UNWANTED = [f"system/{name}.target.wants" for name in ("sysinit", "sockets", "timers", "local-fs")]
UNWANTED += ["system-generators", "user-generators", "user-environment-generators"]


def read_modules(names):
    """The contents of the modules, each after those that it depends on."""
    paths = {path.name.split(".")[0].replace("-", "_"): path for path in PACKAGES.glob("**/*.ko*")}
    found = {}

    def add(name):
        if name in paths and name not in found:  # The kernel has the others built in.
            contents = paths[name].read_bytes()
            contents = lzma.decompress(contents) if paths[name].suffix == ".xz" else contents
            for needed in re.search(rb"\0depends=([^\0]*)", contents)[1].decode().split(","):
                add(needed.replace("-", "_"))
            found[name] = contents

    for name in names.split():
        add(name)
    return found.values()


def cpio(files):
    """An archive in the format "newc". A file whose contents are None is a link to /dev/null."""
    folders = sorted({str(parent) for name in files for parent in Path(name).parents} - {"."})
    entries = [(name, stat.S_IFDIR, b"") for name in [*folders, "dev"]]
    for name, contents in files.items():
        is_link = contents is None
        entries += [
            (name, stat.S_IFLNK, b"/dev/null") if is_link else (name, stat.S_IFREG, contents)
        ]
    archive = bytearray()
    for number, (name, kind, contents) in enumerate([*entries, ("TRAILER!!!", 0, b"")]):
        fields = (number, kind | 0o755, 0, 0, 1, 0, len(contents), 0, 0, 0, 0, len(name) + 1, 0)
        for part in (b"070701" + b"%08x" * 13 % fields + name.encode() + b"\0", contents):
            archive += part
            archive += bytes(-len(archive) % 4)
    return archive


def initial_files(modules):
    files = {"init": INIT.encode(), "busybox": next(PACKAGES.glob("**/bin/busybox")).read_bytes()}
    files |= {f"modules/{i:02}.ko": contents for i, contents in enumerate(read_modules(modules))}
    files |= {f"etc/{name}": text.encode() for name, text in ETC.items()}
    files["etc/ld.so.cache"] = Path("/etc/ld.so.cache").read_bytes()
    for folder in UNWANTED:
        for path in Path("/usr/lib/systemd", folder).glob("*"):
            files[f"etc/systemd/{folder}/{path.name}"] = None
    return files


class Machine:
    """`binary`, if given, is on the PATH inside, and the folder `shared` is /opt there.

    Its only network device is on `tap`, if that is given. `arguments` are for the kernel.
    """

    def __init__(self, folder, binary=None, tap=None, arguments=""):
        namespace.require_sealed()
        assert PACKAGES.exists(), "run scripts/fetch-clients --heavy"
        self.shared = folder / "opt"
        self.shared.mkdir()
        if binary:
            installation.copy(binary, self.shared / "keyhole")
        self.console = folder / "console"
        modules = f"{MODULES} {NETWORK_MODULES}" if tap else MODULES
        (folder / "initrd").write_bytes(cpio(initial_files(modules)))
        subprocess.run(["/sbin/mkfs.ext4", "-q", folder / "disk", "256M"], check=True)

        libraries = [PACKAGES / each / "x86_64-linux-gnu" for each in ("usr/lib", "lib")]
        environment = {
            "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
            "QEMU_MODULE_DIR": str(libraries[0] / "qemu"),
        }
        command = [PACKAGES / "usr/bin/qemu-system-x86_64", "-accel", "tcg", "-m", "1024"]
        # Time inside goes by instructions, so that a busy host trips none of keyhole's timeouts.
        command += ["-icount", "shift=1"]
        command += ["-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"]
        command += ["-L", PACKAGES / "usr/share/qemu", "-L", PACKAGES / "usr/share/seabios"]
        command += ["-kernel", next(PACKAGES.glob("boot/vmlinuz-*")), "-initrd", folder / "initrd"]
        arguments += " console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests"
        command += ["-append", arguments]
        if tap:
            command += ["-netdev", f"tap,id=tap,ifname={tap},script=no,downscript=no"]
            command += ["-device", "virtio-net-pci,netdev=tap,romfile="]
        command += ["-serial", f"file:{self.console}", "-serial", "stdio"]
        command += ["-drive", f"file={folder}/disk,format=raw,if=virtio,cache=unsafe"]
        for tag, path in (("usr", "/usr"), ("opt", self.shared)):
            share = f"local,path={path},mount_tag={tag},security_model=none,readonly=on"
            command += ["-virtfs", share]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, env=environment, **pipes)

    def read_line(self):
        is_readable = select.select([self.process.stdout], [], [], TIME_LIMIT)[0]
        line = self.process.stdout.readline() if is_readable else b""
        assert line, self.console.read_text(errors="replace")
        return line.decode()

    def wait_until_ready(self):
        assert self.read_line() == "ready\n"

    def run(self, script):
        """Runs a shell script as root, and gives its output. `as_user COMMAND` is there for it."""
        start = f"""export PATH=/opt/keyhole/bin:/usr/bin:/usr/sbin HOME=/root
as_user() {{
    setpriv --reuid {UID} --regid {UID} --clear-groups \\
        env HOME=/home/user XDG_RUNTIME_DIR=/run/user/{UID} "$@"
}}
"""
        os.write(self.process.stdin.fileno(), base64.b64encode((start + script).encode()) + b"\n")
        status, _, output = self.read_line().partition(" ")
        text = base64.b64decode(output).decode(errors="replace")
        assert status == "0" and "Sanitizer" not in text, text
        return text

    def stop(self):
        self.process.kill()
        self.process.communicate()


@contextlib.contextmanager
def booted(**options):
    with tempfile.TemporaryDirectory(prefix="keyhole-test-", dir="/var/tmp") as name:
        machine = Machine(Path(name), **options)
        try:
            machine.wait_until_ready()
            yield machine
        finally:
            machine.stop()
