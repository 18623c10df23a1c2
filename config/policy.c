#include "config/policy.h"

#include <sodium.h>
#include <stdlib.h>

#include "config/layers.h"
#include "config/preset.h"
#include "config/secret_draft.h"
#include "config/service.h"
#include "config/ssh_clients.h"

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

enum unknown unknown_parse(struct slice word)
{
    if (slice_is(word, "ask"))
        return UNKNOWN_ASK;
    return slice_is(word, "refuse") ? UNKNOWN_REFUSE : UNKNOWN_UNSET;
}

static bool read_unknown(void *context, const struct node *node, struct error *error)
{
    struct policy_draft *draft = context;
    enum unknown unknown = unknown_parse(node->text);
    draft->policy->asks_unknown = unknown == UNKNOWN_ASK;
    return unknown || error_at(error, node->position,
                               "this is neither \"refuse\" nor \"ask\"; write one of them");
}

static bool read_timeouts(void *context, const struct node *node, struct error *error)
{
    struct timeouts *timeouts = context;
    const struct key keys[] = {
        {"connect", node_read_duration, &timeouts->connect},
        {"head", node_read_duration, &timeouts->head},
        {"reply", node_read_duration, &timeouts->reply},
        {"idle", node_read_duration, &timeouts->idle},
    };
    return node_read_keys(node, keys, COUNT_OF(keys), error);
}

static bool read_keys(struct policy_draft *draft, const struct node *root, struct error *error)
{
    const struct key keys[] = {
        {"version", read_version, draft},
        {"presets", section_read_presets, draft},
        {"allow", section_read_allow, draft},
        {"deny", section_read_rules, &(struct rule_list){draft, EFFECT_DENY}},
        {"graphql_read_only", section_read_graphql_read_only, draft},
        {"graphql_mutations", section_read_graphql_mutations, draft},
        {"ask", section_read_rules, &(struct rule_list){draft, EFFECT_ASK}},
        {"ask_timeout", node_read_duration, &draft->policy->timeouts.ask},
        {"unknown", read_unknown, draft},
        {"git", section_read_git, draft},
        {"mcp", section_read_mcp, draft},
        {"server_tools", section_read_server_tools, draft},
        {"ssh", section_read_ssh, draft},
        {"limits", section_read_limits, draft},
        {"secrets", section_read_secrets, draft},
        {"capture", section_read_capture, draft},
        {"upstream", section_read_upstream, draft},
        {"timeouts", read_timeouts, &draft->policy->timeouts},
        {"sandbox", section_read_sandbox, draft},
    };
    return node_read_keys(root, keys, COUNT_OF(keys), error);
}

static bool read_only_upstream(void *draft, const struct node *node, struct error *error)
{
    return !slice_is(node->key->text, "upstream") || section_read_upstream(draft, node, error);
}

static bool read_files(const struct policy_draft *whole, struct error *error)
{
    SCOPED(arena_free) struct arena nodes = {0};
    const struct node *roots[POLICY_LAYER_LIMIT];
    struct policy_source source = *whole->source;
    struct policy_draft draft = *whole;
    draft.source = &source;
    REQUIRE(source.layer_count < POLICY_LAYER_LIMIT);
    for (size_t i = 0; i <= source.layer_count; i++) {
        struct policy_layer layer = policy_source_layer(whole->source, i);
        source.folder = layer.folder;
        /* Positions outlive the document, so the file's name is the policy's. */
        const char *file = arena_copy(&draft.policy->arena, layer.file).data;
        roots[i] = document_parse(file, layer.text, &nodes, error);
        bool ok = roots[i] != NULL;
        for (size_t earlier = 0; ok && earlier < i; earlier++)
            ok = layers_check_keys(roots[earlier], roots[i], error);
        if (!ok || !(source.login_policy.length
                         ? node_read_values(roots[i], read_only_upstream, &draft, error)
                         : read_keys(&draft, roots[i], error)))
            return false;
    }
    if (!source.login_policy.length)
        return true;
    const struct node *login = document_parse("login", source.login_policy, &nodes, error);
    return login && read_keys(&draft, login, error);
}

static bool read_flags(struct policy_draft *draft, struct error *error)
{
    if (draft->source->unknown)
        draft->policy->asks_unknown = draft->source->unknown == UNKNOWN_ASK;
    struct position position = {.file = "--allow"};
    for (size_t i = 0; i < draft->source->allow_count; i++) {
        if (!draft_allow(draft, draft->source->allow[i], position, error))
            return false;
    }
    position.file = "--preset";
    for (size_t i = 0; i < draft->source->preset_count; i++) {
        if (!presets_request(draft, draft->source->presets[i], position, error))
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

static bool check_learning(const struct policy *policy, struct error *error)
{
    return !policy->is_learning || !policy->upstream_proxy ||
           error_set(error,
                     "--learn cannot keep to public hosts when upstream.proxy resolves their "
                     "names; run without it, and then use: keyhole log --suggest");
}

static bool check_pushes(const struct policy_draft *draft, struct error *error)
{
    return !draft->source->push_count || presets_take_repository(draft->policy) ||
           error_set(error, "--push widens the github-write preset; add --preset github-write, or "
                            "for another host list the ref under git in the policy");
}

static void write_strings(const struct slice *strings, size_t count, struct buffer *output)
{
    buffer_put_u64(output, count);
    for (size_t i = 0; i < count; i++)
        buffer_put_string(output, strings[i]);
}

static void digest_source(const struct policy_source *source, struct policy *policy)
{
    struct slice texts[] = {source->name,   source->file,
                            source->text,   source->folder,
                            source->home,   slice_bytes(source->seed, sizeof source->seed),
                            source->origin, source->checkout};
    SCOPED(buffer_free) struct buffer all = {0};
    write_strings(texts, COUNT_OF(texts), &all);
    write_strings(source->allow, source->allow_count, &all);
    write_strings(source->presets, source->preset_count, &all);
    write_strings(source->pushes, source->push_count, &all);
    write_strings(source->stored, source->stored_count, &all);
    buffer_put_u8(&all, source->is_learning);
    buffer_put_u8(&all, (uint8_t)source->unknown);
    for (const struct preset_use *use = policy->presets; use; use = use->next)
        buffer_put_string(&all, use->text);
    for (size_t i = 0; i < source->layer_count; i++) {
        const struct policy_layer *layer = &source->layers[i];
        struct slice parts[] = {layer->file, layer->text, layer->folder};
        write_strings(parts, COUNT_OF(parts), &all);
    }
    crypto_generichash(policy->source_digest, sizeof policy->source_digest,
                       (const uint8_t *)buffer_slice(&all).data, buffer_length(&all), NULL, 0);
}

/* Reads the files, the flags and the presets into a new policy, which the draft has in any case. */
static bool read_source(const struct policy_source *source, struct policy_draft *draft,
                        struct error *error)
{
    struct policy *policy = policy_new();
    policy->name = arena_copy(&policy->arena, source->name);
    policy->is_learning = source->is_learning;
    policy->has_host_ports = source->has_working_folder;
    policy->timeouts = default_timeouts;

    struct secret *secrets = arena_array(&policy->arena, POLICY_SECRET_LIMIT, sizeof *secrets);
    policy->secrets = secrets;

    *draft = (struct policy_draft){policy, source, .secrets = secrets};
    return read_files(draft, error) && read_flags(draft, error) && presets_apply(draft, error);
}

/* Presets bind secrets too, so only whole policies show what a file changes. */
static bool check_layers(const struct policy_source *source, struct error *error)
{
    struct policy_source part = *source;
    struct policy *before = NULL;
    bool ok = true;
    for (size_t i = 0; ok && source->layer_count && i <= source->layer_count; i++) {
        struct policy_draft after;
        part.layer_count = i;
        ok = read_source(&part, &after, error) &&
             (!before ||
              layers_check_secrets(before, after.policy, source->layers[i - 1].file.data, error));
        policy_free(before);
        before = after.policy;
    }
    policy_free(before);
    return ok;
}

struct policy *policy_parse(const struct policy_source *source, struct error *error)
{
    struct policy_draft draft;
    bool is_read = read_source(source, &draft, error);
    struct policy *policy = draft.policy;
    if (!is_read || !check_layers(source, error) || !draft_add_service(&draft, error) ||
        !draft_check_bindings(&draft, error) || !draft_add_bindings(&draft, error) ||
        !draft_add_proxy_login(&draft, error) || !draft_finish_captures(&draft, error) ||
        !draft_check_tunnels(&draft, error) || !check_learning(policy, error) ||
        !check_pushes(&draft, error)) {
        policy_free(policy);
        return NULL;
    }
    ssh_clients_add(policy, source->seed);
    digest_source(source, policy);
    count_rules_and_ports(policy);
    if (policy->ask_count == 0 && !policy->asks_unknown)
        policy->timeouts.ask = 0;
    return policy;
}
