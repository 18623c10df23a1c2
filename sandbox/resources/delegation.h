/* Finds a cgroup in which keyhole may make cgroups of its own. */
#pragma once

#include "sandbox/files/view.h"

/* Where a delegated cgroup's own processes stay while it has controllers enabled (cgroup.h). */
#define CGROUP_OTHERS "keyhole.others"

/*
 * That is this process's cgroup, if it is delegated. If not, this process moves to a new scope from
 * systemd, with the given name, which systemd removes once it is empty. Gives the path, for the
 * caller to free, or null.
 */
MUST_CHECK char *delegation_find(const struct view *view, const char *name, struct error *error);
