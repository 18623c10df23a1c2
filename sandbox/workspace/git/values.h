/* Reads a repository's refs, stashes, index or settings, in the form that changes.h gives them. */
#pragma once

#include "sandbox/workspace/changes.h"
#include "sandbox/workspace/git/repository.h"

#define SYMBOLIC_PREFIX "ref: "
/* How much of an id is shown. */
#define SHORT_ID 7

struct value {
    const char *name;
    struct slice text;
    struct value *next;
};

/* {0} is empty. */
struct values {
    struct value *first;
    struct value *last;
    struct table by_name;
    struct arena arena;
};

/*
 * `path` is as in a change: a git folder, or for settings a file in one. Refs include that folder's
 * HEAD. Stashes come oldest first. Whether or not this succeeds, free `values`.
 */
MUST_CHECK bool values_read(enum change_kind kind, const char *path, struct values *values,
                            struct error *error);
/* Empty if there is none. */
struct slice values_get(const struct values *values, const char *name);
void values_free(struct values *values);

bool is_object_id(struct slice text);
/* The ref that a symbolic ref's value names; empty for any other value. */
struct slice symbolic_target(struct slice value);
/* The git folder of a change's path. */
struct git git_for(enum change_kind kind, const char *path, struct arena *arena);
