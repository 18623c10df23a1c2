/* Takes from a child process all that it does not need, before it reads a byte from outside. */
#pragma once

#include "lib/base/error.h"

enum confinement {
    CONFINE_KEY_HOLDER, /* uses the sockets that it is given, and can neither make nor aim one */
    CONFINE_BROKER,     /* the same, and locks and writes its file of counts */
    CONFINE_PROXY,      /* the same as the broker, and accepts clients */
    CONFINE_CONNECTOR,  /* makes TCP and UDP sockets, and connects them */
    CONFINE_VIA,        /* the same, and makes pairs of stream sockets */
    CONFINE_RELAY,      /* accepts clients, and makes and connects TCP sockets */
};

/* Not dumpable and no core files. The first thing that a child process does, before it holds
 * anything. */
MUST_CHECK bool confine_memory(struct error *error);

/*
 * Moves into an empty network namespace, if the kernel grants one. Sockets that are open stay where
 * they are. This is a second barrier: the seccomp filter does not rely on it. Without privilege it
 * takes a user namespace too, in which all users look alike, unless `needs_user_ids` forbids that.
 * Call it before confine_privileges().
 */
void confine_network(bool needs_user_ids);

/*
 * Leaves root for another uid where one is mapped, and drops every capability. The process then
 * dies with its parent. Call this before starting threads: capabilities are per thread.
 */
MUST_CHECK bool confine_privileges(struct error *error);

/* Loads the seccomp allowlist into all threads. No thread can be started afterwards. */
MUST_CHECK bool confine_system_calls(enum confinement confinement, struct error *error);

/* The error for any filter that fails to load. It takes the cause. */
#define NO_SECCOMP                                                                                 \
    "cannot load a seccomp filter: %s; use a kernel with CONFIG_SECCOMP_FILTER, and in a "         \
    "container allow the seccomp system call"
