#include "config/section.h"
#include "policy/graphql_policy.h"
#include "policy/limit.h"
#include "policy/operation.h"
#include "policy/rule_tunnels.h"

static bool rules_overlap(const struct rule *tunnel, const struct rule *other)
{
    return (other->port == 0 || other->port == rule_opened_port(tunnel)) &&
           host_patterns_overlap(&tunnel->host, &other->host);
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

static bool check_token_limits(const struct limits *limits, const struct rule *tunnel,
                               struct error *error)
{
    for (size_t i = 0; limits && i < limits->count; i++) {
        const struct rule *rule = &limits->items[i].rule;
        if (limits->items[i].amounts[UNIT_TOKENS] && rules_overlap(tunnel, rule))
            return error_at(error, tunnel->position,
                            "\"%s\" is not decrypted, so the limit on \"%s\" could not count its "
                            "tokens; remove it, or have the limit name only the model's host",
                            tunnel->text.data, rule->text.data);
    }
    return true;
}

static bool add_tcp_host(struct rule_index *index, const struct rule *rule, struct error *error)
{
    if (tcp_host_number(index, rule->host.name) < index->tcp_host_count)
        return true;
    if (index->tcp_host_count == TCP_HOST_LIMIT)
        return error_at(error, rule->position,
                        "more than %d hosts have tcp:// rules; remove some, or use tls://",
                        TCP_HOST_LIMIT);
    index->tcp_hosts[index->tcp_host_count++] = rule->host.name;
    return true;
}

bool draft_check_tunnels(struct policy_draft *draft, struct error *error)
{
    struct policy *policy = draft->policy;
    struct rule_index *index = policy->index;
    const struct rule_index *graphql = policy->graphql ? &policy->graphql->endpoints : NULL;
    index->tcp_hosts = arena_array(&policy->arena, TCP_HOST_LIMIT, sizeof *index->tcp_hosts);
    for (const struct rule *rule = index->first_written; rule; rule = rule->next_written) {
        if (!rule_opens_tunnel(rule))
            continue;
        if (!check_conflicts(index, false, rule, error) ||
            (graphql && !check_conflicts(graphql, true, rule, error)) ||
            !check_token_limits(policy->limits, rule, error) ||
            (rule->scheme == SCHEME_TCP && !add_tcp_host(index, rule, error)))
            return false;
        for (const struct service *service = policy->services; service; service = service->next) {
            if (!check_conflicts(&service->strict, true, rule, error))
                return false;
        }
    }
    return true;
}
