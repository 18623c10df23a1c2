/* Turns a refused request, which is the agent's text, into a rule for the operator to consider. */
#include "policy/suggestion.h"

#include "lib/base/encoding.h"
#include "policy/decision.h"
#include "policy/github.h"
#include "policy/rule_index.h"

/* No rule starts like these: only methods come before a space. */
#define PRESET_FLAG "--preset "
#define PUSH_FLAG "--push "
/* Nor does any hold this. */
#define IN_SECRET " in secrets."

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

static bool host_has_rules(const struct policy *policy, const struct destination *destination)
{
    struct host_entries entries;
    rule_index_find(policy->index, destination, &entries);
    struct rule_cursor cursor = {.entries = &entries};
    return rule_cursor_next(&cursor) != NULL;
}

static void write_method(const struct request *request, struct buffer *rule)
{
    method_set method = request->is_websocket ? METHOD_WEBSOCKET : method_find(request->method);
    if (method && !(request->has_body && method & (METHOD_GET | METHOD_HEAD))) {
        method_set_write(method, rule);
        buffer_put_u8(rule, ' ');
    }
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

/* Adds nothing if no pattern can stand for the path. */
static void write_path(const struct request *request, struct buffer *rule)
{
    struct slice target = request->target;
    struct buffer pattern = {0};
    if (suggestion_spell_path(slice_take(target, slice_find(target, '?')), &pattern))
        suggestion_write_pattern(request->destination, buffer_slice(&pattern), rule);
    buffer_free(&pattern);
}

void policy_suggest_rule(const struct policy *policy, const struct request *request,
                         struct buffer *rule)
{
    bool narrow = !scheme_is_tunnel(request->destination->scheme) &&
                  host_has_rules(policy, request->destination);
    if (narrow)
        write_method(request, rule);
    suggestion_write_destination(request->destination, rule);
    if (narrow)
        write_path(request, rule);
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

/* `wider` is a rule with no scheme, which ends in a double star. */
static bool is_below(struct slice path, struct slice wider)
{
    struct slice base = slice_take(wider, wider.length - strlen("**"));
    return slice_starts_with(path, slice_drop(base, slice_find(base, '/')));
}

/* A base URL that was pasted into `to` names one path. With --allow the key would not go along. */
static bool suggest_binding(const struct policy *policy, const struct request *request,
                            struct buffer *suggestion)
{
    struct host_entries entries;
    rule_index_find(policy->index, request->destination, &entries);
    struct rule_cursor cursor = {.entries = &entries};
    struct slice path = slice_take(request->target, slice_find(request->target, '?'));
    struct buffer wider = {0};
    const struct secret *secret = NULL;
    for (const struct rule *rule; !secret && (rule = rule_cursor_next(&cursor));) {
        buffer_clear(&wider);
        if (rule->secret && policy->secrets[__builtin_ctzll(rule->secret)].has_own_rules &&
            rule->port == request->destination->port && suggestion_write_below(rule, &wider) &&
            is_below(path, buffer_slice(&wider)))
            secret = &policy->secrets[__builtin_ctzll(rule->secret)];
    }
    if (secret)
        buffer_printf(suggestion, "%s" IN_SECRET "%s.to", buffer_string(&wider), secret->name.data);
    buffer_free(&wider);
    return secret != NULL;
}

void policy_suggest(const struct policy *policy, const struct request *request,
                    struct buffer *suggestion)
{
    for (const struct policy *wider = policy->wider; wider; wider = wider->wider) {
        struct slice repository = github_repository_of_request(request);
        if (!policy_decide(wider, request).refusal && (!wider->github || repository.length)) {
            buffer_printf(suggestion, PRESET_FLAG "%s", wider->name.data);
            if (wider->github)
                buffer_printf(suggestion, "=%.*s", SLICE_PRINT(repository));
            return;
        }
    }
    if (request->destination->scheme != SCHEME_HTTPS ||
        !suggest_binding(policy, request, suggestion))
        policy_suggest_rule(policy, request, suggestion);
}

void suggestion_write_flag(struct slice suggestion, struct buffer *output)
{
    size_t rule_length = slice_search(suggestion, SLICE(IN_SECRET));
    if (rule_length < suggestion.length) {
        encode_shell_word(output, slice_take(suggestion, rule_length));
        encode_printable(output, slice_drop(suggestion, rule_length));
        return;
    }
    struct slice flag = slice_take(suggestion, slice_find(suggestion, ' ') + 1);
    bool has_flag = slice_is(flag, PRESET_FLAG) || slice_is(flag, PUSH_FLAG);
    buffer_append(output, has_flag ? flag : SLICE("--allow "));
    encode_shell_word(output, slice_drop(suggestion, has_flag ? flag.length : 0));
}
