/* The mutations that github-write permits, and the fields that their inputs may have. No I/O. */
#pragma once

#include "policy/github.h"

#define GITHUB_TARGET_LIMIT 16

/* The node ids that say where a request's mutations act. They need no escape in JSON. */
struct github_targets {
    struct slice ids[GITHUB_TARGET_LIMIT];
    size_t count;
};

/* Whether the preset permits a mutation of this name, given the right targets. */
bool github_permits_mutation(const struct policy *policy, const struct destination *destination,
                             struct slice name);
/*
 * Adds the targets of such a mutation. `arguments` is from graphql_judge(), and `variables` is the
 * request's, as checked JSON; the ids point into those. Gives null, or a clause that says why there
 * is no telling.
 */
MUST_CHECK const char *github_find_targets(struct slice name, struct slice arguments,
                                           struct slice variables, struct github_targets *targets);
