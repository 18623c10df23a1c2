/*
 * One run's folder in the storage, and its plan: all that another process needs to finish the run.
 *
 * The command sees each shared folder through an overlay of three layers:
 *
 *     upper   what the command has written
 *     base    masked files, private git folders and held changes; fixed before the command starts
 *     host    the folder itself
 *
 * A file has its host path in each of them, and in the view that they make together.
 */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/words.h"
#include "sandbox/workspace/keys/mask.h"

/* These numbers are stored. Paths are canonical. */
enum plan_list {
    PLAN_LAYERS,         /* the folders that have an overlay */
    PLAN_PRIVATE_LAYERS, /* the same for git folders, whose overlay leaves the host's layer out */
    PLAN_WRITABLE,       /* what the command can write to */
    PLAN_HIDE,           /* patterns; see rules.h */
    PLAN_REVEAL,         /* patterns */
    PLAN_LINKED_KEYS,    /* where links with the names of key files lead */
    PLAN_HELD,           /* paths that are held, with all that is under them */
    PLAN_HELD_FOR_GIT,   /* the same, for those that git acts on */
    PLAN_HELD_STEPS,     /* the folders and links on the way to those */
    PLAN_HOOK_FOLDERS,   /* folders in which only the names of hooks are held */
    PLAN_HOOK_PATTERNS,  /* where the user's settings put the hooks of every repository */
    PLAN_REPOSITORIES,   /* the git folders that hold refs, of which the command has a copy */
    PLAN_WORKTREES,      /* those that hold the HEAD and index of a work tree that it sees */
    PLAN_WORK_TREES,     /* for each of those its length in decimal, itself, and its work tree */
    PLAN_OBJECTS,        /* the host's object folders, which it can read */
    PLAN_REVIEW,         /* one item under --review: the name of the held set */
    PLAN_BINDINGS,       /* one item: the masker's, in base64 */
    PLAN_STARTED,        /* one item, once the command may start: the run's ID, which is its time */
    PLAN_LIST_COUNT,
};

struct plan {
    char *folder; /* the run's */
    int run;      /* this and the next three are roots of trees */
    int host;
    int base;
    int upper;
    int journal;
    struct words lists[PLAN_LIST_COUNT];
    struct masker masker;
    struct buffer bindings;
};

#define NO_PLAN ((struct plan){.run = -1, .host = -1, .base = -1, .upper = -1, .journal = -1})

/* `folder` must exist. Whether or not this succeeds, close `plan`. */
MUST_CHECK bool plan_open(const char *folder, const uint8_t seed[POLICY_SEED_SIZE],
                          struct plan *plan, struct error *error);
/* Reads what another process has added. */
MUST_CHECK bool plan_reopen(struct plan *plan, struct error *error);
void plan_close(struct plan *plan);

/* Does nothing if the list has the item. */
MUST_CHECK bool plan_add(struct plan *plan, enum plan_list list, const char *item,
                         struct error *error);
/* The first item, or null. */
const char *plan_item(const struct plan *plan, enum plan_list list);
/* The innermost overlay that shows a path, or null. */
const char *plan_find_layer(const struct plan *plan, const char *path);
/* Whether a path belongs to the command's copy of a git folder. */
bool plan_is_in_repository(const struct plan *plan, const char *path);
MUST_CHECK bool plan_add_work_tree(struct plan *plan, const char *git_folder, const char *tree,
                                   struct error *error);
/* Null if it has none. */
const char *plan_find_work_tree(const struct plan *plan, const char *git_folder);
/* Whether the command has deleted or replaced a folder above a path. */
bool plan_is_covered(const struct plan *plan, const char *path);
/* The name under which new files pass through the top of a layer, hidden from the command. */
ALLOCATES char *plan_temporary(const struct plan *plan, const char *layer);
bool plan_is_temporary(const struct plan *plan, const char *path);
