/*
 * Whether a request is for a GraphQL endpoint, when keys have yet to go into its path. A rule's
 * segment such as "key-*" may fit a key and not its placeholder. No key is known here, so a segment
 * that takes one is assumed to fit each of a rule's segments that has a wildcard.
 */
#pragma once

#include "policy/decision.h"

/* Answers as graphql_policy_match() does. The policy must have endpoints. */
struct decision graphql_endpoint_match(const struct policy *policy, const struct request *request,
                                       secret_set usable);
