/* Matching a path against a pattern, once both have been read (see path.h). */
#pragma once

#include "lib/base/slice.h"

#define PATH_PATTERN_LIMIT 1024

/* A pattern's wildcards. No path holds these bytes, so they cannot be forged. */
enum {
    WILDCARD_STAR = '\2',
    WILDCARD_DOUBLE_STAR = '\3', /* always a whole segment */
};

/* Moves the next segment out of `rest`, which is empty or starts with a slash. */
static inline struct slice next_segment(struct slice *rest)
{
    struct slice after = slice_drop(*rest, 1);
    size_t length = slice_find(after, '/');
    *rest = slice_drop(after, length);
    return slice_take(after, length);
}

static inline struct slice without_trailing_slashes(struct slice path)
{
    while (slice_ends_with(path, SLICE("/")))
        path.length--;
    return path;
}

/*
 * A loose match ignores case and trailing slashes. It never goes back in the path: a byte costs at
 * most one step for every 64 bytes of the pattern.
 */
bool wildcards_match(struct slice pattern, struct slice path, bool loose);
