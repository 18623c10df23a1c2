/*
 * Rules filed by the segments of their patterns, so that a path meets only those that might match
 * it: first by those before any **, and then, from the end backwards, by those after the last. The
 * tree narrows the search and decides nothing: it ignores case and trailing slashes, knows a
 * segment with a * only by its fixed start and end, and holds a rule once for each reading.
 */
#pragma once

#include "lib/base/table.h"
#include "policy/rule.h"

#define PATH_TREE_DEPTH 16

struct filed_rule {
    const struct rule *rule;
    const struct filed_rule *next;
};

/* How many bytes of a segment come before its first *, and after its last. */
struct star_shape {
    size_t start;
    size_t end;
    const struct star_shape *next;
};

/* {0} is an empty tree. Branches are in a table, `branches`, that many trees may share. */
struct path_node {
    const struct filed_rule *rules;
    const struct star_shape *shapes; /* of its branches that have a *, each once */
    struct path_node *endings;       /* of the patterns that have a ** here */
    bool is_backward;                /* its branches are for the last segment that is left */
    bool has_literal_branches;
};

/* The rule has a path. The root must not move afterwards. */
void path_tree_add(struct path_node *root, struct table *branches, struct arena *arena,
                   const struct rule *rule);

struct path_visit {
    const struct path_node *node;
    struct slice rest;              /* of the path */
    const struct star_shape *shape; /* if set, only the branches from this shape on are left */
};

/* Set `branches`, the root and the path as the first of `pending`, and a `count` of 1. */
struct path_cursor {
    const struct table *branches;
    struct path_visit pending[PATH_TREE_DEPTH + 3];
    size_t count;
    const struct filed_rule *next;
};

/* Gives every rule that matches the path under some reading, and others too. Null at the end. */
const struct rule *path_cursor_next(struct path_cursor *cursor);
