/*
 * Loads the policy again for a sandbox that is running. Nothing can be pinned or hidden any more,
 * and a pin falls off when the host renames over its file, so whatever the policy depends on must
 * lie wholly out of the sandbox's reach.
 */
#pragma once

#include "cli/policy_options.h"
#include "lib/base/words.h"
#include "sandbox/files/view.h"

struct reread {
    const struct policy_options *options;
    const struct loaded_policy *first; /* that the sandbox was made for */
    struct view *view;                 /* is not changed */
};

/* As the supervisor's `load`. */
MUST_CHECK bool reread_policy(const struct reread *reread, struct policy_set *policies,
                              struct words *caveats, struct error *error);
