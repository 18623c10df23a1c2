/* The keys git, mcp, server_tools and ssh. Each maps a service to rules on its operations. */
#include "config/section.h"
#include "lib/base/encoding.h"
#include "policy/resource.h"
#include "policy/server_tool.h"
#include "policy/ssh_rules.h"

enum {
    QUOTE_LIMIT = 120,
};

/* Some of a service's requests: their methods, and what follows the service's own URL. */
struct url_form {
    const char *methods;
    const char *end;
};

static const struct url_form git_urls[] = {
    {"GET ", "/info/refs?service=git-upload-pack"},
    {"POST ", "/git-upload-pack"},
    {"GET ", "/info/refs?service=git-receive-pack"},
    {"POST ", "/git-receive-pack"},
    {"GET,POST,PUT ", "/info/lfs/**"},
    {"GET,PUT ", "/gitlab-lfs/objects/**"},
};

struct service_draft {
    struct policy_draft *draft;
    struct service *service;
    struct destination server; /* of an account */
};

/* The context of a list of patterns. */
struct pattern_list {
    const struct service_draft *owner;
    struct operation_rule rule; /* all but the pattern and the text */
};

static bool add_url(const struct service_draft *owner, struct url_form form, const char *suffix,
                    struct position position, struct error *error)
{
    struct arena *arena = &owner->draft->policy->arena;
    struct service *service = owner->service;
    struct slice text = slice_of(
        arena_format(arena, "%s%s%s%s", form.methods, service->text.data, suffix, form.end));
    struct rule *strict = rule_parse(text, EFFECT_ALLOW, arena, error);
    struct rule *broad = rule_parse(slice_before(slice_drop(text, strlen(form.methods)), '?'),
                                    EFFECT_DENY, arena, error);
    if (!strict || !broad)
        return error_locate(error, position);
    strict->ignores_case = owner->draft->is_for_github;
    rule_index_add(&service->strict, arena, strict);
    rule_index_add(&service->broad, arena, broad);
    /* Naming a model's tools does not say which of that API's paths are allowed. */
    return service->protocol == PROTOCOL_MODEL || owner->draft->is_for_github ||
           draft_add_rule(owner->draft, text, EFFECT_ALLOW, position, error);
}

static bool add_urls(const struct service_draft *owner, struct position position,
                     struct error *error)
{
    if (owner->service->protocol == PROTOCOL_MODEL)
        return add_url(owner, (struct url_form){"", ""}, "", position, error);
    if (owner->service->protocol == PROTOCOL_MCP)
        return add_url(owner, (struct url_form){"GET,POST,DELETE ", ""}, "", position, error);
    bool is_open_ended = slice_ends_with(owner->service->text, SLICE("*"));
    for (size_t i = 0; i < COUNT_OF(git_urls); i++) {
        if (!add_url(owner, git_urls[i], "", position, error) ||
            (!is_open_ended && !add_url(owner, git_urls[i], ".git", position, error)))
            return false;
    }
    return true;
}

/* Gives the key in canonical form, which for a repository has no .git and no last slash. */
static bool read_key(struct policy *policy, enum protocol protocol, const struct node *key,
                     struct slice *text, struct error *error)
{
    if (protocol == PROTOCOL_GIT && (slice_starts_with(key->text, SLICE("git@")) ||
                                     slice_starts_with(key->text, SLICE("ssh://"))))
        return error_at(error, key->position,
                        "an entry covers both HTTPS and SSH; write the repository as in "
                        "git.example.com/acme/app");
    const struct rule *rule = rule_parse(key->text, EFFECT_ALLOW, &policy->arena, error);
    if (!rule)
        return error_locate(error, key->position);
    if (rule->methods || rule->query.name.length || scheme_is_tunnel(rule->scheme))
        return error_at(error, key->position,
                        "a key under %s has no method, query or tunnel; write only the host and "
                        "the path",
                        protocol_keys[protocol]);
    *text = protocol == PROTOCOL_GIT ? without_trailing_slashes(rule->text) : rule->text;
    if (protocol == PROTOCOL_GIT && !rule_has_path(rule))
        return error_at(error, key->position,
                        "this names no repository; add its path, or /** for all on the host");
    if (protocol == PROTOCOL_GIT)
        *text = slice_without_suffix(*text, SLICE(".git"));
    if (protocol == PROTOCOL_MODEL && rule_has_path(rule))
        return error_at(error, key->position,
                        "server tools are permitted host by host; remove the path");
    *text = arena_copy(&policy->arena, *text);
    return true;
}

/* Its text is all that is matched, so its one URL serves only to tell its host. */
static bool read_account(struct service_draft *owner, const struct node *key, struct error *error)
{
    struct arena *arena = &owner->draft->policy->arena;
    struct slice user;
    struct slice server = key->text;
    if (slice_starts_with(server, SLICE("ssh://")))
        server = slice_drop(server, strlen("ssh://"));
    if (!slice_cut(server, '@', &user, &server) || !user.length ||
        !slice_is_alphanumeric(user, "._-") ||
        destination_parse(SCHEME_HTTPS, server, &owner->server) != REFUSAL_NONE)
        return error_at(error, key->position,
                        "this is not an account; write USER@HOST or USER@HOST:PORT, as in a "
                        "secret's ssh:// rule");
    if (!owner->server.port_was_written)
        owner->server.port = SSH_DEFAULT_PORT;
    SCOPED(buffer_free) struct buffer text = {0};
    ssh_account_write(user, &owner->server, &text);
    owner->service->text = arena_copy(arena, buffer_slice(&text));
    struct rule *host = rule_parse(destination_host(&owner->server), EFFECT_DENY, arena, error);
    if (!host)
        return error_locate(error, key->position);
    rule_index_add(&owner->service->broad, arena, host);
    return true;
}

static bool add_service(struct service_draft *owner, enum protocol protocol, const struct node *key,
                        struct error *error)
{
    struct policy *policy = owner->draft->policy;
    struct service **last = &policy->services;
    for (size_t count = 1; *last; last = &(*last)->next) {
        if (++count > SERVICE_LIMIT)
            return error_at(
                error, key->position,
                "git, mcp, server_tools and ssh have over %d keys in all; cover several "
                "with a wildcard",
                SERVICE_LIMIT);
    }
    owner->service = *last = arena_array(&policy->arena, 1, sizeof **last);
    owner->service->protocol = protocol;
    if (protocol == PROTOCOL_SSH)
        return read_account(owner, key, error);
    return read_key(policy, protocol, key, &owner->service->text, error) &&
           add_urls(owner, key->position, error);
}

/* A pattern that can match nothing would, under deny or ask, let everything through. */
static const char *find_flaw(enum operation_kind kind, struct slice pattern)
{
    bool is_ref = operation_names_ref(kind);
    struct slice foreign = is_ref                       ? SLICE(" ~^:?[]{}|\\")
                           : kind == OPERATION_RESOURCE ? SLICE("{}\\")
                                                        : SLICE(" ,^$?+[](){}|\\");
    if (!operation_name_is_valid(pattern))
        return "it is too long, or has a control character or a space at one end; remove that";
    if (kind == OPERATION_SESSION &&
        !slice_is_among(pattern, (const char *[]){"shell", "sftp", "terminal", "*", NULL}))
        return "write shell, sftp or terminal";
    for (size_t i = 0; kind != OPERATION_COMMAND && i < pattern.length; i++) {
        char c = pattern.data[i];
        if (slice_has(foreign, c) || (i == 0 && slice_has(SLICE("-+!"), c)) ||
            (c == '*' && i > 0 && pattern.data[i - 1] == '.' &&
             !operation_terms[kind].has_segments &&
             (i == 1 || pattern.data[i - 2] == '_' || pattern.data[i - 2] == '-')))
            return "only * and ** are wildcards; write one name or pattern for each list item";
    }
    if (!operation_terms[kind].has_segments)
        return NULL;
    if (is_ref && slice_ends_with(pattern, SLICE("/")))
        return "no ref ends in a slash; add ** for all that are below it";
    bool has_words = kind == OPERATION_COMMAND;
    for (struct slice segment; slice_next(&pattern, has_words ? ' ' : '/', &segment);) {
        if (segment.length > 2 && slice_search(segment, SLICE("**")) < segment.length)
            return has_words ? "** is not a whole word; write * within a word"
                             : "** is not a whole segment; write /**/, or * within a segment";
    }
    return NULL;
}

static const char *find_uri_flaw(enum effect effect, struct slice pattern)
{
    SCOPED(buffer_free) struct buffer spelt = {0};
    operation_spell(OPERATION_RESOURCE, pattern, true, &spelt);
    if (!resource_is_readable(buffer_slice(&spelt)))
        return "no URI may have a . or .. segment, or a bad escape; write a plain % as %25";
    if (effect != EFFECT_ALLOW && !slice_has(pattern, ':') && !slice_is(pattern, "*") &&
        !slice_starts_with(pattern, SLICE("**")))
        return "it has to match a whole URI; start it with a scheme, as in file:///, or with **/";
    return NULL;
}

static void add_rule(const struct pattern_list *list, enum operation_kind kind, struct slice name)
{
    struct policy *policy = list->owner->draft->policy;
    struct service *service = list->owner->service;
    struct operation_rule *rule = arena_array(&policy->arena, 1, sizeof *rule);
    SCOPED(buffer_free) struct buffer pattern = {0};
    operation_spell(kind, name, true, &pattern);
    *rule = list->rule;
    rule->kind = kind;
    rule->pattern = arena_copy(&policy->arena, buffer_slice(&pattern));
    rule->text = slice_of(arena_format(&policy->arena, "%s %.*s at %s",
                                       rule->needs_own ? "create" : operation_terms[kind].word,
                                       SLICE_PRINT(name), service->text.data));
    rule->next = service->rules;
    service->rules = rule;
}

static bool read_pattern(void *context, const struct node *node, struct error *error)
{
    const struct pattern_list *list = context;
    struct policy *policy = list->owner->draft->policy;
    struct slice name = node->text;
    bool is_ref = operation_names_ref(list->rule.kind);
    const char *flaw = find_flaw(list->rule.kind, name);
    if (!flaw && list->rule.kind == OPERATION_RESOURCE)
        flaw = find_uri_flaw(list->rule.effect, name);
    if (flaw)
        return error_at(error, node->position, "bad pattern \"%.*s\": %s",
                        SLICE_PRINT(slice_take(name, QUOTE_LIMIT)), flaw);
    /* As on git's command line, a short name is a branch. */
    if (is_ref && !slice_starts_with(name, SLICE("refs/")))
        name = slice_of(
            arena_format(&policy->arena, "refs/heads/%s", slice_is(name, "*") ? "**" : name.data));

    SCOPED(buffer_free) struct buffer tool = {0};
    if (list->rule.kind == OPERATION_SERVER_TOOL) {
        server_tool_spell(name, &tool);
        name = buffer_slice(&tool);
    }

    add_rule(list, list->rule.kind, name);
    if (is_ref && list->rule.effect != EFFECT_ALLOW)
        add_rule(list, OPERATION_DELETE, name);
    policy->ask_count += list->rule.effect == EFFECT_ASK;
    return true;
}

static bool read_patterns(void *list, const struct node *node, struct error *error)
{
    return node_read_texts(node, read_pattern, list, error);
}

#define PATTERNS(owner, ...)                                                                       \
    read_patterns, &(struct pattern_list)                                                          \
    {                                                                                              \
        owner,                                                                                     \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

/* A map with allow, ask and deny, or else a list of what is allowed. */
static bool read_effects(void *context, const struct node *node, struct error *error)
{
    const struct pattern_list *list = context;
    const struct key keys[] = {
        {"allow", PATTERNS(list->owner, list->rule.kind, .effect = EFFECT_ALLOW)},
        {"ask", PATTERNS(list->owner, list->rule.kind, .effect = EFFECT_ASK)},
        {"deny", PATTERNS(list->owner, list->rule.kind, .effect = EFFECT_DENY)},
    };
    return node->kind == NODE_MAP ? node_read_keys(node, keys, COUNT_OF(keys), error)
                                  : read_patterns(context, node, error);
}

static bool read_push_flags(const struct service_draft *owner, struct error *error)
{
    const struct policy_source *source = owner->draft->source;
    struct pattern_list list = {owner, {.kind = OPERATION_PUSH}};
    for (size_t i = 0; owner->draft->is_for_github && i < source->push_count; i++) {
        struct node flag = {NODE_TEXT, {.file = "--push"}, .text = source->pushes[i]};
        if (!read_pattern(&list, &flag, error))
            return false;
    }
    return true;
}

static bool read_repository(void *draft, const struct node *node, struct error *error)
{
    struct service_draft owner = {.draft = draft};
    const struct key keys[] = {
        {"push", PATTERNS(&owner, .kind = OPERATION_PUSH)},
        {"create", PATTERNS(&owner, OPERATION_PUSH, .needs_own = true)},
        {"delete", PATTERNS(&owner, .kind = OPERATION_DELETE)},
        {"ask", PATTERNS(&owner, OPERATION_PUSH, .effect = EFFECT_ASK)},
        {"deny", PATTERNS(&owner, OPERATION_PUSH, .effect = EFFECT_DENY)},
        {"options", read_effects, &(struct pattern_list){&owner, {.kind = OPERATION_PUSH_OPTION}}},
    };
    return add_service(&owner, PROTOCOL_GIT, node->key, error) && read_push_flags(&owner, error) &&
           node_read_keys(node, keys, COUNT_OF(keys), error);
}

static bool read_mcp_server(void *draft, const struct node *node, struct error *error)
{
    struct service_draft owner = {.draft = draft};
    const struct key keys[] = {
        {"allow", PATTERNS(&owner, .kind = OPERATION_TOOL)},
        {"ask", PATTERNS(&owner, OPERATION_TOOL, .effect = EFFECT_ASK)},
        {"deny", PATTERNS(&owner, OPERATION_TOOL, .effect = EFFECT_DENY)},
        {"resources", read_effects, &(struct pattern_list){&owner, {.kind = OPERATION_RESOURCE}}},
        {"prompts", read_effects, &(struct pattern_list){&owner, {.kind = OPERATION_PROMPT}}},
    };
    return add_service(&owner, PROTOCOL_MCP, node->key, error) &&
           node_read_keys(node, keys, COUNT_OF(keys), error);
}

static bool read_model_api(void *draft, const struct node *node, struct error *error)
{
    struct service_draft owner = {.draft = draft};
    return add_service(&owner, PROTOCOL_MODEL, node->key, error) &&
           read_effects(&(struct pattern_list){&owner, {.kind = OPERATION_SERVER_TOOL}}, node,
                        error);
}

static bool read_host_key(void *context, const struct node *node, struct error *error)
{
    const struct service_draft *owner = context;
    struct policy *policy = owner->draft->policy;
    SCOPED(buffer_free) struct buffer blob = {0};
    struct slice type;
    struct slice key;
    slice_cut(node->text, ' ', &type, &key);
    key = slice_before(key, ' ');
    /* RFC 4253 section 6.6: a key starts with its type, after four bytes of length. */
    if (!type.length || !slice_is_alphanumeric(type, "-") || !slice_is_alphanumeric(key, "+/=") ||
        !decode_base64(&blob, key) || !slice_starts_with(slice_drop(buffer_slice(&blob), 4), type))
        return error_at(error, node->position,
                        "this is not a public key; write its type and its base64, as in "
                        "\"ssh-ed25519 AAAA...\"");
    SCOPED(buffer_free) struct buffer lines = {0};
    buffer_append(&lines, policy->known_hosts);
    ssh_host_write(&owner->server, &lines);
    buffer_printf(&lines, " %.*s %.*s\n", SLICE_PRINT(type), SLICE_PRINT(key));
    policy->known_hosts = arena_copy(&policy->arena, buffer_slice(&lines));
    return true;
}

static bool read_host_keys(void *owner, const struct node *node, struct error *error)
{
    return node_read_texts(node, read_host_key, owner, error);
}

static bool read_ssh_account(void *draft, const struct node *node, struct error *error)
{
    struct service_draft owner = {.draft = draft};
    const struct key keys[] = {
        {"allow", PATTERNS(&owner, .kind = OPERATION_COMMAND)},
        {"ask", PATTERNS(&owner, OPERATION_COMMAND, .effect = EFFECT_ASK)},
        {"deny", PATTERNS(&owner, OPERATION_COMMAND, .effect = EFFECT_DENY)},
        {"sessions", read_effects, &(struct pattern_list){&owner, {.kind = OPERATION_SESSION}}},
        {"host_keys", read_host_keys, &owner},
    };
    return add_service(&owner, PROTOCOL_SSH, node->key, error) &&
           node_read_keys(node, keys, COUNT_OF(keys), error);
}

bool section_read_ssh(void *draft, const struct node *node, struct error *error)
{
    return node_read_values(node, read_ssh_account, draft, error);
}

bool section_read_git(void *draft, const struct node *node, struct error *error)
{
    return node_read_values(node, read_repository, draft, error);
}

bool section_read_mcp(void *draft, const struct node *node, struct error *error)
{
    return node_read_values(node, read_mcp_server, draft, error);
}

bool section_read_server_tools(void *draft, const struct node *node, struct error *error)
{
    return node_read_values(node, read_model_api, draft, error);
}
