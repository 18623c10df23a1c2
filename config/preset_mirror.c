#include "config/preset.h"

/* No quote, brace, star, query or escape: each means something in a rule, in YAML or in a URL. */
static bool is_plain_path(struct slice path)
{
    struct slice segment;
    for (struct slice rest = slice_drop(path, 1); slice_next(&rest, '/', &segment);) {
        if (segment.length == 0 || slice_is(segment, ".") || slice_is(segment, ".."))
            return false;
    }
    return slice_is_alphanumeric(path, "/-._~+@");
}

/* The text is never quoted, since a registry's URL may hold a password. */
bool mirror_parse(struct slice text, struct arena *arena, struct mirror *mirror,
                  struct error *error)
{
    *mirror = (struct mirror){.scheme = SCHEME_HTTPS};
    size_t scheme_length = slice_search(text, SLICE("://"));
    if (scheme_length < text.length) {
        if (!scheme_parse(slice_take(text, scheme_length), &mirror->scheme) ||
            (mirror->scheme != SCHEME_HTTPS && mirror->scheme != SCHEME_HTTP))
            return error_set(error,
                             "the scheme is not a mirror's; write https://, http:// or none");
        mirror->has_scheme = true;
        text = slice_drop(text, scheme_length + strlen("://"));
    }
    while (slice_ends_with(text, SLICE("/")))
        text.length--;

    struct slice authority = slice_take(text, slice_find(text, '/'));
    struct slice path = slice_drop(text, authority.length);
    struct destination destination;
    enum refusal refusal = destination_parse(mirror->scheme, authority, &destination);
    if (refusal == REFUSAL_USERINFO)
        return error_set(error, "a mirror has no name or password before its host; remove them");
    if (refusal != REFUSAL_NONE || !is_plain_path(path))
        return error_set(error, "the host is not valid; write one such as mirror.example.com or "
                                "https://mirror.example.com:8443/path");

    /* npm drops a default port from a URL before it looks for that URL's token. */
    destination.port_was_written = false;
    SCOPED(buffer_free) struct buffer host = {0};
    destination_write_authority(&destination, &host);
    buffer_append(&host, path);
    mirror->host = arena_copy(arena, buffer_slice(&host));
    buffer_clear(&host);
    buffer_printf(&host, "%s:%u%.*s", destination.host, destination.port, SLICE_PRINT(path));
    mirror->host_with_port = arena_copy(arena, buffer_slice(&host));
    return true;
}

/* With no port, and an IPv6 address in brackets. */
static struct slice host_alone(const struct mirror *mirror)
{
    struct slice host = slice_before(mirror->host_with_port, '/');
    while (host.length && host.data[--host.length] != ':')
        continue;
    return host;
}

/* For a secret's name. A dash becomes __, so that a-b.io does not get the login of a.b.io. */
static struct slice as_name(struct arena *arena, struct slice authority)
{
    SCOPED(buffer_free) struct buffer name = {0};
    for (size_t i = 0; i < authority.length; i++) {
        char c = authority.data[i];
        if (ascii_is_alphanumeric(c))
            buffer_put_u8(&name, (uint8_t)(ascii_is_letter(c) ? ascii_lower(c) - 'a' + 'A' : c));
        else
            buffer_append(&name, c == '.' || c == ':' ? SLICE("_") : SLICE("__"));
    }
    return arena_copy(arena, buffer_slice(&name));
}

static struct slice fill_in(struct arena *arena, struct slice text, const struct mirror *mirror)
{
    struct slice authority = slice_before(mirror->host, '/');
    struct slice path = slice_drop(mirror->host, authority.length);
    size_t name_start = path.length;
    while (name_start && path.data[name_start - 1] != '/')
        name_start--;
    const struct {
        const char *token;
        struct slice value;
    } tokens[] = {
        /* Any path in a rule rules out dot segments, which apt sends to a flat repository. */
        {"{url_and_below}", path.length ? SLICE("{url}/**") : SLICE("{url}")},
        {"{endpoint}", path.length ? SLICE("{url}") : SLICE("{url}/")},
        {"{url}", SLICE("{origin}{path}")},
        {"{parent}", SLICE("{origin}{parent_path}")},
        {"{origin}", mirror->scheme == SCHEME_HTTP ? SLICE("http://{authority}")
                                                   : SLICE("https://{authority}")},
        {"{authority}", authority},
        {"{path}", path},
        {"{parent_path}", slice_take(path, name_start ? name_start - 1 : 0)},
        {"{name}", path.length ? slice_drop(path, name_start) : authority},
        {"{host_alone}", host_alone(mirror)},
        {"{host_with_port}", mirror->host_with_port},
        {"{host}", mirror->host},
        {"{HOST}", as_name(arena, authority)},
        {REPOSITORY_TOKEN, mirror->host},
    };
    for (size_t i = 0; i < COUNT_OF(tokens); i++)
        text = preset_fill_in(arena, text, tokens[i].token, tokens[i].value);
    return text;
}

struct slice preset_fill_in_mirror(struct policy *policy, const struct preset_use *use)
{
    SCOPED(arena_free) struct arena scratch = {0};
    SCOPED(buffer_free) struct buffer text = {0};
    struct slice rest = slice_of(use->preset->text);
    for (struct slice line; slice_next(&rest, '\n', &line);) {
        struct slice bare = preset_fill_in(&scratch, line, "{each}", SLICE(""));
        if (bare.length == line.length)
            buffer_printf(&text, "%s\n", bare.data);
        for (const struct preset_use *each = policy->presets; each; each = each->next) {
            if (bare.length < line.length && each->preset == use->preset &&
                buffer_length(&text) <= PRESET_FILLED_LIMIT)
                buffer_printf(&text, "%s\n", fill_in(&scratch, bare, &each->mirror).data);
        }
    }
    if (buffer_length(&text) > PRESET_FILLED_LIMIT)
        return arena_copy(&policy->arena, buffer_slice(&text));
    return arena_copy(&policy->arena, fill_in(&scratch, buffer_slice(&text), &use->mirror));
}

static bool read_rules_for_host(void *context, const struct node *node, struct error *error)
{
    struct preset_draft *preset = context;
    return !slice_equal(node->key->text, slice_before(preset->use->mirror.host, '/')) ||
           section_read_rules(&(struct rule_list){&preset->draft, EFFECT_ALLOW}, node, error);
}

bool preset_read_allow_for_host(void *context, const struct node *node, struct error *error)
{
    return node_read_values(node, read_rules_for_host, context, error);
}
