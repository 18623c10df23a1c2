#include "lib/url/url.h"

#include "lib/base/memory.h"

bool url_has_only_safe_bytes(struct slice text)
{
    for (size_t i = 0; i < text.length; i++) {
        uint8_t byte = (uint8_t)text.data[i];
        if (byte <= ' ' || byte > '~' || byte == '\\')
            return false;
    }
    return true;
}

static enum refusal parse(struct slice text, bool with_tunnels, struct url *url)
{
    *url = (struct url){0};
    struct slice name;
    struct slice rest;
    enum scheme scheme = SCHEME_HTTPS;
    if (!url_has_only_safe_bytes(text) || !slice_cut(text, ':', &name, &rest) ||
        !scheme_parse(name, &scheme) || !slice_starts_with(rest, SLICE("//")) ||
        (scheme_is_tunnel(scheme) && !with_tunnels))
        return REFUSAL_MALFORMED;

    /* RFC 3986 section 3.2: the authority ends at the first /, ? or #. */
    rest = slice_drop(rest, 2);
    struct slice fragment = slice_drop(rest, slice_find(rest, '#'));
    rest = slice_take(rest, rest.length - fragment.length);
    size_t end = size_min(slice_find(rest, '/'), slice_find(rest, '?'));

    enum refusal refusal = destination_parse(scheme, slice_take(rest, end), &url->destination);
    if (refusal == REFUSAL_NONE) {
        url->target = slice_drop(rest, end);
        url->fragment = fragment;
    }
    return refusal;
}

enum refusal url_parse(struct slice text, struct url *url)
{
    return parse(text, false, url);
}

enum refusal url_parse_with_tunnels(struct slice text, struct url *url)
{
    enum refusal refusal = parse(text, true, url);
    if (refusal || !scheme_is_tunnel(url->destination.scheme))
        return refusal;
    bool has_path = url->target.length && !slice_is(url->target, "/");
    return has_path || url->fragment.length || url->destination.port == 0 ? REFUSAL_MALFORMED
                                                                          : REFUSAL_NONE;
}
