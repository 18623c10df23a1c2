/* Questions about paths on the host. */
#pragma once

#include "lib/base/file.h"

/* Whether `path` is `folder` or lies under it. Both are canonical. */
bool path_is_within(const char *path, const char *folder);

/*
 * Follows symbolic links once and for all: an O_PATH descriptor, and in `canonical` the path that
 * it has now, for the caller to free. On failure -1, and errno says why.
 */
MUST_CHECK int path_resolve(const char *path, char **canonical);

/*
 * Lists each name that the kernel looks up on its way along `path`, links and their chains
 * included, as a canonical folder and one more component. Whoever can change one of them decides
 * where the path leads. The last step is where it leads now, or would once its missing parts were
 * made. Whether or not this succeeds, free `steps`.
 */
MUST_CHECK bool path_trace(const char *path, struct words *steps, struct error *error);

static inline const char *path_end(const struct words *steps)
{
    return steps->items[steps->count - 1];
}

/* Opens a path whose "/" stands for `root`. It follows no symbolic link, in any component. */
MUST_CHECK int path_open(int root, const char *path, int flags);
/* Whether that errno means that nothing is at the path. */
bool is_absence(int cause);

bool path_is_link(const char *path);
/* The folder that holds an absolute path, for the caller to free. That of / is /. */
char *path_parent(const char *path);
/* The last component of an absolute path. */
const char *path_name(const char *path);
/* The innermost of these folders that `path` is within, or null. */
const char *path_find_folder(const struct words *folders, const char *path);
/* STATE/KIND/HASH, where keyhole keeps something for a working folder. The caller frees it. */
char *path_in_state(const char *state_folder, const char *kind, const char *working_folder);
/* An absolute path without ".", ".." and repeated slashes, to be freed. Links are not looked at. */
char *path_normalize(const char *path);
/* A mount point below a canonical folder, to be freed; or null. */
char *path_find_mount(const char *folder);
