#include "policy/rule_tunnels.h"

#include "policy/decision.h"
#include "policy/graphql_policy.h"
#include "policy/rule_index.h"

static bool pattern_covers(const struct host_pattern *wide, const struct host_pattern *other)
{
    if (wide->kind == HOST_ANY)
        return true;
    if (slice_equal(wide->name, other->name))
        return wide->kind == other->kind;
    return wide->kind == HOST_BELOW && other->name.length > wide->name.length &&
           slice_ends_with(other->name, wide->name) &&
           other->name.data[other->name.length - wide->name.length - 1] == '.';
}

static bool rules_overlap(const struct rule *tunnel, const struct rule *other)
{
    return (other->port == 0 || other->port == rule_opened_port(tunnel)) &&
           (pattern_covers(&tunnel->host, &other->host) ||
            pattern_covers(&other->host, &tunnel->host));
}

/* `all_read` says that every rule of the index needs requests to be read, narrowed or not. */
static bool check_conflicts(const struct rule_index *index, bool all_read,
                            const struct rule *tunnel, struct error *error)
{
    for (const struct rule *other = index->first_written; other; other = other->next_written) {
        if (!(all_read || other->secret || rule_is_narrowed(other)) ||
            !rules_overlap(tunnel, other))
            continue;
        return error_at(error, tunnel->position,
                        "\"%s\" is not decrypted, so the %s \"%s\" could not apply; remove one of "
                        "them%s",
                        tunnel->text.data, other->secret ? "secret bound to" : "rule",
                        other->text.data, other->port ? "" : ", or give the second its own port");
    }
    return true;
}

static bool find_number(const struct rule_index *index, struct slice name, size_t *number)
{
    for (*number = 0; *number < index->tcp_host_count; ++*number) {
        if (slice_equal(index->tcp_hosts[*number], name))
            return true;
    }
    return false;
}

static bool add_tcp_host(struct rule_index *index, const struct rule *rule, struct error *error)
{
    size_t number = 0;
    if (find_number(index, rule->host.name, &number))
        return true;
    if (number == TCP_HOST_LIMIT)
        return error_at(error, rule->position,
                        "more than %d hosts have tcp:// rules; remove some, or use tls://",
                        TCP_HOST_LIMIT);
    index->tcp_hosts[index->tcp_host_count++] = rule->host.name;
    return true;
}

bool policy_settle_tunnels(struct policy *policy, struct error *error)
{
    struct rule_index *index = policy->index;
    const struct rule_index *graphql = graphql_policy_endpoints(policy);
    index->tcp_hosts = arena_array(&policy->arena, TCP_HOST_LIMIT, sizeof *index->tcp_hosts);
    for (const struct rule *rule = index->first_written; rule; rule = rule->next_written) {
        if (!rule_opens_tunnel(rule))
            continue;
        if (!check_conflicts(index, false, rule, error) ||
            (graphql && !check_conflicts(graphql, true, rule, error)) ||
            (rule->scheme == SCHEME_TCP && !add_tcp_host(index, rule, error)))
            return false;
    }
    return true;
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
    size_t number = 0;
    if (destination_parse(SCHEME_TCP, name, &canonical) || canonical.port_was_written ||
        canonical.address.family != ADDRESS_NONE ||
        !find_number(policy->index, destination_host(&canonical), &number))
        return *gateway;
    return synthetic_address(gateway, number);
}

struct address destination_fixed_address(const struct destination *destination)
{
    static const struct address loopback_ipv4 = {ADDRESS_IPV4, {127, 0, 0, 1}};
    static const struct address loopback_ipv6 = {ADDRESS_IPV6, {[15] = 1}};
    if (slice_is(destination_host(destination), "localhost"))
        return loopback_ipv4;
    struct address address = address_unmap(&destination->address);
    /* Linux takes a connection to 0.0.0.0 or :: as one to loopback. */
    if (address.family && address_equal(&address, &(struct address){.family = address.family}))
        return address.family == ADDRESS_IPV4 ? loopback_ipv4 : loopback_ipv6;
    return address;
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
        if (!address_equal(&host.address, &dialled->address) &&
            !address_equal(&fixed, &dialled->address))
            continue;
        /* Hosts such as localhost and 127.0.0.1 share an address, so the port tells them apart. */
        host.destination.port = dialled->port;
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
