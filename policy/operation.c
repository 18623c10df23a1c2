#include "policy/operation.h"

#include "lib/base/encoding.h"
#include "policy/git_request.h"
#include "policy/resource.h"

/* Stands for a slash that divides nothing. No valid name holds it. */
#define PLAIN_SLASH '\1'

const struct operation_terms operation_terms[OPERATION_KIND_COUNT] = {
    [OPERATION_PUSH] = {"push", PROTOCOL_GIT, true},
    [OPERATION_DELETE] = {"delete", PROTOCOL_GIT, true},
    [OPERATION_PUSH_OPTION] = {"push-option", PROTOCOL_GIT, false},
    [OPERATION_LFS] = {"lfs", PROTOCOL_GIT, false},
    [OPERATION_TOOL] = {"tool", PROTOCOL_MCP, false},
    [OPERATION_RESOURCE] = {"resource", PROTOCOL_MCP, true},
    [OPERATION_PROMPT] = {"prompt", PROTOCOL_MCP, false},
    [OPERATION_SERVER_TOOL] = {"server-tool", PROTOCOL_MODEL, false},
    [OPERATION_COMMAND] = {"command", PROTOCOL_SSH, true},
    [OPERATION_SESSION] = {"session", PROTOCOL_SSH, false},
    [OPERATION_ALLOWED_URL] = {"allowed-url", PROTOCOL_NONE, false},
    [OPERATION_METHOD] = {"method", PROTOCOL_NONE, false},
    [OPERATION_MUTATION] = {"mutation", PROTOCOL_NONE, false},
    [OPERATION_GRAPHQL] = {"graphql", PROTOCOL_NONE, false},
    [OPERATION_FORWARD] = {"forward", PROTOCOL_NONE, false},
    [OPERATION_SIGN] = {"sign", PROTOCOL_NONE, false},
};

const char *const protocol_keys[PROTOCOL_COUNT] = {[PROTOCOL_GIT] = "git",
                                                   [PROTOCOL_MCP] = "mcp",
                                                   [PROTOCOL_MODEL] = "server_tools",
                                                   [PROTOCOL_SSH] = "ssh"};

bool operation_name_is_valid(struct slice name)
{
    if (name.length == 0 || name.length > OPERATION_NAME_LIMIT)
        return false;
    for (size_t i = 0; i < name.length; i++) {
        if ((uint8_t)name.data[i] < ' ' || name.data[i] == 0x7f)
            return false;
    }
    /* A server that trims a name would read it as another. */
    return text_is_utf8(name) && slice_trim(name).length == name.length;
}

void operation_spell(enum operation_kind kind, struct slice name, bool is_pattern,
                     struct buffer *output)
{
    bool has_segments = operation_terms[kind].has_segments;
    SCOPED(buffer_free) struct buffer words = {0};
    for (size_t i = 0; kind == OPERATION_COMMAND && i < name.length; i++) {
        char c = name.data[i];
        buffer_put_u8(&words, (uint8_t)(c == ' ' ? '/' : c == '/' ? PLAIN_SLASH : c));
    }
    name = kind == OPERATION_COMMAND ? buffer_slice(&words) : name;
    buffer_put_u8(output, '/');
    if (is_pattern && slice_is(name, "*"))
        name = SLICE("**");
    for (size_t i = 0; i < name.length; i++) {
        char c = name.data[i];
        if (c == '/' && !has_segments) {
            c = PLAIN_SLASH;
        } else if (c == '*' && is_pattern) {
            bool is_double = has_segments && path_byte_at(name, i - 1) == '/' &&
                             path_byte_at(name, i + 1) == '*' && path_byte_at(name, i + 2) == '/';
            c = is_double ? WILDCARD_DOUBLE_STAR : WILDCARD_STAR;
            i += is_double;
        }
        buffer_put_u8(output, (uint8_t)c);
    }
}

void operation_write(struct operation operation, struct buffer *output)
{
    buffer_printf(output, "%s %.*s", operation_terms[operation.kind].word,
                  SLICE_PRINT(operation.name));
}

bool operation_parse(struct slice text, struct operation *operation)
{
    struct slice word;
    *operation = (struct operation){0};
    slice_cut(text, ' ', &word, &operation->name);
    while (operation->kind < OPERATION_KIND_COUNT &&
           !slice_is(word, operation_terms[operation->kind].word))
        operation->kind++;
    return operation->kind < OPERATION_KIND_COUNT && operation_name_is_valid(operation->name);
}

/* The first of these services that is on the host, or null. */
static const struct service *find_on_host(const struct service *service,
                                          const struct destination *destination)
{
    struct host_pattern host = {HOST_EXACT, destination_host(destination)};
    while (service && !host_pattern_includes(&service->broad.first_written->host, &host))
        service = service->next;
    return service;
}

#define EACH_ON_HOST(service, policy, destination)                                                 \
    for (const struct service *(service) = find_on_host((policy)->services, destination); service; \
         (service) = find_on_host((service)->next, destination))

static enum refusal judge_url(const struct rule_index *index, const struct request *request)
{
    return policy_decide(&(struct policy){.index = (struct rule_index *)index}, request).refusal;
}

size_t services_count(const struct policy *policy, enum protocol protocol,
                      const struct destination *destination)
{
    size_t count = 0;
    EACH_ON_HOST (service, policy, destination)
        count += service->protocol == protocol;
    return count;
}

bool services_on_host(const struct policy *policy, enum protocol protocol,
                      const struct destination *destination)
{
    EACH_ON_HOST (service, policy, destination) {
        if (service->protocol == protocol)
            return true;
    }
    return false;
}

bool services_restrict(const struct policy *policy, enum protocol protocol,
                       const struct destination *destination)
{
    EACH_ON_HOST (service, policy, destination) {
        for (const struct operation_rule *rule = service->rules; rule; rule = rule->next) {
            if (service->protocol == protocol && rule->effect != EFFECT_ALLOW)
                return true;
        }
    }
    return false;
}

const struct service_match *services_match(const struct policy *policy, enum protocol protocol,
                                           struct request request, struct arena *arena)
{
    /* A key under server_tools has no path, so the target need not be read. */
    if (protocol == PROTOCOL_MODEL)
        request.target = SLICE("/");
    struct service_match *first = NULL;
    struct service_match **last = &first;
    struct destination web;
    bool is_over_ssh = scheme_is_tunnel(request.destination->scheme);
    if (is_over_ssh) {
        web = git_web_destination(request.destination);
        /* An entry has no URL for an archive, which reads no more than a fetch. */
        struct slice start = slice_without_suffix(request.target, SLICE("-upload-archive"));
        if (start.length < request.target.length)
            request.target = slice_of(arena_format(arena, "%.*s-upload-pack", SLICE_PRINT(start)));
        request = (struct request){&web, SLICE("POST"), request.target, .has_body = true};
    }
    EACH_ON_HOST (service, policy, request.destination) {
        if (service->protocol != protocol)
            continue;
        if (is_over_ssh) {
            web.scheme = service->strict.first_written->scheme;
            web.port = service->strict.first_written->port;
        }
        if (judge_url(&service->broad, &request) == REFUSAL_NOT_ALLOWED)
            continue;
        *last = arena_array(arena, 1, sizeof **last);
        (*last)->rules = service->rules;
        (*last)->is_sure = judge_url(&service->strict, &request) == REFUSAL_NONE;
        last = &(*last)->next;
    }
    return first;
}

/* What a service's rules say about an operation. */
struct findings {
    const struct operation_rule *by_effect[EFFECT_COUNT];
    bool may_be_approved;
};

/* In a command as it is spelt: what a shell may act on, empty words, and steps to a parent. */
static size_t count_hazards(struct slice command)
{
    size_t count = 0;
    for (size_t i = 0; i < command.length; i++) {
        char c = command.data[i];
        bool is_plain = ascii_is_alphanumeric(c) || slice_has(SLICE("/_-.,:=@%+"), c) ||
                        c == PLAIN_SLASH || c == WILDCARD_STAR || c == WILDCARD_DOUBLE_STAR;
        count += !is_plain || (i && (c == '/' || c == '.') && command.data[i - 1] == c);
    }
    return count;
}

/* The pattern's own text accounts for as many hazards as it has, so any more are in a wildcard. */
static bool is_escaped(struct slice pattern, struct slice command)
{
    bool is_anything = pattern.length == 2 && pattern.data[1] == WILDCARD_DOUBLE_STAR;
    return !is_anything && count_hazards(command) > count_hazards(pattern);
}

static bool matches(const struct operation_rule *rule, struct slice path, bool loose)
{
    if (rule->kind == OPERATION_COMMAND && !loose && is_escaped(rule->pattern, path))
        return false;
    return rule->kind == OPERATION_RESOURCE ? resource_matches(rule->pattern, path, loose)
                                            : wildcards_match(rule->pattern, path, loose);
}

static void weigh(const struct service_match *match, struct operation operation, struct slice path,
                  struct findings *findings)
{
    for (const struct operation_rule *rule = match->rules; rule; rule = rule->next) {
        if (rule->kind != operation.kind || (rule->needs_own && !operation.is_own))
            continue;
        bool fits = match->is_sure && matches(rule, path, false);
        if (fits || (rule->effect != EFFECT_ALLOW && matches(rule, path, true)))
            findings->by_effect[rule->effect] = rule;
        /* Whoever asks about pushes to a ref has not thereby offered its deletion. */
        findings->may_be_approved |=
            fits && rule->effect == EFFECT_ASK && operation.kind != OPERATION_DELETE;
    }
}

/* LFS may change a repository to which some push is allowed, and asks if every push would. */
static struct decision decide_lfs(const struct service_match *match)
{
    struct decision decision = {REFUSAL_DENIED, .detail = "no push is allowed to this repository"};
    for (; match; match = match->next) {
        if (!match->is_sure)
            continue;
        for (const struct operation_rule *rule = match->rules; rule; rule = rule->next) {
            if (rule->kind == OPERATION_PUSH && rule->effect == EFFECT_ALLOW)
                return (struct decision){.rule = rule->text};
            if (rule->kind == OPERATION_PUSH && rule->effect == EFFECT_ASK)
                decision = (struct decision){REFUSAL_NOT_APPROVED, rule->text, .lacks_allow = true};
        }
    }
    return decision;
}

struct decision operation_decide_at(const struct service_match *match, struct operation operation)
{
    if (!operation_name_is_valid(operation.name))
        return (struct decision){.refusal = REFUSAL_DENIED};
    if (operation.kind == OPERATION_LFS)
        return slice_is(operation.name, "download") ? (struct decision){0} : decide_lfs(match);
    SCOPED(buffer_free) struct buffer path = {0};
    operation_spell(operation.kind, operation.name, false, &path);
    if (operation.kind == OPERATION_RESOURCE && !resource_is_plain(buffer_slice(&path)))
        return (struct decision){REFUSAL_AMBIGUOUS_PATH,
                                 .detail = "servers differ on what this URI means"};
    struct findings findings = {0};
    for (; match; match = match->next)
        weigh(match, operation, buffer_slice(&path), &findings);

    const struct operation_rule *allowing = findings.by_effect[EFFECT_ALLOW];
    const struct operation_rule *asking = findings.by_effect[EFFECT_ASK];
    if (findings.by_effect[EFFECT_DENY])
        return (struct decision){REFUSAL_DENIED, .rule = findings.by_effect[EFFECT_DENY]->text};
    if (asking && (allowing || findings.may_be_approved))
        return (struct decision){REFUSAL_NOT_APPROVED, asking->text, .lacks_allow = !allowing};
    return allowing ? (struct decision){.rule = allowing->text}
                    : (struct decision){REFUSAL_DENIED, .detail = "no rule allows this operation"};
}

struct decision operation_decide(const struct policy *policy, const struct request *request,
                                 struct operation operation)
{
    SCOPED(arena_free) struct arena arena = {0};
    enum protocol protocol = operation_terms[operation.kind].protocol;
    return operation_decide_at(services_match(policy, protocol, *request, &arena), operation);
}

static void describe_host(const struct policy *policy, const struct destination *destination,
                          struct buffer *output)
{
    EACH_ON_HOST (service, policy, destination) {
        buffer_printf(output, "%d %s\n", service->protocol, service->text.data);
        for (const struct operation_rule *rule = service->rules; rule; rule = rule->next)
            buffer_printf(output, "%d %s\n", rule->effect, rule->text.data);
    }
}

bool services_are_same(const struct policy *earlier, const struct policy *later,
                       const struct destination *destination)
{
    SCOPED(buffer_free) struct buffer before = {0};
    SCOPED(buffer_free) struct buffer after = {0};
    describe_host(earlier, destination, &before);
    describe_host(later, destination, &after);
    return slice_equal(buffer_slice(&before), buffer_slice(&after));
}
