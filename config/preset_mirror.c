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
