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

/* Permits queries, and the mutations that are named in `permitted`. */
struct graphql_finding graphql_judge(struct slice document, const struct slice *permitted,
                                     size_t permitted_count);

/* Section 2.1.9. */
bool graphql_is_name(struct slice text);
