/* `--policies DIR`: a folder in which each NAME.yaml is a policy with that name. */
#pragma once

#include "lib/base/words.h"
#include "supervisor/policy_loader.h"

#define POLICY_FOLDER_LIMIT 1024 /* policies */
#define POLICY_NAME_LIMIT 63

/* A name that passes is safe in a path, a header and a terminal. */
MUST_CHECK bool policy_check_name(struct slice name, struct error *error);

/*
 * Fills an empty set: with one policy from policy_load(), unless the options name a folder.
 *
 * With a folder, the first policy, for clients that are nobody's, allows nothing and has a
 * name that fails policy_check_name(). The folder's follow, by name. `notes` gets a sentence about
 * each file that is passed over and not hidden. Free the set in any case.
 */
MUST_CHECK bool policy_set_load(const struct policy_options *options, const uint8_t *seed,
                                struct policy_set *set, struct words *notes, struct error *error);

/* Loads one of them alone, with the placeholders that it has in the set. Free it in any case. */
MUST_CHECK bool policy_folder_load_one(const char *folder, struct slice name, const uint8_t *seed,
                                       struct loaded_policy *loaded, struct error *error);
