#include "policy/policy.h"
#include "policy/upstream_proxy.h"

#include <stdlib.h>

#include "config/preset.h"
#include "config/secret_draft.h"
#include "policy/graphql_policy.h"
#include "policy/learning.h"
#include "policy/limit.h"
#include "policy/rule_tunnels.h"

/* Models think for minutes before their first byte. */
static const struct timeouts default_timeouts = {
    .connect = 30 * 1000,
    .head = 30 * 1000,
    .reply = 15 * 60 * 1000,
    .idle = 2 * 60 * 1000,
    .ask = 2 * 60 * 1000,
};

static bool read_version(void *context, const struct node *node, struct error *error)
{
    (void)context;
    return slice_is(node->text, "1") ||
           error_at(error, node->position, "this policy version is unknown; write \"version: 1\"");
}

static bool read_allow_rule(void *context, const struct node *node, struct error *error)
{
    return draft_add_rule(context, node->text, EFFECT_ALLOW, node->position, error) != NULL;
}

static bool read_deny_rule(void *context, const struct node *node, struct error *error)
{
    return draft_add_rule(context, node->text, EFFECT_DENY, node->position, error) != NULL;
}

static bool read_ask_rule(void *context, const struct node *node, struct error *error)
{
    return draft_add_rule(context, node->text, EFFECT_ASK, node->position, error) != NULL;
}

bool section_read_allow(void *context, const struct node *node, struct error *error)
{
    return node_read_texts(node, read_allow_rule, context, error);
}

bool section_read_deny(void *context, const struct node *node, struct error *error)
{
    return node_read_texts(node, read_deny_rule, context, error);
}

bool section_read_ask(void *context, const struct node *node, struct error *error)
{
    return node_read_texts(node, read_ask_rule, context, error);
}

static bool read_ask_timeout(void *context, const struct node *node, struct error *error)
{
    struct policy_draft *draft = context;
    return node_read_duration(node, &draft->policy->timeouts.ask, error);
}

static bool read_file(struct policy_draft *draft, struct error *error)
{
    static const struct key keys[] = {
        {"version", read_version},
        {"presets", section_read_presets},
        {"allow", section_read_allow},
        {"deny", section_read_deny},
        {"graphql_read_only", section_read_graphql_read_only},
        {"graphql_mutations", section_read_graphql_mutations},
        {"ask", section_read_ask},
        {"ask_timeout", read_ask_timeout},
        {"limits", section_read_limits},
        {"secrets", section_read_secrets},
        {"upstream", section_read_upstream},
        {"timeouts", section_read_timeouts},
        {"sandbox", section_read_sandbox},
    };
    /* Positions outlive the document, so the file's name is the policy's. */
    const char *file = arena_copy(&draft->policy->arena, draft->source->file).data;
    struct arena nodes = {0};
    const struct node *root = document_parse(file, draft->source->text, &nodes, error);
    bool read = root && node_read_keys(root, keys, COUNT_OF(keys), draft, error);
    arena_free(&nodes);
    return read;
}

static bool read_flags(struct policy_draft *draft, struct error *error)
{
    struct position position = {.file = "--allow"};
    for (size_t i = 0; i < draft->source->allow_count; i++) {
        if (!draft_add_rule(draft, draft->source->allow[i], EFFECT_ALLOW, position, error))
            return false;
    }
    position.file = "--preset";
    for (size_t i = 0; i < draft->source->preset_count; i++) {
        if (!presets_request(draft, draft->source->presets[i], position, error))
            return false;
    }
    return true;
}

static bool inherit_dns(struct policy *policy, struct slice servers, struct error *error)
{
    if (policy->dns_count || !servers.length)
        return true;
    size_t count = 1;
    for (size_t i = 0; i < servers.length; i++)
        count += servers.data[i] == ' ';
    struct endpoint *dns = arena_array(&policy->arena, count, sizeof *dns);
    policy->dns = dns;
    for (struct slice server; slice_next(&servers, ' ', &server);) {
        if (!endpoint_parse(server, 0, &dns[policy->dns_count++], error))
            return false;
    }
    return true;
}

static void count_rules_and_ports(struct policy *policy)
{
    bool *is_named = allocate((UINT16_MAX + 1) * sizeof *is_named);
    size_t count = 0;
    for (const struct rule *rule = policy->index->first_written; rule; rule = rule->next_written) {
        policy->allow_count += rule->effect == EFFECT_ALLOW;
        policy->deny_count += rule->effect == EFFECT_DENY;
        policy->ask_count += rule->effect == EFFECT_ASK;
        uint16_t port = rule_opened_port(rule);
        count += port && !is_named[port];
        is_named[port] = true;
    }

    uint16_t *ports = arena_array(&policy->arena, count, sizeof *ports);
    for (size_t port = 1; policy->port_count < count; port++) {
        if (is_named[port])
            ports[policy->port_count++] = (uint16_t)port;
    }
    policy->ports = ports;
    free(is_named);
}

struct policy *policy_parse(const struct policy_source *source, struct error *error)
{
    struct policy *policy = allocate(sizeof *policy);
    policy->name = arena_copy(&policy->arena, source->name);
    policy->is_learning = source->is_learning;
    policy->timeouts = default_timeouts;
    policy->index = arena_array(&policy->arena, 1, sizeof *policy->index);

    struct secret *secrets = arena_array(&policy->arena, POLICY_SECRET_LIMIT, sizeof *secrets);
    policy->secrets = secrets;

    struct policy_draft draft = {policy, source, secrets};
    if (!read_file(&draft, error) || !read_flags(&draft, error) || !presets_apply(&draft, error) ||
        !draft_check_bindings(&draft, error) || !upstream_proxy_add_login(policy, error) ||
        !policy_settle_tunnels(policy, error) || !learning_check_policy(policy, error) ||
        !inherit_dns(policy, source->dns, error)) {
        policy_free(policy);
        return NULL;
    }
    count_rules_and_ports(policy);
    if (policy->ask_count == 0)
        policy->timeouts.ask = 0;
    return policy;
}

/* NOLINTNEXTLINE(misc-no-recursion): only as deep as built-in presets name wider ones. */
void policy_free(struct policy *policy)
{
    if (!policy)
        return;
    for (const struct preset_use *use = policy->presets; use; use = use->next)
        policy_free(use->wider);
    graphql_policy_free(policy->graphql);
    limits_free(policy->limits);
    rule_index_free(policy->index);
    free(policy->variables);
    free(policy->files);
    arena_free(&policy->arena);
    free(policy);
}
