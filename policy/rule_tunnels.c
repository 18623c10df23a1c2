#include "policy/rule_tunnels.h"

#include "policy/decision.h"
#include "policy/host_port.h"
#include "policy/rule_index.h"

size_t tcp_host_number(const struct rule_index *index, struct slice name)
{
    size_t number = 0;
    while (number < index->tcp_host_count && !slice_equal(index->tcp_hosts[number], name))
        number++;
    return number;
}

static struct address synthetic_address(const struct address *gateway, size_t number)
{
    REQUIRE(gateway->family == ADDRESS_IPV4 && gateway->bytes[3] + TCP_HOST_LIMIT < UINT8_MAX);
    struct address address = *gateway;
    address.bytes[3] = (uint8_t)(address.bytes[3] + 1 + number);
    return address;
}

bool policy_tcp_host(const struct policy *policy, const struct address *gateway, size_t number,
                     struct tcp_host *host)
{
    if (number >= policy->index->tcp_host_count)
        return false;
    REQUIRE(!destination_parse(SCHEME_TCP, policy->index->tcp_hosts[number], &host->destination));
    host->address = host->destination.address;
    if (host->address.family == ADDRESS_NONE)
        host->address = synthetic_address(gateway, number);
    return true;
}

struct address policy_address_of(const struct policy *policy, const struct address *gateway,
                                 struct slice name)
{
    struct destination canonical;
    if (destination_parse(SCHEME_TCP, name, &canonical) || canonical.port_was_written ||
        canonical.address.family != ADDRESS_NONE)
        return *gateway;
    size_t number = tcp_host_number(policy->index, destination_host(&canonical));
    return number < policy->index->tcp_host_count ? synthetic_address(gateway, number) : *gateway;
}

struct address destination_fixed_address(const struct destination *destination)
{
    if (slice_is(destination_host(destination), "localhost"))
        return loopback_ipv4;
    return address_as_dialled(&destination->address);
}

bool policy_find_dialled(const struct policy *policy, const struct address *gateway,
                         const struct endpoint *dialled, struct destination *destination)
{
    if (address_equal(&dialled->address, gateway))
        return false;
    bool is_found = false;
    struct tcp_host host;
    for (size_t number = 0; policy_tcp_host(policy, gateway, number, &host); number++) {
        struct address fixed = destination_fixed_address(&host.destination);
        /* Hosts such as localhost and 127.0.0.1 share an address, so the port tells them apart. */
        host.destination.port = dialled->port;
        if (!address_equal(&host.address, &dialled->address) &&
            !address_equal(&fixed, &dialled->address) &&
            !policy_opens_host_port(policy, &host.destination, &dialled->address))
            continue;
        if (!is_found || !policy_names_destination(policy, destination))
            *destination = host.destination;
        is_found = true;
    }
    return is_found;
}

bool policy_shares_port(const struct policy *policy, uint16_t port)
{
    for (const struct rule *rule = policy->index->first_written; rule; rule = rule->next_written) {
        if (rule->scheme != SCHEME_TCP && port != 0 && rule_opened_port(rule) == port)
            return true;
    }
    return false;
}
