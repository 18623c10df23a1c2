/*
 * The ?name=value of a rule. Servers differ on whether ; separates parameters, whether + is a
 * space, which of two repeats counts, and which spellings are one name.
 */
#pragma once

#include "lib/base/slice.h"

/* As written, with escapes. The name is empty if the rule has no condition. */
struct query_condition {
    struct slice name;
    struct slice value;
};

/* A `query` is without its question mark. */

/* Whether every server finds the name once, with that value. */
bool query_surely_meets(struct slice query, const struct query_condition *condition);
/* Whether some server may find the name with that value. */
bool query_may_meet(struct slice query, const struct query_condition *condition);
/* Whether some server may find the name. */
bool query_may_name(struct slice query, struct slice name);
