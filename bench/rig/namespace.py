"""A network with no link to the outside, in which stand-ins may take any address."""

import ctypes
import json
import os
from collections.abc import Iterable
from pathlib import Path

from .command import Failure, run

# From <sched.h>. Python has these, and unshare itself, only since 3.12.
CLONE_NEWNS = 0x00020000
CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000


def seal(addresses: Iterable[str] = ()) -> None:
    """Moves this process into new network and mount namespaces, and gives `lo` the addresses.

    Call it before starting a thread or opening a socket. It fails if it cannot seal.
    """
    outside = os.readlink("/proc/self/ns/net")
    _enter_namespaces()
    links = json.loads(run("ip", "-json", "link", "show"))
    if os.readlink("/proc/self/ns/net") == outside or any("UP" in link["flags"] for link in links):
        raise Failure("the network namespace is not a fresh one; refusing to start")

    run("mount", "--make-rprivate", "/")
    run("ip", "link", "set", "lo", "up")
    for address in addresses:
        run("ip", "address", "add", address, "dev", "lo")


def _enter_namespaces() -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    user, group = os.geteuid(), os.getegid()

    # Root does without a user namespace if it can: inside one it cannot read other users' files.
    if user == 0 and libc.unshare(CLONE_NEWNET | CLONE_NEWNS) == 0:
        return
    if libc.unshare(CLONE_NEWUSER | CLONE_NEWNET | CLONE_NEWNS) != 0:
        cause = os.strerror(ctypes.get_errno())
        raise Failure(f"cannot make a network namespace ({cause}); refusing to start without one")
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"0 {user} 1")
    Path("/proc/self/gid_map").write_text(f"0 {group} 1")
