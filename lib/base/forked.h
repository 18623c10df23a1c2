/* Runs work on keys in a short-lived copy of this process, so that the caller never holds them. */
#pragma once

#include <sys/types.h>

#include "lib/base/file.h"

typedef bool child_job(const void *argument, struct error *error);

/* Blocks until the job is over. Only its result and its error come back. */
MUST_CHECK bool run_in_child(child_job *job, const void *argument, struct error *error);

/* The same in two steps, with other work between. A job that has started must be finished. */
struct forked {
    pid_t child;
    int channel;
};

MUST_CHECK bool forked_start(struct forked *forked, child_job *job, const void *argument,
                             struct error *error);
MUST_CHECK bool forked_finish(struct forked *forked, struct error *error);
