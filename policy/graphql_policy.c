#include "policy/graphql_policy.h"

struct decision graphql_policy_match(const struct policy *policy, const struct request *request)
{
    if (!policy->graphql)
        return (struct decision){.refusal = REFUSAL_NOT_ALLOWED};
    return policy_decide(&(struct policy){.index = &policy->graphql->endpoints}, request);
}

size_t graphql_policy_mutations(const struct policy *policy, const struct destination *destination,
                                const struct slice **names)
{
    *names = NULL;
    for (size_t i = 0; policy->graphql && i < policy->graphql->host_count; i++) {
        const struct mutation_list *list = &policy->graphql->mutations[i];
        if (slice_equal(list->host, destination_host(destination))) {
            *names = list->names;
            return list->count;
        }
    }
    return 0;
}
