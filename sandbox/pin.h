/*
 * Keeps a file under a writable share as it is and where it is. The file is mounted read-only, and
 * each folder on the way to it becomes a mount point, which cannot be renamed or removed.
 */
#pragma once

#include "sandbox/view.h"

/* Does nothing for a file that is out of the sandbox's reach. A link cannot be pinned. */
MUST_CHECK bool pin_file(struct view *view, const char *path, struct error *error);
