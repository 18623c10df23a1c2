/*
 * Of the requests that no rule names: which `run --learn` lets through, and which `unknown: ask`
 * holds for the operator. No I/O.
 */
#include "policy/decision.h"
#include "policy/host_port.h"
#include "policy/rule_index.h"

static bool is_web(const struct destination *destination)
{
    return !scheme_is_tunnel(destination->scheme) &&
           destination->port == scheme_default_port(destination->scheme);
}

/* A method or path rule for such a host would be a policy error. */
static bool has_tunnel(const struct host_entries *entries, uint16_t port)
{
    struct group_cursor cursor = {.entries = entries};
    for (const struct rule_group *group; (group = group_cursor_next(&cursor));) {
        const struct rule *rule = group->first;
        if (rule_opens_tunnel(rule) && rule_opened_port(rule) == port)
            return true;
    }
    return false;
}

static bool has_private_range(const struct host_entries *entries)
{
    for (size_t i = 0; i < entries->count; i++) {
        if (entries->items[i]->private_ranges)
            return true;
    }
    return false;
}

/* Somebody else's key in a path is recognised only within the secret's own rules. */
static bool takes_key_in_path(const struct policy *policy, secret_set bound)
{
    for (size_t i = 0; i < policy->secret_count; i++) {
        const struct secret *secret = &policy->secrets[i];
        for (size_t j = 0; bound >> i & 1 && secret->exclusive && j < secret->place_count; j++) {
            if (secret->places[j].kind == PLACE_PATH)
                return true;
        }
    }
    return false;
}

bool learning_covers(const struct policy *policy, const struct destination *destination,
                     secret_set bound)
{
    if (!policy->is_learning || !is_web(destination) || takes_key_in_path(policy, bound))
        return false;
    struct host_entries entries;
    rule_index_find(policy->index, destination, &entries);
    /* Requests share connections, so one that a rule may lead to a private address gets no more. */
    bool is_private = has_private_range(&entries) || policy_names_host_port(policy, destination);
    if (is_private && !learning_keeps_public(policy, destination))
        return false;
    return !has_tunnel(&entries, destination->port);
}

bool learning_keeps_public(const struct policy *policy, const struct destination *destination)
{
    return policy->is_learning && is_web(destination) &&
           !policy_names_destination(policy, destination);
}

bool unknown_covers(const struct policy *policy, const struct destination *destination,
                    secret_set bound)
{
    if (!policy->asks_unknown || !is_web(destination) || takes_key_in_path(policy, bound))
        return false;
    struct host_entries entries;
    rule_index_find(policy->index, destination, &entries);
    return !has_tunnel(&entries, destination->port);
}
