/*
 * A set of changes, kept in a folder: a journal, and one file (a blob) for each copy that it holds.
 * A change has two sides, and can be made wherever the host still matches one of them. So one type
 * serves for what is held (`apply` goes from before to after) and for a checkpoint (`undo` goes
 * back), and either may be repeated after a crash.
 */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/table.h"
#include "sandbox/workspace/content.h"

/* These numbers are stored. */
enum change_kind {
    CHANGE_FILE,       /* a file, link or folder */
    CHANGE_REPOSITORY, /* a new git folder, whose blob is a folder */
    CHANGE_OBJECTS,    /* a file that git only gains, such as a pack; name: the git folder */
    /* The rest are values in git: a side's `value` is text, and empty if there is none. */
    CHANGE_REF,     /* path: a git folder; name: the ref; value: an id, or "ref: " and a ref */
    CHANGE_STASH,   /* path: a git folder; name: the id; value: the message */
    CHANGE_INDEX,   /* path: a git folder; name: the file; value: a line for each stage */
    CHANGE_SETTING, /* path: a config file; name: the key; value: its values, each ended by NUL */
    CHANGE_KIND_COUNT,
};

struct side {
    uint32_t mode;      /* carried_mode(), or 0 for nothing */
    struct slice value; /* of a file or link, the digest; may be empty if there is a blob */
    uint64_t blob;      /* or 0 */
};

/* The side of a file that the user changed while the command did. Nothing matches it. */
#define UNKNOWN_SIDE ((struct side){.mode = S_IFMT})

enum outcome {
    OUTCOME_UNSELECTED,
    OUTCOME_PENDING,
    OUTCOME_DONE,
    OUTCOME_NOT_NEEDED, /* the host was that way already */
    OUTCOME_CONFLICT,   /* the host matches neither side */
    OUTCOME_FAILED,
};

struct change {
    enum change_kind kind;
    const char *path;
    const char *name; /* may be null in one that is being added */
    struct side before;
    struct side after;
    bool is_masked;     /* both sides describe the file with placeholders in it */
    const char *reason; /* why it is held; empty or null if it is not */

    /* Not stored. */
    enum outcome outcome;
    const char *problem; /* with OUTCOME_FAILED */
    bool is_dropped;
};

struct changes {
    int folder;
    int journal;
    struct change **items; /* in the order in which they first came, dropped ones too */
    size_t count;
    struct table by_key;
    struct arena arena;
};

#define NO_CHANGES ((struct changes){.folder = -1, .journal = -1})

/* Makes the folder if it is missing. Whether or not this succeeds, close `changes`. */
MUST_CHECK bool changes_open(int root, const char *path, bool will_write, struct changes *changes,
                             struct error *error);
void changes_close(struct changes *changes);

/* Null if absent or dropped. */
struct change *changes_find(const struct changes *changes, const struct change *like);
/* Stores a copy, in place of the change with that kind, path and name. */
MUST_CHECK bool changes_put(struct changes *changes, const struct change *change,
                            struct error *error);
/* Drops its blobs too. */
MUST_CHECK bool changes_drop(struct changes *changes, struct change *change, struct error *error);
/* Whether it is dropped, or ends where it began as far as can be told without reading blobs. */
bool change_is_void(const struct change *change);
bool changes_are_empty(const struct changes *changes);
/* Those that are not void, by kind, path and name. The caller frees the array. */
struct change **changes_sorted(const struct changes *changes, size_t *count);
void change_fail(struct changes *changes, struct change *change, const struct error *error);

/* "/" and the blob's name. */
struct blob_path {
    char text[18];
};
struct blob_path blob_path(uint64_t blob);
uint64_t blob_new(void);
void blob_remove(const struct changes *changes, uint64_t blob);

/* Describes content by its digest. */
MUST_CHECK bool side_describe(struct changes *changes, const struct content *content,
                              struct side *side, struct error *error);
/* Describes content by a copy. See content_place() for `may_link`. */
MUST_CHECK bool side_save(const struct changes *changes, const struct content *content,
                          bool may_link, struct side *side, struct error *error);
/* Whether or not this succeeds, close `content`. */
MUST_CHECK bool side_open(const struct changes *changes, const struct side *side,
                          struct content *content, struct error *error);
bool side_matches(const struct changes *changes, const struct side *side,
                  const struct content *content);
