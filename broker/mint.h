/*
 * Leaves for the proxy, on a budget. A refusal is delivered inside TLS, so names that the policy
 * does not allow get leaves too; they have a budget of their own, so that a flood of them cannot
 * keep an allowed host waiting.
 */
#pragma once

#include "credentials/ca/authority.h"
#include "policy/policy.h"

/* {0} is a full budget. */
struct mint_budgets {
    uint64_t named_until;
    uint64_t refused_until;
};

/* `name` is host:port. Adds nothing over budget. False if the name or the key is malformed. */
MUST_CHECK bool mint_leaf(const struct authority *authority, const struct policy *policy,
                          struct mint_budgets *budgets, struct slice name, struct slice public_key,
                          struct buffer *leaf);
