"""Moves this process into network and mount namespaces that have no link to the outside.

There are two networks, joined by a veth pair. The tests and keyhole are in the near one. Every
address that is not the near one's belongs to the far one, where the stand-ins listen: keyhole
refuses to connect to its own machine.

An ordinary user keeps their uid in a user namespace. The harness has capabilities there, and the
programs that it starts have none, so keyhole runs as it would for that user.
"""

import contextlib
import ctypes
import ipaddress
import os
import socket
import subprocess
from collections.abc import Iterator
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
CURRENT_NETWORK = "/proc/thread-self/ns/net"
# CAP_NET_BIND_SERVICE, CAP_NET_ADMIN and CAP_SYS_ADMIN.
HARNESS_CAPABILITIES = (10, 12, 21)

# Neighbours are fixed and address detection is off, so the link works from its first moment.
NEAR_NETWORK = """
link add name near index 10 address 02:00:00:00:00:01 type veth \
    peer name far index 11 address 02:00:00:00:00:02 netns /proc/self/fd/{far}
link set lo up
link set near up
address add {own}/24 dev near
address add 2600:0:0:2::1/64 dev near nodad
neighbour add 11.0.1.2 lladdr 02:00:00:00:00:02 dev near
neighbour add 2600:0:0:2::2 lladdr 02:00:00:00:00:02 dev near
route add default via 11.0.1.2
route add ::/0 via 2600:0:0:2::2
"""
FAR_NETWORK = """
link set lo up
link set far up
address add 11.0.1.2/24 dev far
address add 2600:0:0:2::2/64 dev far nodad
neighbour add {own} lladdr 02:00:00:00:00:01 dev far
neighbour add 2600:0:0:2::1 lladdr 02:00:00:00:00:01 dev far
route add local 0.0.0.0/0 dev lo table main
route add local ::/0 dev lo table main
"""

libc = ctypes.CDLL(None, use_errno=True)
networks: dict[str, int] = {}  # "near" and "far", as descriptors


def call(name: str, *arguments: object) -> None:
    words = [ctypes.c_ulong(each) if isinstance(each, int) else each for each in arguments]
    if getattr(libc, name)(*words) != 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")


def hand_down_capabilities(enabled: bool) -> None:
    """Sets whether the programs that this thread starts get the harness's capabilities."""
    header = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0)
    sets = (ctypes.c_uint32 * 6)()  # effective, permitted and inheritable, in two halves
    call("capget", header, sets)
    sets[2] = sum(1 << each for each in HARNESS_CAPABILITIES) if enabled else 0
    call("capset", header, sets)
    for capability in HARNESS_CAPABILITIES if enabled else ():
        call("prctl", PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0)


@contextlib.contextmanager
def administering() -> Iterator[None]:
    """Programs started meanwhile may administer the sealed networks, whoever the user is."""
    require_sealed()
    hand_down_capabilities(True)
    try:
        yield
    finally:
        hand_down_capabilities(False)


def enter_user_namespace() -> None:
    uid, gid = os.getuid(), os.getgid()
    call("unshare", CLONE_NEWUSER)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
    Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")


def configure_network(commands: str) -> None:
    """Runs lines of ip(8) in this thread's network."""
    with administering():
        subprocess.run(
            ["ip", "-batch", "-"],
            input=commands.format(own=OWN_ADDRESS, **networks).encode(),
            env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
            pass_fds=list(networks.values()),
            check=True,
        )


def enter_namespaces() -> None:
    try:
        call("unshare", CLONE_NEWNS)
    except PermissionError:
        enter_user_namespace()
        call("unshare", CLONE_NEWNS)
    call("mount", None, b"/", None, MS_REC | MS_PRIVATE, None)
    for name in ("far", "near"):
        call("unshare", CLONE_NEWNET)
        networks[name] = os.open(CURRENT_NETWORK, os.O_RDONLY)


def seal() -> None:
    """Call it before starting a thread or opening a socket."""
    try:
        enter_namespaces()
    except OSError as error:
        cause = error.strerror
        raise OSError(f"cannot make a network namespace ({cause}); refusing to start") from error
    configure_network(NEAR_NETWORK)
    with visiting("far"):
        configure_network(FAR_NETWORK)


def require_sealed() -> None:
    current = os.stat(CURRENT_NETWORK)
    if not any(os.path.samestat(current, os.fstat(each)) for each in networks.values()):
        raise RuntimeError("refusing to run outside the lab's own network namespaces")


@contextlib.contextmanager
def visiting(network: str) -> Iterator[None]:
    call("setns", networks[network], CLONE_NEWNET)
    try:
        yield
    finally:
        call("setns", networks["near"], CLONE_NEWNET)


def bind(address: str, port: int, kind: int = socket.SOCK_STREAM) -> socket.socket:
    """Every stand-in gets its socket here, so none can listen outside the namespaces."""
    is_near = address == OWN_ADDRESS or ipaddress.ip_address(address).is_loopback
    with visiting("near" if is_near else "far"):
        result = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
    result.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    result.setsockopt(socket.SOL_IP, IP_FREEBIND, 1)
    result.bind((address, port))
    return result


def replace_file(path: str | Path, replacement: str | Path) -> None:
    """Shows `replacement` at `path`, in this mount namespace only."""
    require_sealed()
    call("mount", os.fsencode(replacement), os.fsencode(path), None, MS_BIND, None)


@contextlib.contextmanager
def replaced_file(path: str | Path, replacement: str | Path) -> Iterator[None]:
    replace_file(path, replacement)
    try:
        yield
    finally:
        call("umount2", os.fsencode(path), MNT_DETACH)
