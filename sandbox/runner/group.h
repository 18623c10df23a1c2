/*
 * The process group is the one thing of the host that a pid namespace leaves addressable: kill(0)
 * signals all of it, `keyhole run` and the calling script included. Yet a terminal serves one group
 * at a time, so a command that is to share it with `| less` has to stay in the caller's.
 */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

/* The best guard that this kernel allows. */
struct group {
    enum {
        GROUP_SCOPED,   /* Landlock (Linux 6.12) delivers signals inside the sandbox only */
        GROUP_SEPARATE, /* no Landlock, but no terminal either: the command gets its own group */
        GROUP_FILTERED, /* neither: kill(0) fails, unless it suspends the job */
    } guard;
    int ruleset; /* for GROUP_SCOPED, close-on-exec; else -1 */
    pid_t id;    /* for GROUP_SEPARATE; else 0, which is how the caller's group shows in here */
};

/* In the shim. May leave it a dead child, not to be collected until the command has joined. */
MUST_CHECK bool group_prepare(struct group *group, struct error *error);
/*
 * In the shim, before it forks. All that it starts then shares one Landlock domain, and the run's
 * command gets a further one inside that. So a second shell can signal the command's processes,
 * and they can neither signal nor trace that shell.
 */
MUST_CHECK bool group_scope_shim(const struct group *group, struct error *error);
/* In the process that becomes the command, after filter_load(). */
MUST_CHECK bool group_join(const struct group *group, struct error *error);
