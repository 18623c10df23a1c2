#include "policy/resource.h"

#include "lib/base/memory.h"
#include "lib/url/destination.h"
#include "policy/path.h"

static const struct reading {
    unsigned of_path;
    bool drops_query; /* and the fragment */
} readings[] = {
    {0, false},
    {0, true},
    {READING_MERGE_SLASHES | READING_SPLIT_ESCAPED_SLASH | READING_DECODE_TWICE, false},
    {READING_MERGE_SLASHES | READING_SPLIT_ESCAPED_SLASH | READING_DECODE_TWICE, true},
    {READING_ALL, true},
};

static struct slice without_query(struct slice uri)
{
    return slice_before(slice_before(uri, '#'), '?');
}

static bool read_uri(struct slice uri, struct reading reading, char space[PATH_PATTERN_LIMIT],
                     struct slice *result)
{
    REQUIRE(uri.length <= PATH_PATTERN_LIMIT);
    return !path_read(reading.drops_query ? without_query(uri) : uri, reading.of_path, space,
                      result);
}

struct parts {
    struct slice scheme;
    bool has_authority;
    struct slice authority;
    struct slice rest;
};

/* RFC 3986 section 3. */
static struct parts take_apart(struct slice uri)
{
    struct parts parts = {0};
    slice_cut(slice_drop(uri, 1), ':', &parts.scheme, &parts.rest);
    parts.has_authority = slice_starts_with(parts.rest, SLICE("//"));
    if (parts.has_authority) {
        parts.authority = slice_before(without_query(slice_drop(parts.rest, 2)), '/');
        parts.rest = slice_drop(parts.rest, 2 + parts.authority.length);
    }
    return parts;
}

static bool is_canonical(enum scheme scheme, struct slice authority)
{
    struct destination destination;
    if (destination_parse(scheme, authority, &destination))
        return false;
    SCOPED(buffer_free) struct buffer canonical = {0};
    destination.port_was_written = false;
    destination_write_authority(&destination, &canonical);
    return slice_equal_fold(authority, buffer_slice(&canonical));
}

bool resource_is_readable(struct slice uri)
{
    char space[PATH_PATTERN_LIMIT];
    struct slice ignored;
    for (size_t i = 0; i < COUNT_OF(readings); i++) {
        if (!read_uri(uri, readings[i], space, &ignored))
            return false;
    }
    return true;
}

/* Joined to a folder, as by Python's os.path.join(), the part after "//" replaces that folder. */
static bool has_doubled_slash(struct slice path)
{
    const struct reading decoded = {READING_SPLIT_ESCAPED_SLASH | READING_DECODE_TWICE, true};
    char space[PATH_PATTERN_LIMIT];
    return !read_uri(path, decoded, space, &path) || slice_search(path, SLICE("//")) < path.length;
}

bool resource_is_plain(struct slice uri)
{
    if (!resource_is_readable(uri))
        return false;
    /* The WHATWG URL parser, which the official SDK uses, repairs much in these schemes. */
    struct parts parts = take_apart(uri);
    enum scheme scheme;
    if (scheme_parse(parts.scheme, &scheme) && !scheme_is_tunnel(scheme))
        return is_canonical(scheme, parts.authority);
    return !slice_equal_fold(parts.scheme, SLICE("file")) ||
           (parts.has_authority && !slice_has(uri, '|') && !has_doubled_slash(parts.rest));
}

static bool readings_match(struct slice pattern, struct slice uri, bool loose)
{
    char pattern_space[PATH_PATTERN_LIMIT];
    char uri_space[PATH_PATTERN_LIMIT];
    for (size_t i = 0; i < COUNT_OF(readings); i++) {
        struct slice wanted;
        struct slice found;
        bool matches = read_uri(pattern, readings[i], pattern_space, &wanted) &&
                       read_uri(uri, readings[i], uri_space, &found) &&
                       wildcards_match(wanted, found, loose);
        if (matches == loose)
            return matches;
    }
    return !loose;
}

/* Servers pass over a user and a port, and over the host of a file. */
static bool matches_bare_host(struct slice pattern, struct slice uri)
{
    struct parts parts = take_apart(uri);
    struct slice host = slice_equal_fold(parts.scheme, SLICE("file")) ? SLICE("") : parts.authority;
    while (slice_has(host, '@'))
        host = slice_drop(host, slice_find(host, '@') + 1);
    host = slice_before(host, ':');
    if (host.length == parts.authority.length)
        return false;
    SCOPED(buffer_free) struct buffer bare = {0};
    buffer_printf(&bare, "/%.*s://%.*s%.*s", SLICE_PRINT(parts.scheme), SLICE_PRINT(host),
                  SLICE_PRINT(parts.rest));
    return readings_match(pattern, buffer_slice(&bare), true);
}

bool resource_matches(struct slice pattern, struct slice uri, bool loose)
{
    return readings_match(pattern, uri, loose) || (loose && matches_bare_host(pattern, uri));
}
