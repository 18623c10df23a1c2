/* The state, at one moment, of the files that tell git what to run. It keeps no contents. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/list.h"
#include "lib/base/table.h"
#include "sandbox/precautions/tree.h"

enum watched_kind {
    WATCHED_REPOSITORY, /* the folder that holds HEAD */
    WATCHED_POINTER,    /* a .git that is a file or a link, or a commondir */
    WATCHED_CONFIGURATION,
    WATCHED_ATTRIBUTES,
    WATCHED_HOOK,
};

/* Of a file's type, mode and contents; for a link, also of where it points. */
struct fingerprint {
    unsigned char bytes[32];
};

struct watched {
    struct link link;
    const char *path;
    enum watched_kind kind;
    struct fingerprint fingerprint;
    struct timespec changed_at;
    const char *likely_key; /* see keys.h */
};

/* Set `tree`; the rest starts as zero. */
struct snapshot {
    struct tree *tree;
    struct list files; /* of struct watched */
    struct table by_path;
    size_t bytes_read;
    size_t hooks_listed;
    unsigned nesting;
    struct arena arena;
};

/* A visitor for a walk of the whole tree: adds each repository that it meets. */
bool snapshot_visit(void *snapshot, const struct tree_entry *entry);

/* Adds a path, if it exists, with all that it leads git to. */
void snapshot_add(struct snapshot *snapshot, const char *path, enum watched_kind kind);

/* Null if absent. */
const struct watched *snapshot_find(const struct snapshot *snapshot, const char *path);
void snapshot_free(struct snapshot *snapshot);

/* For a path of the operator's, wherever it leads. Zeros if nothing is there. */
struct fingerprint fingerprint_of_path(const char *path);

static inline bool fingerprint_equal(const struct fingerprint *a, const struct fingerprint *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}
