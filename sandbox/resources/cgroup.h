/*
 * The cgroup that enforces --memory, --processes and --cpus. In a delegated cgroup, it makes:
 *
 *     keyhole.others/      the processes that were there, keyhole among them, since a cgroup cannot
 *                          have both processes and controllers for its children
 *     keyhole-ID/          the limits
 *     keyhole-ID/command/  the command
 *
 * The command owns these files, and can mount its own cgroup in a namespace that it makes. The
 * limits are therefore one level up, where no mount of its can reach. The view must show no cgroup,
 * even read-only: clone3() can start a process in any that the caller owns.
 *
 * A process of its own waits for the run to end, however it ends, and then removes keyhole-ID. The
 * last run to end also moves the other processes back.
 */
#pragma once

#include "sandbox/files/view.h"

struct cgroup;

/* Call it while the process has one thread and no secret. */
MUST_CHECK struct cgroup *cgroup_new(const struct resource_limits *limits, const struct view *view,
                                     struct error *error);
/* A process that writes "0" to this comes under the limits. It stays the cgroup's. */
int cgroup_entrance(const struct cgroup *cgroup);
/* Reports each limit that the command has hit. */
void cgroup_report(const struct cgroup *cgroup);
/* Waits until it is removed, so end the sandbox first. Takes null. */
void cgroup_free(struct cgroup *cgroup);
