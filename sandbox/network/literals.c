#include "sandbox/network/literals.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "policy/decision.h"
#include "policy/host_port.h"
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

static void add(struct literals *literals, struct endpoint endpoint)
{
    if (port_is_web(endpoint.port) || literals_contain(literals, &endpoint))
        return;
    literals->items = resize_array(literals->items, literals->count + 1, sizeof endpoint);
    literals->items[literals->count++] = endpoint;
}

static void add_opened_ports(struct literals *literals, const struct policy *policy,
                             struct destination host)
{
    struct address address = destination_fixed_address(&host);
    const struct address *judged = host.address.family ? &host.address : &address;
    if (address.family == ADDRESS_NONE || !policy_permits_address(policy, &host, judged, false))
        return;
    for (size_t i = 0; i < policy->port_count; i++) {
        host.port = policy->ports[i];
        if (policy_names_destination(policy, &host))
            add(literals, (struct endpoint){address, host.port});
    }
}

static void add_host_port(struct literals *literals, const struct policy *policy,
                          const struct destination *host)
{
    struct address addresses[2];
    if (!policy_names_host_port(policy, host) || !policy_names_destination(policy, host))
        return;
    for (size_t i = 0, count = loopback_addresses(host, addresses); i < count; i++)
        add(literals, (struct endpoint){addresses[i], host->port});
}

struct literals literals_find(const struct policy *policy)
{
    struct literals literals = {0};
    for (const struct rule *rule = policy->index->first_written; rule; rule = rule->next_written) {
        struct destination host;
        if (rule->host.kind != HOST_EXACT || !rule_opened_port(rule) ||
            destination_parse(SCHEME_TCP, rule->host.name, &host))
            continue;
        add_opened_ports(&literals, policy, host);
        host.scheme = rule->scheme;
        host.port = rule->port;
        add_host_port(&literals, policy, &host);
    }
    return literals;
}

void literals_free(struct literals *literals)
{
    free(literals->items);
    *literals = (struct literals){0};
}
