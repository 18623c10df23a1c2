/*
 * Reading a document's nodes as the types that a policy uses. A value of the wrong type is never
 * quoted in the message: it may be a key that somebody pasted where its file's name belongs.
 */
#pragma once

#include "config/document.h"

typedef bool node_reader(void *context, const struct node *node, struct error *error);

struct key {
    const char *name;
    node_reader *read;
    void *context; /* for `read` */
};

/* Reads a map by a table of its keys; any other key is an error. Null is an empty map. */
MUST_CHECK bool node_read_keys(const struct node *node, const struct key *keys, size_t key_count,
                               struct error *error);
/* Reads each value of a map whose keys the user chooses. Null is an empty map. */
MUST_CHECK bool node_read_values(const struct node *node, node_reader *read, void *context,
                                 struct error *error);

/* Reads each item of a list of text. Null is an empty list, and one text is a list of one. */
MUST_CHECK bool node_read_texts(const struct node *node, node_reader *read, void *context,
                                struct error *error);
/* How many items node_read_texts() would read. */
size_t node_text_count(const struct node *node);

/* Whether the node is text that is not empty. */
MUST_CHECK bool node_expect_text(const struct node *node, struct error *error);

/* The context is a bool. */
MUST_CHECK node_reader node_read_bool;
/* Such as 200ms, 30s, 2m or 1h. More than zero. The context is a uint32_t, for milliseconds. */
MUST_CHECK node_reader node_read_duration;
/* Keeps the node to be read later. The context is a `const struct node *`. */
node_reader node_hold;

/* Such as 4096, 50MiB or 2GB, from 1 to LIMIT_AMOUNT_MAXIMUM. */
MUST_CHECK bool size_parse(struct slice text, uint64_t *bytes);
