"""Moves this process into network and mount namespaces that have no link to the outside.

An ordinary user keeps their uid in a user namespace. The harness has capabilities there, and the
programs that it starts have none, so keyhole runs as it would for that user.
"""

import contextlib
import ctypes
import os
import socket
import subprocess
from pathlib import Path

from lab import OWN_ADDRESS

CLONE_NEWNS = 0x00020000
CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000
MS_BIND = 0x1000
MS_REC = 0x4000
MS_PRIVATE = 0x40000
MNT_DETACH = 2
IP_FREEBIND = 15
PR_CAP_AMBIENT = 47
PR_CAP_AMBIENT_RAISE = 2
CAPABILITY_VERSION_3 = 0x20080522
# CAP_NET_BIND_SERVICE, CAP_NET_ADMIN and CAP_SYS_ADMIN.
HARNESS_CAPABILITIES = (10, 12, 21)

# Every address is local, yet none belongs to an interface: keyhole refuses the machine's own.
NETWORK = f"""
link set lo up
address add {OWN_ADDRESS}/32 dev lo
route add local 0.0.0.0/0 dev lo
route add local ::/0 dev lo
"""

libc = ctypes.CDLL(None, use_errno=True)
sealed_network = None


def call(name, *arguments):
    arguments = [ctypes.c_ulong(each) if isinstance(each, int) else each for each in arguments]
    if getattr(libc, name)(*arguments) != 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")


def current_network():
    return os.readlink("/proc/thread-self/ns/net")


def hand_down_capabilities(enabled):
    """Sets whether the programs that this thread starts get the harness's capabilities."""
    header = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0)
    sets = (ctypes.c_uint32 * 6)()  # effective, permitted and inheritable, in two halves
    call("capget", header, sets)
    sets[2] = sum(1 << each for each in HARNESS_CAPABILITIES) if enabled else 0
    call("capset", header, sets)
    for capability in HARNESS_CAPABILITIES if enabled else ():
        call("prctl", PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0)


def enter_user_namespace():
    uid, gid = os.getuid(), os.getgid()
    call("unshare", CLONE_NEWUSER)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
    Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")


def configure_network(commands):
    """Runs lines of ip(8)."""
    require_sealed()
    hand_down_capabilities(True)
    try:
        environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
        subprocess.run(["ip", "-batch", "-"], input=commands.encode(), env=environment, check=True)
    finally:
        hand_down_capabilities(False)


def seal():
    global sealed_network
    try:
        call("unshare", CLONE_NEWNET | CLONE_NEWNS)
    except PermissionError:
        enter_user_namespace()
        call("unshare", CLONE_NEWNET | CLONE_NEWNS)
    call("mount", None, b"/", None, MS_REC | MS_PRIVATE, None)
    sealed_network = current_network()
    configure_network(NETWORK)


def require_sealed():
    if current_network() != sealed_network:
        raise RuntimeError("refusing to run outside the tests' own network namespace")


def bind(address, port, kind=socket.SOCK_STREAM):
    """Every stand-in gets its socket here, so none can listen outside the namespace."""
    require_sealed()
    result = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
    result.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    result.setsockopt(socket.SOL_IP, IP_FREEBIND, 1)
    result.bind((address, port))
    return result


@contextlib.contextmanager
def replaced_file(path, replacement):
    """Shows `replacement` at `path`, in this mount namespace only."""
    require_sealed()
    call("mount", os.fsencode(replacement), os.fsencode(path), None, MS_BIND, None)
    try:
        yield
    finally:
        call("umount2", os.fsencode(path), MNT_DETACH)
