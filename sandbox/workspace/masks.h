/* Decides what the command sees of a key file. Those that read one need a short-lived process. */
#pragma once

#include "sandbox/workspace/git/tracked.h"
#include "sandbox/workspace/records.h"

/* A larger file is hidden even if git tracks it. */
#define SHOWN_KEY_FILE_LIMIT ((size_t)64 << 20)

/* By the name alone. */
bool masks_apply_to(const struct plan *plan, const char *path);

/* Opens what to show of the host's file. `tracked` and `tree` are for tracked_has(). */
enum mask_result masks_open(const struct plan *plan, const struct words *tracked, const char *tree,
                            const char *path, struct content *content);

/*
 * Puts in the base layer what to show of each file. `trees` are the work trees, and `ignored` gets
 * a line of gitignore(5) for each file that is masked.
 */
MUST_CHECK bool masks_place(const struct plan *plan, struct records *records,
                            const struct words *trees, const struct words *paths,
                            struct buffer *ignored, struct error *error);
/* Hides a name and editors' names for it, unless the host has them, so that a file that comes to
 * have one shows only once it is masked. */
MUST_CHECK bool masks_reserve(const struct plan *plan, const char *path, struct error *error);
