"""Functions for Popen's preexec_fn that make the kernel look poorer to one child."""

import ctypes
import errno
from pathlib import Path

from lab import namespace

ACTION_ALLOW = 0x7FFF0000
ACTION_ERRNO = 0x00050000
COMPARE_EQUAL = 4
PR_SET_SECCOMP = 22

libseccomp = ctypes.CDLL("libseccomp.so.2")
libseccomp.seccomp_init.restype = ctypes.c_void_p


class Comparison(ctypes.Structure):
    _fields_ = [
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("value", ctypes.c_uint64),
        ("unused", ctypes.c_uint64),
    ]


def call_number(name):
    return libseccomp.seccomp_syscall_resolve_name(name.encode())


def without_calls(*calls):
    """Each of `calls` is a name, or a name and a first argument. They fail with ENOSYS."""

    def load():
        context = ctypes.c_void_p(libseccomp.seccomp_init(ACTION_ALLOW))
        for call in calls:
            name, *first = [call] if isinstance(call, str) else call
            condition = ctypes.byref(Comparison(0, COMPARE_EQUAL, *first))
            rule = (ACTION_ERRNO | errno.ENOSYS, call_number(name), len(first), condition)
            assert libseccomp.seccomp_rule_add_array(context, *rule) == 0
        assert libseccomp.seccomp_load(context) == 0

    return load


without_seccomp = without_calls("seccomp", ("prctl", PR_SET_SECCOMP))


def with_user_namespaces(count):
    """The limit belongs to a new user namespace, so nothing else feels it."""

    def limit():
        namespace.enter_user_namespace()
        Path("/proc/sys/user/max_user_namespaces").write_text(str(count))

    return limit
