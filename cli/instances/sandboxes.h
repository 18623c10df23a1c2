/* Those of the user's instances that are a `keyhole run`. */
#pragma once

#include "cli/instances/instances.h"

/*
 * Gathers the instances, and has each describe its sandbox in its `reply`. Those that have none are
 * dropped. So are those that do not answer, after a report; `is_complete` says if all did.
 */
MUST_CHECK bool sandboxes_gather(struct instances *instances, bool *is_complete,
                                 struct error *error);

/* The working folder of one that was gathered, for the caller to free. */
char *sandboxes_folder(const struct instance *instance);

/*
 * Of those gathered, the one that runs in the folder `here`, or in the nearest above it. One that
 * was asked for by name may run anywhere. Null if there is none, or more than one.
 */
MUST_CHECK struct instance *sandboxes_choose(const struct instances *instances, const char *here,
                                             struct error *error);
