/*
 * The decisions that look at a destination alone. They are apart from those about requests so that
 * the connector links nothing that reads a method, a path or a query.
 */
#include "policy/decision.h"
#include "policy/host_port.h"
#include "policy/rule_index.h"

/* What the rules say about a tunnel. */
struct findings {
    const struct rule *by_effect[EFFECT_COUNT];
    bool is_named; /* by a rule that opens it, with approval or without */
    bool has_narrowed_rules;
};

static void weigh(const struct rule_group *group, uint16_t port, struct findings *findings)
{
    findings->has_narrowed_rules |= group->has_narrowed_rules;
    for (const struct rule *rule = group->without_path; rule; rule = rule->next_without_path) {
        if (rule_is_narrowed(rule))
            continue;
        const struct rule **found = &findings->by_effect[rule->effect];
        *found = rule_more_specific(*found, rule);
        findings->is_named |= rule_opens_tunnel(rule) && rule_opened_port(rule) == port;
    }
}

static struct decision conclude(const struct findings *findings, const struct destination *tunnel)
{
    const struct rule *allowing = findings->by_effect[EFFECT_ALLOW];
    const struct rule *denying = findings->by_effect[EFFECT_DENY];
    const struct rule *asking = findings->by_effect[EFFECT_ASK];
    if (denying)
        return (struct decision){REFUSAL_DENIED, .rule = denying->text};
    /* An ask rule holds every tunnel that it covers, but opens only one that it names. */
    if (!findings->is_named)
        return (struct decision){.refusal = REFUSAL_NOT_ALLOWED};
    /* RFC 6066 section 3: a server name is never a literal. */
    if (tunnel->scheme == SCHEME_TLS && tunnel->address.family != ADDRESS_NONE)
        return (struct decision){REFUSAL_NOT_ALLOWED,
                                 .detail = "TLS has no server name for an address"};
    /* A policy error, except for a rule about the IPv4 address inside an IPv6 literal. */
    if (findings->has_narrowed_rules)
        return (struct decision){
            REFUSAL_DENIED, .detail = "a method or path rule covers it, and needs it decrypted"};
    if (asking)
        return (struct decision){REFUSAL_NOT_APPROVED, .rule = asking->text,
                                 .lacks_allow = !allowing};
    REQUIRE(allowing);
    return (struct decision){.rule = allowing->text};
}

struct decision policy_decide_tunnel(const struct policy *policy,
                                     const struct destination *destination, enum scheme scheme)
{
    REQUIRE(scheme_is_tunnel(scheme));
    struct destination tunnel = *destination;
    tunnel.scheme = scheme;
    struct host_entries entries;
    rule_index_find(policy->index, &tunnel, &entries);
    struct group_cursor cursor = {.entries = &entries};
    struct findings findings = {0};
    secret_set bound = 0;
    for (const struct rule_group *group; (group = group_cursor_next(&cursor));) {
        bound |= group->bound;
        if (rule_covers(group->first, &tunnel))
            weigh(group, tunnel.port, &findings);
    }
    struct decision decision = conclude(&findings, &tunnel);
    decision.bound = bound;
    return decision;
}

bool policy_names_destination(const struct policy *policy, const struct destination *destination)
{
    struct host_entries entries;
    rule_index_find(policy->index, destination, &entries);
    struct group_cursor cursor = {.entries = &entries};
    for (const struct rule_group *group; (group = group_cursor_next(&cursor));) {
        const struct rule *rule = group->first;
        bool on_any_port =
            rule->effect == EFFECT_ASK && rule->port == 0 && !scheme_is_tunnel(rule->scheme);
        if (!on_any_port && rule_opened_port(rule) != destination->port)
            continue;
        /* Raw bytes hold no request that could be refused later. */
        if (rule->scheme != SCHEME_TCP ||
            !decision_is_final(policy_decide_tunnel(policy, destination, SCHEME_TCP)))
            return true;
    }
    return false;
}

bool policy_permits_address(const struct policy *policy, const struct destination *destination,
                            const struct address *address, bool is_own)
{
    enum address_class class = address_classify(address);
    if (class == ADDRESS_FORBIDDEN)
        return false;
    if (class == ADDRESS_PUBLIC && !is_own)
        return true;
    if (learning_keeps_public(policy, destination))
        return false;
    if (policy_opens_host_port(policy, destination, address))
        return true;

    struct address inner = address_unwrap(address);
    struct host_entries entries;
    rule_index_find(policy->index, destination, &entries);
    for (size_t i = 0; i < entries.count; i++) {
        const struct private_range *opened = entries.items[i]->private_ranges;
        for (; opened; opened = opened->next) {
            if (address_range_contains(&opened->range, &inner))
                return true;
        }
    }
    return false;
}

bool policy_names_host(const struct policy *policy, const struct destination *destination)
{
    const struct host_entry *entry =
        table_get(&policy->index->exact, destination_host(destination));
    for (const struct rule_group *group = entry ? entry->groups : NULL; group;
         group = group->next) {
        if (group->first->effect != EFFECT_DENY)
            return true;
    }
    return false;
}

secret_set policy_secrets_at(const struct policy *policy, const struct destination *destination)
{
    struct host_entries entries;
    rule_index_find(policy->index, destination, &entries);
    struct group_cursor cursor = {.entries = &entries};
    secret_set secrets = 0;
    for (const struct rule_group *group; (group = group_cursor_next(&cursor));) {
        if (rule_covers(group->first, destination))
            secrets |= group->bound;
    }
    return secrets;
}
