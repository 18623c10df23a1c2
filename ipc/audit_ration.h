/*
 * How much of the log one sandbox's refusals may take. No I/O.
 *
 * A rate lets a burst through and stops a flood. A rate alone would still fill the log in the end,
 * so refusals also have only a share of each file of a log that is rotated. They can therefore
 * never bring a rotation about by themselves.
 */
#pragma once

#include <stddef.h>

#include "ipc/audit_files.h"
#include "lib/base/token_bucket.h"

/* All in bytes. */
enum {
    RATION_BURST = 2 * 1024 * 1024,
    RATION_PER_SECOND = 250,
    RATION_FILE_SHARE = AUDIT_FILE_SIZE / 8,
    /* Once all sandboxes' refusals together have this much of a file, each has the small share. */
    RATION_CROWDED = AUDIT_FILE_SIZE / 2,
    RATION_SMALL_SHARE = 4 * 1024,
};

/* What refusals have of one file. */
struct file_share {
    uint64_t file; /* a number that changes with the file; 0 for a log that is not rotated */
    uint64_t bytes;
};

/* {0} is unused. */
struct ration {
    struct token_bucket bucket;
    struct file_share share;
};

/* Whether to list a line of this size, at `now` in milliseconds. `all` is every sandbox's share. */
bool ration_take(struct ration *ration, struct file_share *all, uint64_t file, size_t size,
                 uint64_t now);
