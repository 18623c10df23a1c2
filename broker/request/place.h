/* What the kinds of place have in common. No I/O. */
#pragma once

#include "broker/request/rewrite.h"
#include "filter/credential.h"

/* Goes through the places of one kind that some secrets have. */
struct place_walk {
    const struct policy *policy;
    secret_set secrets;
    enum place_kind kind;
    size_t secret; /* the index of the secret whose place was last returned */
    size_t next;
};

struct place_walk place_walk_begin(const struct policy *policy, secret_set secrets,
                                   enum place_kind kind);
/* Null after the last. */
const struct place *place_walk_next(struct place_walk *walk);

/* The secret whose placeholder this part of a URL or form is, escaped or not; or NO_SECRET. */
size_t placeholder_find_escaped(const struct policy *policy, struct slice text, bool plus_is_space);

/* A secret's value, which counts as swapped from now on. */
struct slice place_use_secret(struct rewrite *rewrite, size_t index);

/* Moves text into the arena, and leaves the buffer empty. */
struct slice place_keep(struct rewrite *rewrite, struct buffer *text);

/* The failure for a place that holds somebody else's credential. */
struct failure place_refuse_foreign(struct rewrite *rewrite, const char *kind, struct slice name);
