/*
 * The shared libraries that this program has loaded. It also runs inside the sandbox, whose view
 * has the system's libraries but not those of a prefix in /opt or under a home folder. With such a
 * prefix, each library is mounted beside the shim and named to the loader, which then searches
 * nowhere: a folder that it would search could be one that the sandbox can write to.
 */
#pragma once

#include "lib/base/words.h"
#include "sandbox/files/view.h"

/* Adds their paths, or nothing if all are in the system's folder for libraries. */
void libraries_list(struct words *paths);
MUST_CHECK bool libraries_add_to_view(struct view *view, struct error *error);
/* Adds the words that start this program inside the sandbox. */
void libraries_add_own_command(struct words *command);

/*
 * For an executable that runs outside the sandbox, and may need libraries that this one does not.
 * Adds their paths, unless all are the system's. If LD_LIBRARY_PATH is set, `environment` gets the
 * files to preload and not that variable, which may name a folder that a sandbox writes to.
 */
MUST_CHECK bool libraries_of_child(const char *program, struct words *paths,
                                   struct words *environment, struct error *error);
