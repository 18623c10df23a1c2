/* What `keyhole run` does for an agent that was given no policy: it proposes one. */
#pragma once

#include "supervisor/policy_loader.h"

/*
 * Call it before policy_options_use_working_folder(), which then finds the answer. `arguments` are
 * those of `keyhole run`, and end with `command`. False if the run should not go on.
 */
MUST_CHECK bool first_run_settle(const struct policy_options *options, char *const *arguments,
                                 const char *command, struct error *error);
