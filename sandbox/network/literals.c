#include "sandbox/network/literals.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "policy/decision.h"
#include "policy/rule_index.h"
#include "policy/rule_tunnels.h"

bool literals_contain(const struct literals *literals, const struct endpoint *endpoint)
{
    for (size_t i = 0; i < literals->count; i++) {
        if (endpoint_equal(&literals->items[i], endpoint))
            return true;
    }
    return false;
}

static void add_ports(struct literals *literals, const struct policy *policy,
                      struct destination *host, const struct address *address)
{
    for (size_t i = 0; i < policy->port_count; i++) {
        struct endpoint endpoint = {*address, policy->ports[i]};
        host->port = endpoint.port;
        if (port_is_web(endpoint.port) || !policy_names_destination(policy, host) ||
            literals_contain(literals, &endpoint))
            continue;
        literals->items = resize_array(literals->items, literals->count + 1, sizeof endpoint);
        literals->items[literals->count++] = endpoint;
    }
}

struct literals literals_find(const struct policy *policy)
{
    struct literals literals = {0};
    for (const struct rule *rule = policy->index->first_written; rule; rule = rule->next_written) {
        struct destination host;
        if (rule->host.kind != HOST_EXACT || !rule_opened_port(rule) ||
            destination_parse(SCHEME_TCP, rule->host.name, &host))
            continue;
        struct address address = destination_fixed_address(&host);
        const struct address *judged = host.address.family ? &host.address : &address;
        if (address.family != ADDRESS_NONE && policy_permits_address(policy, &host, judged, false))
            add_ports(&literals, policy, &host, &address);
    }
    return literals;
}

void literals_free(struct literals *literals)
{
    free(literals->items);
    *literals = (struct literals){0};
}
