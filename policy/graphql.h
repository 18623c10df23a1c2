/*
 * Finds out whether a GraphQL document (specification of October 2021) can change anything. Every
 * operation in it counts, whichever one the request selects. This is no validator: it reads just
 * the outline, and gives up on text whose outline two servers might see differently.
 */
#pragma once

#include "lib/base/slice.h"

enum graphql_verdict {
    GRAPHQL_PERMITTED,
    GRAPHQL_UNREADABLE,
    GRAPHQL_SUBSCRIPTION,
    GRAPHQL_MUTATION,
    GRAPHQL_HIDDEN_MUTATION, /* a fragment stands where a mutation's name belongs */
};

struct graphql_finding {
    enum graphql_verdict verdict;
    struct slice mutation; /* with GRAPHQL_MUTATION, its name; points into the document */
};

/* Whether a mutation is permitted. `arguments` has its brackets, or is empty. */
typedef bool graphql_visitor(void *context, struct slice name, struct slice arguments);

/* Permits queries, and asks about each mutation until one is refused. */
struct graphql_finding graphql_judge(struct slice document, graphql_visitor *permits,
                                     void *context);

/*
 * Moves the next NAME: VALUE out of `rest`, which starts as whole arguments or a whole object, and
 * is the closing bracket alone after the last. False if none is there, or its value is a number.
 */
MUST_CHECK bool graphql_next_pair(struct slice *rest, struct slice *name, struct slice *value);

/* Section 2.1.9. */
bool graphql_is_name(struct slice text);
