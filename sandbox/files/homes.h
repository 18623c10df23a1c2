/*
 * The sandboxes' homes, one for each working folder, in the state folder:
 *
 *     homes/ID/         what the sandbox sees as its home; ID is a hash of the working folder
 *     homes/ID.folder   a label that names that folder, and that each run holds a shared lock on
 *
 * A home that only keyhole's first version has used has no label. Nothing here follows a link
 * inside a home. A sandbox can close its folders to their owner, so measure and remove them after
 * workspace_take_rights().
 */
#pragma once

#include <stdint.h>

#include "lib/base/words.h"

/* Makes the home at `path` if need be. It cannot be removed while the result is open. Or -1. */
MUST_CHECK int home_use(const char *path, const char *working_folder, struct error *error);

/* The path of a working folder's home, whether or not it has one. The caller frees it. */
char *home_path(const char *state_folder, const char *working_folder);
bool home_is_id(const char *text);
/* Adds the path of each home. */
MUST_CHECK bool homes_list(const char *state_folder, struct words *paths, struct error *error);

/* The working folder that its label names, for the caller to free; or null. */
char *home_working_folder(const char *path);
/* The space that it takes on disk. False if a part was too deep to count, or unreadable. */
bool home_measure(const char *path, uint64_t *bytes);
/* Refuses while a run uses it. */
MUST_CHECK bool home_remove(const char *path, struct error *error);
