#include "policy/reach.h"

#include "policy/decision.h"
#include "policy/learning.h"
#include "policy/rule_index.h"
#include "policy/upstream_proxy.h"

/* Those whose `to` rules cover this host, on any port or path. */
static secret_set find_bound_secrets(const struct policy *policy,
                                     const struct destination *destination)
{
    struct host_entries entries;
    rule_index_find(policy->index, destination, &entries);
    struct group_cursor cursor = {.entries = &entries};
    secret_set bound = 0;
    for (const struct rule_group *group; (group = group_cursor_next(&cursor));)
        bound |= group->bound;
    return bound;
}

/* By a rule that holds whatever is then sent. */
static bool is_denied(const struct policy *policy, const struct destination *destination)
{
    struct host_entries entries;
    rule_index_find(policy->index, destination, &entries);
    struct group_cursor cursor = {.entries = &entries};
    for (const struct rule_group *group; (group = group_cursor_next(&cursor));) {
        for (const struct rule *rule = group->without_path; rule; rule = rule->next_without_path) {
            if (rule->effect == EFFECT_DENY && rule->any_scheme && !rule_is_narrowed(rule) &&
                (rule->port == 0 || rule->port == destination->port))
                return true;
        }
    }
    return false;
}

enum reach policy_reach(const struct policy *policy, const struct destination *destination)
{
    if (scheme_is_tunnel(destination->scheme))
        return decision_is_final(policy_decide_tunnel(policy, destination, destination->scheme))
                   ? REACH_NONE
                   : REACH_PROXY;
    secret_set bound = find_bound_secrets(policy, destination);
    if (is_denied(policy, destination) || (!policy_names_destination(policy, destination) &&
                                           !learning_covers(policy, destination, bound)))
        return REACH_NONE;
    return bound || upstream_proxy_login_sent_to(policy, destination) ? REACH_BROKER : REACH_PROXY;
}
