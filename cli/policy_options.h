/* The flags that name a policy, which most commands share. */
#pragma once

#include "cli/arguments.h"
#include "supervisor/policy_folder.h"

/* The lines of --help for these flags. */
#define POLICY_OPTIONS_HELP                                                                        \
    "  -c FILE              the policy (default: ~/.config/keyhole/policy.yaml, if it exists);\n"  \
    "                       may be repeated, and any file's deny wins\n"                           \
    "  --preset NAME[=HOST] add a preset, such as anthropic or FILE.yaml; may be repeated\n"       \
    "  --allow RULE         also allow this; may be repeated\n"
#define POLICY_PUSH_HELP                                                                           \
    "  --push PATTERN       let github-write also push to these branches; may be repeated\n"
#define POLICY_FOLDER_HELP                                                                         \
    "  --policies DIR       in place of -c: each NAME.yaml there is a policy\n"

/* Each is false if the current flag is another one. */
bool policy_options_take(struct policy_options *options, struct arguments *arguments);
bool policy_folder_take(struct policy_options *options, struct arguments *arguments);
bool policy_push_take(struct policy_options *options, struct arguments *arguments);
/* As --allow. The text outlives the options. */
void policy_options_allow(struct policy_options *options, const char *rule);
/* Without -c, layers the policy of remembered.h over the default one. */
void policy_options_use_remembered(struct policy_options *options);
/* It does that too. For `run`, and for the commands that say what it would do. */
void policy_options_use_working_folder(struct policy_options *options);
/* Call it once all flags are read: --policies goes with none of the others. */
void policy_folder_check_flags(const struct policy_options *options,
                               const struct arguments *arguments);
void policy_options_free(struct policy_options *options);
