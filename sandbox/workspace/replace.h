/*
 * Changes one path in a tree that others are using: the host's, or the command's view. The
 * checkpoint has the old file before it goes. Unless it is written in place, a reader sees the old
 * file or the new one, whole.
 */
#pragma once

#include "sandbox/workspace/changes.h"

struct replacement {
    int root;
    const char *path;
    const struct content *old; /* what the caller found there */
    const struct content *new; /* with a mode of 0 to remove it; a folder must be empty by then */
    bool keeps_time;           /* the file gets the time of `new`, and not that of now */
    bool is_in_place;          /* write into the old file, for those who have it open */
    const char *temporary;     /* a free path for the new file on its way; null for one beside it */

    struct changes *checkpoint; /* or null */
    /* For a file with keys in it: what the checkpoint gets in place of `old` and `new`. */
    const struct content *masked_old;
    const struct content *masked_new;

    /* Asked at the last moment; may be null. */
    bool (*is_still_wanted)(const void *context);
    const void *context;
};

/* Fails, and changes nothing, if the path no longer holds `old`. Makes missing parents. */
MUST_CHECK bool replace(const struct replacement *replacement, struct error *error);
MUST_CHECK bool replace_missing_parents(int root, const char *path, struct changes *checkpoint,
                                        struct error *error);
