/*
 * Gives a sandbox the user's instructions, skills and settings for an agent, and answers the
 * agent's first-run questions. It all goes one way, as copies.
 */
#pragma once

#include "sandbox/files/view.h"

struct settings_options {
    const char *command;
    const struct policy *policy;
    const char *home; /* the user's */
    const char *state_folder;
    bool hides_files; /* the run has --hide patterns */
};

/*
 * For the agent that the command is, and for each whose preset the policy has. A file that cannot
 * be copied is reported, and does not stop the run.
 */
MUST_CHECK bool agent_settings_bring(const struct settings_options *options, struct view *view,
                                     struct error *error);
