/*
 * Folds any number of paths into a few patterns that match them all. Few paths stay exact, segments
 * that vary become a star, and what is still too varied ends in a double star. No I/O.
 */
#pragma once

#include "policy/wildcard.h"

/* Leaves room for the double star. */
#define FOLD_PATH_LIMIT (PATH_PATTERN_LIMIT - 2)

/* Set the two limits; the rest starts as zero. It never holds much more than 64 KiB. */
struct path_fold {
    size_t sibling_limit; /* more names than this in one place become a star */
    size_t pattern_limit; /* at most 32 */
    struct fold_node *root;
    size_t size;
};

/* `path` is a valid pattern with no wildcard, of at most FOLD_PATH_LIMIT bytes. */
void path_fold_add(struct path_fold *fold, struct slice path);

typedef void pattern_handler(void *context, struct slice pattern);
/* Reports at most `pattern_limit` patterns. */
void path_fold_finish(struct path_fold *fold, pattern_handler *handler, void *context);

void path_fold_free(struct path_fold *fold);
