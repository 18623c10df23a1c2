/* Which process may have a connection to a destination, whatever is then sent on it. No I/O. */
#include "policy/decision.h"
#include "policy/rule_index.h"
#include "policy/upstream_proxy.h"

/* Whether it refuses every request that it covers. */
static bool denies_outright(const struct rule_group *group)
{
    for (const struct rule *rule = group->without_path; rule; rule = rule->next_without_path) {
        if (rule->effect == EFFECT_DENY && !rule_is_narrowed(rule))
            return true;
    }
    return false;
}

static enum reach find_reach(const struct policy *policy, const struct destination *destination,
                             bool is_approved)
{
    if (scheme_is_tunnel(destination->scheme))
        return decision_is_final(policy_decide_tunnel(policy, destination, destination->scheme))
                   ? REACH_NONE
                   : REACH_PROXY;

    struct host_entries entries;
    rule_index_find(policy->index, destination, &entries);
    struct group_cursor cursor = {.entries = &entries};
    secret_set bound = 0;
    bool is_covered = false;
    for (const struct rule_group *group; (group = group_cursor_next(&cursor));) {
        bound |= group->bound;
        if (!rule_covers(group->first, destination))
            continue;
        if (denies_outright(group))
            return REACH_NONE;
        is_covered |= group->first->effect != EFFECT_DENY;
    }
    if (!is_covered && !learning_covers(policy, destination, bound) &&
        !(is_approved && unknown_covers(policy, destination, bound)))
        return REACH_NONE;
    return bound || upstream_proxy_login_sent_to(policy, destination) ? REACH_BROKER : REACH_PROXY;
}

enum reach policy_reach(const struct policy *policy, const struct destination *destination)
{
    return find_reach(policy, destination, false);
}

enum reach policy_reach_approved(const struct policy *policy, const struct destination *destination)
{
    return find_reach(policy, destination, true);
}
