#include "policy/host_port.h"

#include "policy/rule_index.h"

bool host_is_localhost(struct slice host)
{
    return slice_is(host, "localhost") || slice_is(host, "127.0.0.1") || slice_is(host, "[::1]");
}

size_t loopback_addresses(const struct destination *destination, struct address addresses[2])
{
    struct slice host = destination_host(destination);
    size_t count = 0;
    if (slice_is(host, "localhost") || slice_is(host, "127.0.0.1"))
        addresses[count++] = loopback_ipv4;
    if (slice_is(host, "localhost") || slice_is(host, "[::1]"))
        addresses[count++] = loopback_ipv6;
    return count;
}

bool policy_names_host_port(const struct policy *policy, const struct destination *destination)
{
    if (!policy->has_host_ports || !host_is_localhost(destination_host(destination)))
        return false;
    const struct host_entry *entry =
        table_get(&policy->index->exact, destination_host(destination));
    for (const struct rule_group *group = entry ? entry->groups : NULL; group;
         group = group->next) {
        const struct rule *rule = group->first;
        if (rule->effect != EFFECT_DENY && rule->port != 0 && rule_covers(rule, destination))
            return true;
    }
    return false;
}

bool policy_opens_host_port(const struct policy *policy, const struct destination *destination,
                            const struct address *address)
{
    struct address addresses[2];
    for (size_t i = loopback_addresses(destination, addresses); i-- > 0;) {
        if (address_equal(&addresses[i], address))
            return policy_names_host_port(policy, destination);
    }
    return false;
}
