#include "connector/policies.h"

#include <stdlib.h>

static struct connector_policy *policy_of(struct link *link)
{
    return CONTAINER_OF(link, struct connector_policy, link);
}

void connector_policies_stage(struct connector_policies *policies, uint32_t generation,
                              struct policy *policy)
{
    struct connector_policy *staged = allocate(sizeof *staged);
    *staged =
        (struct connector_policy){.generation = generation, .policy = policy, .references = 1};
    list_append(&policies->all, &staged->link);
}

struct connector_policy *connector_policies_find(const struct connector_policies *policies,
                                                 uint32_t generation)
{
    LIST_EACH (link, &policies->all) {
        if (policy_of(link)->generation == generation)
            return policy_of(link);
    }
    return NULL;
}

void connector_policies_commit(struct connector_policies *policies)
{
    table_free(&policies->in_force);
    LIST_EACH (link, &policies->all) {
        struct connector_policy *each = policy_of(link);
        if (each->is_kept) {
            each->is_kept = false;
            table_put(&policies->in_force, each->policy->name, each);
        } else {
            list_remove(link);
            connector_policy_release(each);
        }
    }
}

struct connector_policy *connector_policy_hold(struct connector_policy *policy)
{
    policy->references++;
    return policy;
}

void connector_policy_release(struct connector_policy *policy)
{
    if (!policy || --policy->references > 0)
        return;
    login_source_detach(&policy->login);
    policy_free(policy->policy);
    free(policy);
}
