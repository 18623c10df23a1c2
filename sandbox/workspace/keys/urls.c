/*
 * Finds the keys in URLs. People paste passwords into them without escaping / ? # or @, so this
 * reads more loosely than lib/url/url.h, and masks the longer stretch where there is doubt.
 */
#include "lib/base/encoding.h"
#include "policy/session_target.h"
#include "sandbox/workspace/keys/finder.h"
#include "sandbox/workspace/keys/shapes.h"

enum {
    SCHEME_LIMIT = 32, /* room for jdbc:postgresql and postgresql+psycopg2 */
    LONG_PART = 16,
};

static const struct slice slashes = SLICE_INIT("://");

bool starts_with_url(struct slice text)
{
    struct slice start = slice_take(text, SCHEME_LIMIT);
    size_t length = slice_search(start, slashes);
    return length > 0 && length < start.length && ascii_is_letter(text.data[0]) &&
           count_alphanumeric(start, "+-.:") > length;
}

static struct slice bound_of(const struct finder *finder, struct slice part)
{
    SCOPED(buffer_free) struct buffer decoded = {0};
    decode_percent(&decoded, part, false);
    struct slice bound = bindings_find_value(&finder->bindings, part);
    if (!bound.length && buffer_length(&decoded) != part.length)
        bound = bindings_find_value(&finder->bindings, buffer_slice(&decoded));
    return bound;
}

static void judge_part(struct finder *finder, struct label label, struct slice part, bool is_key)
{
    struct slice bound = bound_of(finder, part);
    if (bound.length || (is_key && !is_void(part)) || find_bound_within(finder, part).length)
        finder_add(finder, label, part, bound);
}

static bool is_long_token(struct slice part)
{
    return part.length >= LONG_PART && !is_plain(part);
}

/* One host or several, each perhaps with a port. References may stand for either. */
static bool is_authority(struct slice text)
{
    if (count_alphanumeric(text, "-._:,[]${}%*") < text.length)
        return false;
    for (struct slice host; slice_next(&text, ',', &host);) {
        struct slice port;
        uint64_t number = 0;
        if (slice_starts_with(host, SLICE("[")))
            host = slice_drop(host, slice_find(host, ']'));
        if (slice_cut(host, ':', &host, &port) && !slice_to_number(port, UINT16_MAX, &number) &&
            !is_void(port))
            return false;
    }
    return true;
}

/* The placeholder of the secret whose postgres:// rule has this user, host, port and database. */
static struct slice bound_to_database(const struct finder *finder, struct slice user,
                                      struct slice location)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct session_target target;
    struct error ignored;
    const char *text = arena_format(&arena, "postgres://%.*s@%.*s", SLICE_PRINT(user),
                                    SLICE_PRINT(slice_before(location, '?')));
    return session_target_parse(slice_of(text), &arena, &target, &ignored)
               ? bindings_find_name(&finder->bindings, target.text)
               : (struct slice){0};
}

/* Takes what follows the scheme's slashes, and returns what follows the login. */
static struct slice take_login(struct finder *finder, struct label label, struct slice rest,
                               bool is_postgres)
{
    const char *at = rest.length ? memrchr(rest.data, '@', rest.length) : NULL;
    if (!at)
        return rest;
    struct slice login = slice_take(rest, (size_t)(at - rest.data));
    struct slice first = slice_take(rest, find_any(rest, "/?#"));
    /* The @ is in the path or the query, as in https://registry:4873/@scope. */
    if (is_authority(first) && (!slice_has(first, ':') || slice_ends_with(login, SLICE("/"))))
        return rest;

    struct slice user;
    struct slice password;
    (void)slice_cut(login, ':', &user, &password);
    rest = slice_drop(rest, login.length + 1);
    struct slice bound = is_postgres ? bound_to_database(finder, user, rest) : SLICE("");
    if (bound.length && password.length) {
        finder_add(finder, label, password, bound);
        /* The policy names the user and the database, so they are no keys, whatever their shape. */
        return slice_drop(rest, slice_find(rest, '?'));
    }
    judge_part(finder, label, user, password.length ? is_long_token(user) : !is_plain(user));
    judge_part(finder, label, password, true);
    return rest;
}

static void find_after_login(struct finder *finder, struct label label, struct slice rest)
{
    struct slice authority = slice_take(rest, find_any(rest, "/?#;"));
    if (!is_authority(authority) || find_any(rest, " \t\r\n") < rest.length) {
        finder_add(finder, label, rest, (struct slice){0});
        return;
    }
    judge_part(finder, label, authority, false);
    rest = slice_drop(rest, authority.length);

    for (bool in_path = true; rest.length;) {
        in_path = in_path && rest.data[0] == '/';
        rest = slice_drop(rest, 1);
        struct slice part = slice_take(rest, find_any(rest, in_path ? "/?#;&" : "&;"));
        rest = slice_drop(rest, part.length);

        struct slice name;
        struct slice value;
        if (slice_cut(part, '=', &name, &value) && !is_long_token(name) &&
            !find_bound_within(finder, name).length)
            judge_part(finder, label, value,
                       name_kind(name) == NAME_SECRET || slice_is(name, "code") ||
                           !is_plain(value));
        else
            judge_part(finder, label, part, is_long_token(part));
    }
}

/* Up to the comma or space before the next URL, if there is one. */
static struct slice first_url(struct slice list)
{
    for (size_t i = 0; i < list.length; i++) {
        if (slice_has(SLICE(", "), list.data[i]) && starts_with_url(slice_drop(list, i + 1)))
            return slice_take(list, i);
    }
    return list;
}

void find_in_urls(struct finder *finder, struct label label, struct slice list)
{
    while (list.length) {
        struct slice url = first_url(list);
        list = slice_drop(list, url.length + 1);
        if (list.length && slice_ends_with(url, SLICE(",")))
            url.length--;

        size_t first = finder->count;
        struct slice rest = slice_drop(url, slice_search(url, slashes) + slashes.length);
        find_after_login(
            finder, label,
            take_login(finder, label, rest, slice_starts_with(url, SLICE("postgres"))));

        uint8_t digest[BINDING_DIGEST_SIZE];
        keyed_digest(finder->bindings.seed, (struct slice[]){SLICE("url"), url}, 2, digest);
        for (size_t i = first; i < finder->count; i++)
            memcpy(finder->keys[i].url, digest, sizeof digest);
    }
}

void find_logins(struct finder *finder, struct slice text)
{
    text = slice_drop(text, slice_search(text, slashes) + slashes.length);
    while (text.length) {
        struct slice rest = slice_take(text, slice_search(text, slashes));
        text = slice_drop(text, rest.length + slashes.length);
        rest = slice_take(rest, size_min(find_any(rest, " \t\r\n"), slice_find(rest, '\0')));
        (void)take_login(finder, (struct label){.name = SLICE("URL_PASSWORD")}, rest, false);
    }
}
