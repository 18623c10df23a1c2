/*
 * A search of PATH passes over what is missing. So where the sandbox lacks the program that the
 * host would run, another of that name would run with no word said. This puts a stand-in between
 * the two, which fails and names the --share to add.
 */
#pragma once

#include "lib/base/words.h"
#include "sandbox/files/view.h"

/* Adds the stand-ins to the view and to the environment's PATH, which login shells then keep. */
MUST_CHECK bool search_path_guard(struct view *view, const struct policy *policy,
                                  const char *state_folder, struct words *environment,
                                  struct error *error);

/* Whether this is the distribution's own folder, whose thousand links are not worth following. */
bool search_path_is_packaged(const char *folder);
/* Adds the names in a folder, or only those that may be links. False if it cannot be read. */
bool search_path_list(const char *folder, bool only_links, struct words *names);
