#include "policy/upstream_proxy.h"

#include "policy/decision.h"
#include "policy/rule_index.h"

static bool matches(const struct host_pattern *pattern, struct slice host)
{
    if (pattern->kind == HOST_EXACT)
        return slice_equal(host, pattern->name);
    return host.length > pattern->name.length && slice_ends_with(host, pattern->name) &&
           host.data[host.length - pattern->name.length - 1] == '.';
}

bool upstream_proxy_carries(const struct upstream_proxy *upstream_proxy,
                            const struct destination *destination)
{
    for (size_t i = 0; upstream_proxy && i < upstream_proxy->direct_count; i++) {
        if (matches(&upstream_proxy->direct[i], destination_host(destination)))
            return false;
    }
    return upstream_proxy != NULL;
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

bool upstream_proxy_may_log_in(const struct policy *policy, const struct destination *destination)
{
    return policy_names_destination(policy, destination) && !is_denied(policy, destination);
}

bool upstream_proxy_forwards(const struct policy *policy, const struct destination *destination)
{
    return destination->scheme == SCHEME_HTTP &&
           upstream_proxy_carries(policy->upstream_proxy, destination) &&
           (!policy->upstream_proxy->login || policy_names_host(policy, destination));
}

secret_set upstream_proxy_login_sent_to(const struct policy *policy,
                                        const struct destination *destination)
{
    bool is_sent = upstream_proxy_has_login(policy->upstream_proxy) &&
                   upstream_proxy_forwards(policy, destination);
    return is_sent ? (secret_set)1 << policy->upstream_proxy->login_index : 0;
}
