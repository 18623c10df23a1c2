/* Questions about paths on the host. */
#pragma once

#include "lib/base/error.h"

/* Whether `path` is `folder` or lies under it. Both are canonical. */
bool path_is_within(const char *path, const char *folder);

/*
 * Follows symbolic links once and for all: an O_PATH descriptor, and in `canonical` the path that
 * it has now, for the caller to free. On failure -1, and errno says why.
 */
MUST_CHECK int path_resolve(const char *path, char **canonical);
