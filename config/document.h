/*
 * A YAML document as a tree that knows where each node was written. Only plain data is taken: one
 * document, no alias, tag or repeated key, and little nesting. Messages have the form
 * FILE:LINE:COLUMN: cause; fix.
 */
#pragma once

#include "lib/base/arena.h"
#include "policy/policy.h"

enum node_kind {
    NODE_NULL,
    NODE_TEXT,
    NODE_LIST,
    NODE_MAP,
};

struct node {
    enum node_kind kind;
    struct position position;
    struct slice text;        /* holds no NUL, and one follows it */
    const struct node *first; /* a list's first item, or a map's first value */
    size_t count;
    const struct node *next; /* in the list or map that holds this node */
    const struct node *key;  /* of a map's value: always text */
};

/* The nodes live in `arena` and point to `file`. An empty document is a null node. */
MUST_CHECK const struct node *document_parse(const char *file, struct slice text,
                                             struct arena *arena, struct error *error);

/* Like error_set() and error_wrap(), with FILE:LINE:COLUMN first. Always false. */
#define error_at(error, position, ...)                                                             \
    (error_format(error, __VA_ARGS__), error_locate(error, position))
#define error_locate(error, position) (error_format_position(error, position), false)

void error_format_position(struct error *error, struct position position);
