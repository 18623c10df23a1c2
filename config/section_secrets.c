#include "config/secret_draft.h"

#include <sodium.h>

#include "lib/base/encoding.h"
#include "policy/session_target.h"

enum {
    PLACEHOLDER_MINIMUM = 16,
    PLACEHOLDER_LIMIT = 512,
};

struct rule *draft_add_binding(struct policy_draft *draft, const struct node *node,
                               bool permits_wildcard, struct error *error)
{
    struct rule *rule = draft_add_rule(draft, node->text, EFFECT_ALLOW, node->position, error);
    if (!rule ||
        (rule->scheme == SCHEME_HTTPS && (rule->host.kind == HOST_EXACT || permits_wildcard)))
        return rule;
    if (rule->scheme != SCHEME_HTTPS)
        error_format(error, "a secret is never sent in cleartext; use https://");
    else
        error_format(error, "any tenant of a wildcard host would get this secret; name each host, "
                            "or add \"wildcard: true\"");
    error_format_position(error, node->position);
    return NULL;
}

static bool read_target(struct secret_draft *entry, const struct node *node, struct error *error)
{
    struct policy *policy = entry->draft->policy;
    struct session_target *target = arena_array(&policy->arena, 1, sizeof *target);
    if (!session_target_parse(slice_trim(node->text), &policy->arena, target, error))
        return error_locate(error, node->position);
    target->secret = (size_t)(entry->secret - entry->draft->secrets);
    const struct session_target *other = session_target_at(policy->targets, &target->destination);
    if (other && other->protocol != target->protocol)
        return error_at(error, node->position, "\"%s\" has the same host and port; correct one",
                        other->text.data);
    if (other && destination_signs_for_git(&target->destination))
        return error_at(error, node->position, "%s already signs commits; keep one key for that",
                        entry->draft->secrets[other->secret].name.data);
    struct session_target **last = &policy->targets;
    while (*last)
        last = &(*last)->next;
    *last = target;
    const char *tunnel = arena_format(&policy->arena, "tcp://%s:%u", target->destination.host,
                                      target->destination.port);
    return draft_add_rule(entry->draft, slice_of(tunnel), EFFECT_ALLOW, node->position, error);
}

static bool read_binding(void *context, const struct node *node, struct error *error)
{
    struct secret_draft *entry = context;
    if (session_protocol_of(slice_trim(node->text)) != entry->secret->protocol)
        return error_at(error, node->position,
                        "%s would serve two protocols; give each of HTTPS, SSH and Postgres a "
                        "secret of its own",
                        entry->secret->name.data);
    if (entry->secret->protocol)
        return read_target(entry, node, error);
    struct rule *rule = draft_add_binding(entry->draft, node, entry->secret->wildcard, error);
    if (rule)
        rule_bind(rule, (secret_set)1 << (entry->secret - entry->draft->secrets));
    return rule != NULL;
}

/* A space would split it after an authorization scheme, and a colon would within Basic. */
static bool is_placeholder(struct slice text)
{
    for (size_t i = 0; i < text.length; i++) {
        uint8_t byte = (uint8_t)text.data[i];
        if (byte <= ' ' || byte > '~' || byte == ':')
            return false;
    }
    return text.length >= PLACEHOLDER_MINIMUM && text.length <= PLACEHOLDER_LIMIT;
}

static bool read_placeholder(void *context, const struct node *node, struct error *error)
{
    struct secret_draft *entry = context;
    if (!is_placeholder(node->text))
        return error_at(error, node->position,
                        "this is not a placeholder; write %d to %d printable ASCII characters with "
                        "no space or colon",
                        PLACEHOLDER_MINIMUM, PLACEHOLDER_LIMIT);
    entry->secret->placeholder = arena_copy(&entry->draft->policy->arena, node->text);
    return true;
}

/* The same on every run, because clients remember keys, yet not guessable from outside. */
static struct slice derive_placeholder(const struct policy_draft *draft, struct slice name)
{
    SCOPED(buffer_free) struct buffer text = {0};
    buffer_put_string(&text, SLICE("placeholder"));
    buffer_put_string(&text, draft->source->name);
    buffer_put_string(&text, name);
    struct slice input = buffer_slice(&text);
    uint8_t digest[16];
    REQUIRE(crypto_generichash_blake2b(digest, sizeof digest, (const uint8_t *)input.data,
                                       input.length, draft->source->seed, POLICY_SEED_SIZE) == 0);

    buffer_clear(&text);
    buffer_append(&text, SLICE("keyhole-placeholder-"));
    encode_hex(&text, slice_bytes(digest, sizeof digest));
    return arena_copy(&draft->policy->arena, buffer_slice(&text));
}

static bool refuse_unbound(const struct secret *secret, struct error *error)
{
    return error_at(error, secret->position,
                    "%s may go nowhere; add \"to\" with the rules for its hosts",
                    secret->name.data);
}

/* Its first rule decides. */
static bool choose_protocol(struct secret_draft *entry, struct error *error)
{
    struct secret *secret = entry->secret;
    const struct node *first =
        entry->to && entry->to->kind == NODE_LIST ? entry->to->first : entry->to;
    secret->protocol = first ? session_protocol_of(slice_trim(first->text)) : SESSION_NONE;
    if (entry->signs_commits)
        secret->protocol = SESSION_SSH;
    if (!secret->protocol)
        return true;
    secret->place_count = 0;
    return !(entry->has_places || entry->users || secret->token || secret->aws ||
             secret->wildcard) ||
           error_at(error, secret->position,
                    "%s is for %s://, and has a key that is for HTTPS; keep only \"to\" and its "
                    "source",
                    secret->name.data, session_protocol_name(secret->protocol));
}

static bool finish_secret(struct secret_draft *entry, struct error *error)
{
    struct secret *secret = entry->secret;
    secret->has_own_rules = entry->to || entry->signs_commits;
    if (entry->to && node_text_count(entry->to) == 0)
        return refuse_unbound(secret, error);
    const struct node signing = {.text = SLICE("ssh://" GIT_SIGNING_ACCOUNT),
                                 .position = secret->position};
    if (!choose_protocol(entry, error) ||
        (entry->to && !node_read_texts(entry->to, read_binding, entry, error)) ||
        (entry->signs_commits && !read_target(entry, &signing, error)) ||
        !secret_finish_source(entry, error))
        return false;
    if (secret->aws && (entry->has_places || slice_has(secret->placeholder, '/') ||
                        slice_has(secret->placeholder, ',')))
        return error_at(
            error, secret->position,
            "%s goes into a signature; remove \"in\", and any / or comma in its placeholder",
            secret->name.data);

    if (secret->placeholder.length == 0)
        secret->placeholder = derive_placeholder(entry->draft, secret->name);
    for (const struct secret *other = entry->draft->secrets; other < secret; other++) {
        if (slice_equal(other->placeholder, secret->placeholder))
            return error_at(error, secret->position,
                            "%s has the same placeholder as %s; give each its own",
                            secret->name.data, other->name.data);
    }
    return true;
}

static struct slice make_url(struct policy_draft *draft, const struct secret *secret)
{
    struct policy *policy = draft->policy;
    SCOPED(buffer_free) struct buffer url = {0};
    session_target_write_variable(policy,
                                  session_target_of(policy, (size_t)(secret - policy->secrets)),
                                  SLICE(""), SLICE(""), &url);
    return arena_copy(&policy->arena, buffer_slice(&url));
}

/* The first AWS secret also gets the names that AWS's own clients read. */
static void add_variables(struct policy_draft *draft, const struct secret *secret)
{
    draft_set_variable(draft, secret->name,
                       secret->protocol == SESSION_POSTGRES ? make_url(draft, secret)
                                                            : secret->placeholder);
    const struct secret *first = draft->policy->secrets;
    while (first < secret && !first->aws)
        first++;
    if (!secret->aws || first != secret)
        return;
    draft_set_variable(draft, SLICE("AWS_ACCESS_KEY_ID"), secret->placeholder);
    draft_set_variable(draft, SLICE("AWS_SECRET_ACCESS_KEY"), secret->placeholder);
    draft_set_variable(draft, SLICE("AWS_REGION"), slice_of(secret->aws->regions[0]));
    draft_set_variable(draft, SLICE("AWS_DEFAULT_REGION"), slice_of(secret->aws->regions[0]));
}

static bool begin_secret(struct secret_draft *entry, const struct node *name, struct error *error)
{
    struct policy *policy = entry->draft->policy;
    if (policy->secret_count == POLICY_SECRET_LIMIT)
        return error_at(error, name->position,
                        "there are over %d secrets; split them between policies",
                        POLICY_SECRET_LIMIT);
    if (!is_environment_name(name->text))
        return error_at(error, name->position,
                        "a secret's name is an environment variable's; use up to %d letters, "
                        "digits and _, with no digit first",
                        SECRET_NAME_LIMIT);

    const struct secret *earlier = draft_find_secret(entry->draft, name->text);
    if (earlier)
        return error_at(error, name->position,
                        "%s is already defined at %s:%u, and a later file cannot change a secret",
                        name->text.data, earlier->position.file, earlier->position.line);

    entry->secret = &entry->draft->secrets[policy->secret_count];
    *entry->secret = (struct secret){
        .name = arena_copy(&policy->arena, name->text),
        .places = credential_headers,
        .place_count = credential_header_count,
        .exclusive = true,
        .position = name->position,
    };
    return true;
}

static bool end_secret(struct secret_draft *entry, struct error *error)
{
    if (!finish_secret(entry, error))
        return false;
    entry->draft->policy->secret_count++;
    add_variables(entry->draft, entry->secret);
    return true;
}

static bool read_secret(void *context, const struct node *node, struct error *error)
{
    struct secret_draft entry = {.draft = context};
    if (!begin_secret(&entry, node->key, error))
        return false;
    const struct key keys[] = {
        {"to", node_hold, &entry.to}, /* its rules are read last, once `wildcard` is known */
        {"file", secret_read_file, &entry},
        {"store", secret_read_store, &entry},
        {"command", secret_read_command, &entry},
        {"ssh_agent", secret_read_agent, &entry},
        {"sign_commits", node_read_bool, &entry.signs_commits},
        {"env", secret_read_env, &entry},
        {"ttl", secret_read_ttl, &entry},
        {"timeout", node_read_duration, &entry.secret->timeout},
        {"oauth", secret_read_token, &entry},
        {"github_app", secret_read_token, &entry},
        {"google", secret_read_token, &entry},
        {"aws", secret_read_aws, &entry},
        {"in", secret_read_in, &entry},
        {"users", secret_read_users, &entry},
        {"placeholder", read_placeholder, &entry},
        {"exclusive", node_read_bool, &entry.secret->exclusive},
        {"wildcard", node_read_bool, &entry.secret->wildcard},
    };
    return node_read_keys(node, keys, COUNT_OF(keys), error) && end_secret(&entry, error);
}

bool section_read_secrets(void *context, const struct node *node, struct error *error)
{
    return node_read_values(node, read_secret, context, error);
}

struct secret *draft_find_secret(const struct policy_draft *draft, struct slice name)
{
    for (size_t i = 0; i < draft->policy->secret_count; i++) {
        if (slice_equal(draft->secrets[i].name, name))
            return &draft->secrets[i];
    }
    return NULL;
}

struct secret *draft_add_stored_secret(struct policy_draft *draft, const struct node *name,
                                       const struct node *in, struct error *error)
{
    struct secret_draft entry = {.draft = draft};
    bool added = begin_secret(&entry, name, error) && (!in || secret_read_in(&entry, in, error)) &&
                 end_secret(&entry, error);
    return added ? entry.secret : NULL;
}

bool draft_bind_secret(struct policy_draft *draft, struct secret *secret, const struct node *to,
                       struct error *error)
{
    struct secret_draft entry = {.draft = draft, .secret = secret};
    return node_read_texts(to, read_binding, &entry, error);
}

bool draft_check_bindings(const struct policy_draft *draft, struct error *error)
{
    const struct policy *policy = draft->policy;
    secret_set bound = 0;
    for (const struct rule *rule = policy->index->first_written; rule; rule = rule->next_written)
        bound |= rule->secret;
    for (size_t i = 0; i < policy->secret_count; i++) {
        if (!policy->secrets[i].has_own_rules && !(bound >> i & 1))
            return refuse_unbound(&policy->secrets[i], error);
    }
    return true;
}
