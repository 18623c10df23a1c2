#include "config/rule_text.h"

#include "lib/url/url.h"
#include "policy/session_target.h"
#include "policy/suggestion.h"

enum {
    QUOTE_LIMIT = 120,
    QUERY_PART_LIMIT = 256,
};

/* The host, port, path and query of a rule, as written. */
struct parts {
    struct slice authority;
    struct slice path;
    struct slice query; /* with its question mark */
};

static bool parse_methods(struct slice list, struct rule *rule, struct error *error)
{
    struct slice name;
    while (slice_next(&list, ',', &name)) {
        name = slice_trim(name);
        method_set method = method_find_fold(name);
        if (!method)
            return error_set(error,
                             "\"%.*s\" is not a method; write methods as in GET,HEAD example.com, "
                             "and give each rule a list item of its own",
                             SLICE_PRINT(slice_take(name, QUOTE_LIMIT)));
        rule->methods |= method;
    }
    return true;
}

static bool parse_scheme(struct slice *text, struct rule *rule, struct error *error)
{
    struct slice name;
    struct slice rest;
    if (!slice_cut(*text, ':', &name, &rest) || !slice_starts_with(rest, SLICE("//")) ||
        slice_has(name, '/') || slice_has(name, '?')) {
        rule->scheme = SCHEME_HTTPS;
        rule->any_scheme = rule->effect != EFFECT_ALLOW;
        return true;
    }
    if (session_protocol_of(*text))
        return error_set(error, "ssh:// and postgres:// go only in a secret's \"to\"; "
                                "elsewhere write tcp://HOST:PORT");
    *text = slice_drop(rest, 2);
    if (scheme_parse(name, &rule->scheme))
        return true;
    return error_set(error,
                     "the scheme is unknown; write https://, http://, tls://, tcp:// or none");
}

static bool parse_host(struct slice text, struct arena *arena, struct host_pattern *host,
                       struct error *error)
{
    if (slice_is(text, "*")) {
        *host = (struct host_pattern){.kind = HOST_ANY};
        return true;
    }
    enum host_kind kind = slice_starts_with(text, SLICE("*.")) ? HOST_BELOW : HOST_EXACT;
    struct slice name = slice_drop(text, kind == HOST_BELOW ? 2 : 0);
    if (slice_has(name, '*'))
        return error_set(error, "a * may only be a host's whole first label; write *.example.com");

    struct destination parsed;
    if (destination_parse(SCHEME_HTTPS, name, &parsed) != REFUSAL_NONE || parsed.port_was_written)
        return error_set(error, "the host is not valid; write a name like example.com, "
                                "*.example.com, a dotted quad, or IPv6 in brackets");
    if (kind == HOST_BELOW && parsed.address.family != ADDRESS_NONE)
        return error_set(error, "an address has no names below it; remove the *.");
    *host = (struct host_pattern){kind, arena_copy(arena, destination_host(&parsed))};
    return true;
}

/* Without the space, YAML takes a list's dash for a part of the text. */
static bool check_no_dash(struct slice text, struct error *error)
{
    return !slice_starts_with(text, SLICE("-")) ||
           error_set(error, "it starts with a dash; put a space after the dash of a list item");
}

bool host_pattern_parse(struct slice text, struct arena *arena, struct host_pattern *host,
                        struct error *error)
{
    return check_no_dash(text, error) && parse_host(text, arena, host, error);
}

static bool parse_authority(struct slice authority, struct arena *arena, struct rule *rule,
                            struct error *error)
{
    struct slice host;
    if (slice_has(authority, '@'))
        return error_set(error, "a rule has no name or password before its host; remove them");
    if (!authority_split(authority, &host, &rule->port))
        return error_set(error, "the port is not valid; write a number from 1 to 65535, and put "
                                "IPv6 in brackets");
    if (rule->port == 0 && rule->effect == EFFECT_ALLOW)
        rule->port = scheme_default_port(rule->scheme);
    return parse_host(host, arena, &rule->host, error);
}

/* Marks the wildcards before anything is decoded, so that %2A stays a plain star. */
static bool mark_wildcards(struct slice text, char *space, struct slice *marked)
{
    size_t length = 0;
    while (text.length) {
        struct slice segment = next_segment(&text);
        space[length++] = '/';
        if (slice_is(segment, "**")) {
            space[length++] = WILDCARD_DOUBLE_STAR;
            continue;
        }
        if (slice_search(segment, SLICE("**")) < segment.length)
            return false;
        for (size_t i = 0; i < segment.length; i++)
            space[length++] = (char)(segment.data[i] == '*' ? WILDCARD_STAR : segment.data[i]);
    }
    *marked = slice_bytes(space, length);
    return true;
}

/* `text` starts with a slash and holds no control byte. */
static bool parse_path(struct slice text, struct arena *arena, struct path_pattern *pattern,
                       struct error *error)
{
    char marked_space[PATH_PATTERN_LIMIT];
    char space[PATH_PATTERN_LIMIT];
    struct slice marked;
    if (text.length > PATH_PATTERN_LIMIT)
        return error_set(error, "the path is over %d bytes; shorten it with * or **",
                         PATH_PATTERN_LIMIT);
    if (!mark_wildcards(text, marked_space, &marked))
        return error_set(error, "** is not a whole segment; write /**/, or * within a segment");

    unsigned oddities = path_oddities(marked);
    struct slice *readings = arena_array(arena, oddities + 1, sizeof *readings);
    unsigned reading = 0;
    do {
        struct slice result;
        const char *hazard = path_read(marked, reading, space, &result);
        if (hazard)
            return error_set(error, "%s, which no request may have; remove it", hazard);
        readings[reading] = arena_copy(arena, result);
    } while (reading_next(&reading, oddities));
    *pattern = (struct path_pattern){oddities, readings};
    return true;
}

/* `text` is without its question mark. */
static bool parse_query(struct slice text, struct arena *arena, struct query_condition *condition,
                        struct error *error)
{
    struct slice name;
    struct slice value;
    if (slice_has(text, '&') || slice_has(text, ';'))
        return error_set(error, "a rule takes one query parameter; keep the one that matters");
    if (slice_has(text, '*'))
        return error_set(error, "a query has no wildcards; write %%2A for a plain star");
    if (!slice_cut(text, '=', &name, &value) || name.length == 0)
        return error_set(error, "the query is not a name and a value; write ?name=value");
    if (name.length > QUERY_PART_LIMIT || value.length > QUERY_PART_LIMIT)
        return error_set(error, "the query's name or value is over %d bytes; leave the query out",
                         QUERY_PART_LIMIT);
    *condition = (struct query_condition){arena_copy(arena, name), arena_copy(arena, value)};
    return true;
}

static struct parts split(struct slice text)
{
    struct parts parts = {.query = slice_drop(text, slice_find(text, '?'))};
    text.length -= parts.query.length;
    parts.authority = slice_take(text, slice_find(text, '/'));
    parts.path = slice_drop(text, parts.authority.length);

    /* A pasted https://host/ means the host. The root alone is written host/? instead. */
    bool is_root = slice_is(parts.path, "/");
    if (is_root && parts.query.length == 0)
        parts.path.length = 0;
    if (!is_root && parts.query.length == 1)
        parts.query.length = 0;
    return parts;
}

/* Whoever refuses /admin/, or a star after the host, means all that is below. */
static void widen(struct parts *parts, struct arena *arena)
{
    if (slice_is(parts->path, "/*")) {
        parts->path.length = 0;
    } else if (parts->path.length > 1 && slice_ends_with(parts->path, SLICE("/"))) {
        parts->path = slice_of(arena_format(arena, "%.*s**", SLICE_PRINT(parts->path)));
    }
}

static bool check_not_range(const struct rule *rule, struct slice path, struct error *error)
{
    struct destination host;
    if (rule->host.kind != HOST_EXACT || destination_parse(SCHEME_HTTPS, rule->host.name, &host))
        return true;
    bool allows = rule->effect == EFFECT_ALLOW;
    bool is_range = host.address.family == ADDRESS_NONE
                        ? !allows && name_is_like_range(rule->host.name)
                        : path_is_like_netmask(path) &&
                              (!allows || rule->port == scheme_default_port(rule->scheme));
    return !is_range ||
           error_set(error, "a rule takes no range of addresses; name each address, or leave a "
                            "private range out of upstream.private, which keeps it closed. In a "
                            "real path, escape the first digit: /%%324 is /24");
}

/* `start` is the rule up to its path. */
static bool check_own_syntax(const struct rule *rule, struct slice start, struct slice target,
                             struct error *error)
{
    SCOPED(buffer_free) struct buffer fixed = {0};
    buffer_append(&fixed, start);
    if (!foreign_pattern_find(target, rule->effect != EFFECT_ALLOW, &fixed))
        return true;
    struct slice advice = buffer_slice(&fixed);
    if (slice_equal(slice_drop(advice, start.length), slice_take(target, slice_find(target, '?'))))
        return error_set(error, "its query has pattern syntax that would be matched as plain text; "
                                "write one value, with %%XX for a plain character");
    return error_set(error,
                     "it has pattern syntax that would be matched as plain text, since only * and "
                     "** in a path are wildcards; write \"%.*s\", or %%XX for a plain character",
                     SLICE_PRINT(slice_take(advice, slice_find(advice, '?'))));
}

static bool check_bytes(struct slice text, struct error *error)
{
    return (url_has_only_safe_bytes(text) && !slice_has(text, '#')) ||
           error_set(error, "it has a backslash, a #, or a character that is not printable "
                            "ASCII; write a host in its xn-- form and a path with %%XX escapes");
}

static void write_canonical(const struct rule *rule, const struct parts *parts, struct buffer *text)
{
    bool allows = rule->effect == EFFECT_ALLOW;
    if (rule->methods) {
        method_set_write(rule->methods, text);
        buffer_put_u8(text, ' ');
    }
    bool has_dash = slice_starts_with(rule->host.name, SLICE("-"));
    if (allows ? rule->scheme != SCHEME_HTTPS || has_dash : !rule->any_scheme)
        buffer_printf(text, "%s://", scheme_name(rule->scheme));
    if (rule->host.kind != HOST_EXACT)
        buffer_append(text, rule->host.kind == HOST_ANY ? SLICE("*") : SLICE("*."));
    buffer_append(text, rule->host.name);
    if (rule->port != (allows ? scheme_default_port(rule->scheme) : 0))
        buffer_printf(text, ":%u", rule->port);
    buffer_append(text, parts->path);
    buffer_append(text, parts->query);
    /* A host that is named like a method. */
    if (method_find_fold(buffer_slice(text)))
        buffer_put_u8(text, '.');
}

static bool check_tunnel(const struct rule *rule, struct error *error)
{
    if (rule_is_narrowed(rule))
        return error_set(error, "a tunnel is not decrypted, so no method, path or query can be "
                                "seen in it; write only the host and the port");
    if (rule->scheme == SCHEME_TCP && rule->host.kind != HOST_EXACT)
        return error_set(error, "tcp:// takes no wildcard; name each host");
    if (rule->effect == EFFECT_ALLOW && rule->port == 0)
        return error_set(error,
                         "tcp:// has no default port; write one, as in tcp://example.com:22");

    struct destination host;
    if (rule->scheme == SCHEME_TLS && !destination_parse(SCHEME_TLS, rule->host.name, &host) &&
        host.address.family != ADDRESS_NONE)
        return error_set(error, "TLS has no server name for an address; write a name, or tcp://");
    return true;
}

static bool parse(struct slice text, struct arena *arena, struct rule *rule, struct error *error)
{
    if (text.length == 0)
        return error_set(error, "it is empty; write a host, such as example.com");
    /* YAML reads [GET,HEAD example.com] as two items, and GET would pass for a host. */
    if (method_find_fold(text))
        return error_set(error, "it is a method with no host; within [ ], put quotes around a rule "
                                "that has a comma");

    size_t start = text.length;
    while (start > 0 && text.data[start - 1] != ' ' && text.data[start - 1] != '\t')
        start--;
    struct slice location = slice_drop(text, start);
    if (!check_no_dash(text, error) || !check_no_dash(location, error) ||
        !parse_methods(slice_trim(slice_take(text, start)), rule, error) ||
        !parse_scheme(&location, rule, error))
        return false;

    struct parts parts = split(location);
    struct slice target = slice_drop(location, parts.authority.length);
    if (!check_bytes(parts.authority, error) ||
        !parse_authority(parts.authority, arena, rule, error) ||
        !check_not_range(rule, parts.path, error) ||
        !check_own_syntax(rule, slice_take(text, text.length - target.length), target, error))
        return false;
    if (rule->effect != EFFECT_ALLOW)
        widen(&parts, arena);
    if (!check_bytes(target, error) ||
        (parts.path.length && !parse_path(parts.path, arena, &rule->path, error)) ||
        (parts.query.length > 1 &&
         !parse_query(slice_drop(parts.query, 1), arena, &rule->query, error)))
        return false;
    if (scheme_is_tunnel(rule->scheme) && !check_tunnel(rule, error))
        return false;

    SCOPED(buffer_free) struct buffer canonical = {0};
    write_canonical(rule, &parts, &canonical);
    rule->text = arena_copy(arena, buffer_slice(&canonical));
    return true;
}

struct rule *rule_parse(struct slice text, enum effect effect, struct arena *arena,
                        struct error *error)
{
    struct rule *rule = arena_array(arena, 1, sizeof *rule);
    rule->effect = effect;
    text = slice_trim(text);
    if (parse(text, arena, rule, error))
        return rule;

    /* A pasted URL may hold a password, or a key in its query. */
    if (slice_has(text, '@'))
        error_format_context(error, "bad rule");
    else
        error_format_context(
            error, "bad rule \"%.*s\"",
            SLICE_PRINT(slice_take(text, size_min(slice_find(text, '?'), QUOTE_LIMIT))));
    return NULL;
}
