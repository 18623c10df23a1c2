/* Turns a refused request, which is the agent's text, into a rule for the operator to consider. */
#include "policy/suggestion.h"

#include "lib/base/encoding.h"
#include "policy/decision.h"
#include "policy/github.h"
#include "policy/host_port.h"
#include "policy/telemetry.h"

/* No rule starts like these: only methods come before a space. */
#define PRESET_FLAG "--preset "
#define PUSH_FLAG "--push "

bool path_is_like_pattern_at(struct slice path, size_t index)
{
    char before = path_byte_at(path, index - 1);
    char after = path_byte_at(path, index + 1);
    switch (path.data[index]) {
    case ':': /* /:id and /file.:format, but not /model:generate */
        return slice_has(SLICE("/.@~("), before) && (ascii_is_letter(after) || after == '_');
    case '+':
        return before == '.';
    case '.':
        return before == '/' && slice_is(slice_take(slice_drop(path, index), 3), "...") &&
               path_byte_at(path, index + 3) == '/';
    default:
        return false;
    }
}

bool path_is_like_netmask(struct slice path)
{
    struct slice rest = slice_drop(path, 1);
    struct slice mask = slice_take(rest, size_min(slice_find(rest, '/'), slice_find(rest, ':')));
    uint64_t bits = 0;
    struct address address;
    return slice_to_number(mask, 128, &bits) || address_parse(mask, &address);
}

method_set suggestion_methods(const struct request *request)
{
    method_set method = method_find(request->method);
    if (method == METHOD_WEBSOCKET)
        return 0;
    if (method == METHOD_GET && request->is_websocket)
        method = METHOD_WEBSOCKET;
    /* A rule that only reads permits no body. OPTIONS is the mildest method that does. */
    if (method & METHODS_THAT_READ && request->has_body)
        method |= method_find(SLICE("OPTIONS"));
    return method;
}

void suggestion_write_destination(const struct destination *destination, struct buffer *rule)
{
    if (destination->scheme != SCHEME_HTTPS || destination->host[0] == '-' ||
        method_find_fold(destination_host(destination)))
        buffer_printf(rule, "%s://", scheme_name(destination->scheme));
    buffer_append(rule, destination_host(destination));
    if (destination->port != scheme_default_port(destination->scheme))
        buffer_printf(rule, ":%u", destination->port);
}

/* Escapes stars, quotes and the like. What is kept would change its meaning if it were escaped. */
static void escape_path(struct slice path, struct buffer *output)
{
    for (size_t i = 0; i < path.length; i++) {
        char c = path.data[i];
        if ((ascii_is_letter(c) || ascii_is_digit(c) || slice_has(SLICE("/%;:-._~@+="), c)) &&
            !path_is_like_pattern_at(path, i))
            buffer_put_u8(output, (uint8_t)c);
        else
            buffer_printf(output, "%%%02X", (uint8_t)c);
    }
}

static bool is_valid_pattern(struct slice text)
{
    if (text.length > PATH_PATTERN_LIMIT)
        return false;
    char space[PATH_PATTERN_LIMIT];
    struct slice ignored;
    unsigned oddities = path_oddities(text);
    unsigned reading = 0;
    do {
        if (path_read(text, reading, space, &ignored))
            return false;
    } while (reading_next(&reading, oddities));
    return true;
}

bool suggestion_spell_path(struct slice path, struct buffer *pattern)
{
    if (!slice_starts_with(path, SLICE("/")) || path.length > PATH_PATTERN_LIMIT)
        return false;

    struct buffer escaped = {0};
    escape_path(path, &escaped);
    bool is_valid = is_valid_pattern(buffer_slice(&escaped));
    if (is_valid)
        buffer_append(pattern, buffer_slice(&escaped));
    buffer_free(&escaped);
    return is_valid;
}

void suggestion_write_pattern(const struct destination *destination, struct slice pattern,
                              struct buffer *rule)
{
    if (destination->address.family != ADDRESS_NONE && path_is_like_netmask(pattern)) {
        buffer_printf(rule, "/%%%02X%.*s", (uint8_t)pattern.data[1],
                      SLICE_PRINT(slice_drop(pattern, 2)));
        return;
    }
    /* A slash alone would mean the whole host. */
    buffer_append(rule, slice_is(pattern, "/") ? SLICE("/?") : pattern);
}

bool policy_suggest_rule(const struct request *request, struct buffer *rule)
{
    /* A rule with a method or a path refuses a request that overrides either. */
    struct slice path;
    struct slice query;
    slice_cut(request->target, '?', &path, &query);
    bool may_narrow = !scheme_is_tunnel(request->destination->scheme) && !request->has_override &&
                      !query_may_name(query, SLICE("_method"));

    method_set methods = may_narrow ? suggestion_methods(request) : 0;
    if (methods) {
        method_set_write(methods, rule);
        buffer_put_u8(rule, ' ');
    }
    suggestion_write_destination(request->destination, rule);
    SCOPED(buffer_free) struct buffer pattern = {0};
    if (!may_narrow || !suggestion_spell_path(path, &pattern))
        return false;
    suggestion_write_pattern(request->destination, buffer_slice(&pattern), rule);
    return methods != 0;
}

bool suggestion_write_below(const struct rule *rule, struct buffer *wider)
{
    struct slice text = rule->text;
    if (!rule_has_path(rule) || rule->methods || slice_has(text, '?') ||
        slice_ends_with(text, SLICE("**")))
        return false;
    text.length -= slice_ends_with(text, SLICE("/*"));
    buffer_printf(wider, "%.*s/**", SLICE_PRINT(without_trailing_slashes(text)));
    return true;
}

static bool suggest_preset(const struct policy *policy, const struct request *request,
                           struct buffer *suggestion)
{
    for (const struct policy *wider = policy->wider; wider; wider = wider->wider) {
        struct slice repository = github_repository_of_request(request);
        if (!policy_decide(wider, request).refusal && (!wider->github || repository.length)) {
            buffer_printf(suggestion, PRESET_FLAG "%s", wider->name.data);
            if (wider->github)
                buffer_printf(suggestion, "=%.*s", SLICE_PRINT(repository));
            return true;
        }
    }
    return false;
}

/* An odd request must not be a way to have the operator send a key to all of a host. */
static void suggest_binding(const struct policy *policy, const struct request *request,
                            secret_set carried, struct buffer *suggestion)
{
    SCOPED(buffer_free) struct buffer rule = {0};
    if (method_is_echoed(request->method) || !policy_suggest_rule(request, &rule))
        return;
    buffer_append(suggestion, buffer_slice(&rule));
    for (const char *before = RULE_WITH; carried; carried &= carried - 1, before = ",")
        buffer_printf(suggestion, "%s%s", before,
                      policy->secrets[__builtin_ctzll(carried)].name.data);
}

static bool is_guarded(const struct policy *policy, const struct destination *destination)
{
    if (destination->address.family == ADDRESS_NONE)
        return false;
    if (destination->scheme == SCHEME_TLS)
        return true;
    /* The rule itself would open a host port. */
    if (policy->has_host_ports && host_is_localhost(destination_host(destination)))
        return false;
    return !policy_permits_address(policy, destination, &destination->address, false);
}

void policy_suggest(const struct policy *policy, const struct request *request, secret_set carried,
                    struct buffer *suggestion)
{
    const struct destination *destination = request->destination;
    if (is_telemetry(destination, request->target) || is_guarded(policy, destination) ||
        carried & ~policy_secrets_at(policy, destination))
        return;
    /* One call of the API needs only one rule. For a push, a rule would open every branch. */
    bool is_one_call = carried && slice_is(destination_host(destination), GITHUB_API_HOST);
    if (!is_one_call && suggest_preset(policy, request, suggestion))
        return;
    if (carried)
        suggest_binding(policy, request, carried, suggestion);
    else
        (void)policy_suggest_rule(request, suggestion);
}

static struct slice flag_of(struct slice suggestion)
{
    struct slice flag = slice_take(suggestion, slice_find(suggestion, ' ') + 1);
    return slice_is(flag, PRESET_FLAG) || slice_is(flag, PUSH_FLAG) ? flag : (struct slice){0};
}

bool suggestion_is_rule(struct slice suggestion)
{
    return !flag_of(suggestion).length;
}

void suggestion_write_flag(struct slice suggestion, struct buffer *output)
{
    struct slice flag = flag_of(suggestion);
    buffer_append(output, flag.length ? flag : SLICE("--allow "));
    encode_shell_word(output, slice_drop(suggestion, flag.length));
}
