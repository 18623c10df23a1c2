/*
 * The keys graphql_read_only and graphql_mutations. Neither allows a request: the first names
 * endpoints at which only queries may be sent, and the second makes exceptions for a host.
 */
#pragma once

#include "config/node.h"
#include "policy/decision.h"

/* Each adds to what earlier ones have said. The context is a `struct policy_draft`. */
node_reader section_read_graphql_read_only;
node_reader section_read_graphql_mutations;

/* Takes null. */
void graphql_policy_free(struct graphql_policy *graphql);

/*
 * What graphql_read_only would say if it were a policy's only list, and a deny list. So
 * REFUSAL_DENIED means that some server may read the request as one for such an endpoint, and
 * REFUSAL_NOT_ALLOWED that none would. Any other refusal means that there is no telling.
 */
struct decision graphql_policy_match(const struct policy *policy, const struct request *request);

/* The mutations that are permitted at a host. Returns how many there are. */
size_t graphql_policy_mutations(const struct policy *policy, const struct destination *destination,
                                const struct slice **names);

/* The rules of graphql_read_only, in the form of deny rules. Null if there are none. */
const struct rule_index *graphql_policy_endpoints(const struct policy *policy);
