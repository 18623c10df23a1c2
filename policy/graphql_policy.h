/*
 * The keys graphql_read_only and graphql_mutations. Neither allows a request: the first names
 * endpoints at which only queries may be sent, and the second makes exceptions for a host.
 */
#pragma once

#include "policy/decision.h"
#include "policy/rule_index.h"

struct mutation_list {
    struct slice host;
    struct slice *names;
    size_t count;
};

struct graphql_policy {
    struct rule_index endpoints; /* in the form of deny rules */
    struct mutation_list *mutations;
    size_t host_count;
};

/*
 * What graphql_read_only would say if it were a policy's only list, and a deny list. So
 * REFUSAL_DENIED means that some server may read the request as one for such an endpoint, and
 * REFUSAL_NOT_ALLOWED that none would. Any other refusal means that there is no telling.
 *
 * No key is known here, so a segment of the path that will get one is assumed to fit any rule.
 */
struct decision graphql_policy_match(const struct policy *policy, const struct request *request);

/* The mutations that are permitted at a host. Returns how many there are. */
size_t graphql_policy_mutations(const struct policy *policy, const struct destination *destination,
                                const struct slice **names);
