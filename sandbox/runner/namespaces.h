/* Namespaces of one's own, without root. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

#define KVM_DEVICE "/dev/kvm"

/*
 * Moves this process, which has one thread, into a new user namespace, as itself, and into a new
 * one of another kind: CLONE_NEWNET or CLONE_NEWNS.
 */
MUST_CHECK bool namespaces_enter(int kind, struct error *error);

/* Moves this process, which has one thread, into a new user namespace in which it has these ids. */
MUST_CHECK bool namespaces_change_user(uid_t user, gid_t group, struct error *error);

/*
 * For root's shim, in place of bubblewrap's --disable-userns, when the runner makes namespaces. It
 * ends in a user namespace with capabilities, but cannot reach what uid 0 could change for the
 * whole machine: /proc is read-only for good, no cgroup file system can be mounted, and no program
 * that it starts can give a file capabilities.
 */
MUST_CHECK bool namespaces_nest_root(struct error *error);

/*
 * The sandbox's /dev/null and its like are mounts of the host's nodes, whose owner needs no
 * capability to change their modes for the whole machine. This makes those that our uid owns
 * read-only mounts, in a new mount namespace for bubblewrap to copy them from. The devices stay
 * writable. Call it inside the new user namespace.
 */
MUST_CHECK bool namespaces_protect_devices(bool shows_kvm, struct error *error);
