/* The place path:NUMBER. No I/O. */
#include "broker/request/place.h"
#include "lib/base/encoding.h"

enum {
    PREFIX_LIMIT = 8, /* room for a word, and too little for somebody else's key */
};

/*
 * The secret whose placeholder is this segment, or follows a few letters in it, as in Telegram's
 * /botKEY/getMe; or NO_SECRET. `prefix` gets the letters.
 */
static size_t find_placeholder(const struct policy *policy, struct slice segment,
                               struct slice *prefix)
{
    for (size_t length = 0;; length++) {
        *prefix = slice_take(segment, length);
        size_t index = placeholder_find_escaped(policy, slice_drop(segment, length), false);
        if (index != NO_SECRET || length == size_min(segment.length, PREFIX_LIMIT) ||
            !ascii_is_letter(segment.data[length]))
            return index;
    }
}

/* Counts from 1. Empty if the path is shorter. */
static struct slice find_segment(struct slice path, size_t number)
{
    for (size_t i = 0; i < number; i++)
        path = slice_drop(path, slice_find(path, '/') + 1);
    return slice_take(path, slice_find(path, '/'));
}

/* Servlet containers drop a segment's ;parameters before they resolve the path. */
static struct slice without_parameters(struct slice segment)
{
    return slice_take(segment, slice_find(segment, ';'));
}

/* RFC 3986 section 5.2.4. */
static bool is_dot_segment(struct slice segment)
{
    return slice_is(segment, ".") || slice_is(segment, "..");
}

/* Whether a server that normalises the path could find another segment at this number. */
static bool is_ambiguous(struct slice path, size_t number)
{
    bool ambiguous = false;
    struct buffer decoded = {0};
    struct slice rest = slice_drop(path, 1);
    struct slice segment;
    for (size_t at = 1; !ambiguous && slice_next(&rest, '/', &segment); at++) {
        buffer_clear(&decoded);
        decode_percent(&decoded, segment, false);
        struct slice text = buffer_slice(&decoded);
        bool splits = slice_has(text, '/');
        bool vanishes = without_parameters(text).length == 0;
        ambiguous = slice_has(text, '\\') || (at < number && splits) || (at <= number && vanishes);
        for (struct slice piece; slice_next(&text, '/', &piece);)
            ambiguous |= is_dot_segment(without_parameters(piece));
    }
    buffer_free(&decoded);
    return ambiguous;
}

static struct failure check_place(struct rewrite *rewrite, struct slice path,
                                  const struct place *place, size_t secret)
{
    struct slice segment = find_segment(path, place->segment);
    struct slice prefix;
    size_t found = find_placeholder(rewrite->policy, segment, &prefix);
    bool exclusive = rewrite_is_exclusive(rewrite);
    if (exclusive && segment.length && found == NO_SECRET)
        return place_refuse_foreign(rewrite, "path:", place->name);
    if ((exclusive || found == secret) && is_ambiguous(path, place->segment))
        return failure_of(REFUSAL_AMBIGUOUS_PATH,
                          "servers would differ on which segment holds the key");
    return (struct failure){0};
}

/* The secret that goes into this segment, or NO_SECRET. */
static size_t find_secret(const struct rewrite *rewrite, struct slice segment, size_t number,
                          struct slice *prefix)
{
    size_t index = find_placeholder(rewrite->policy, segment, prefix);
    if (!secret_set_has(rewrite->decision->usable, index))
        return NO_SECRET;
    struct place_walk walk = place_walk_begin(rewrite->policy, (secret_set)1 << index, PLACE_PATH);
    for (const struct place *place; (place = place_walk_next(&walk));) {
        if (place->segment == number)
            return index;
    }
    return NO_SECRET;
}

static struct failure swap(struct rewrite *rewrite, struct slice *path)
{
    struct buffer result = {0};
    struct slice rest = *path;
    bool more = true;
    for (size_t number = 0; more; number++) {
        struct slice segment;
        more = slice_cut(rest, '/', &segment, &rest);
        struct slice prefix;
        size_t index = find_secret(rewrite, segment, number, &prefix);
        if (index == NO_SECRET) {
            buffer_append(&result, segment);
        } else if (is_dot_segment(rewrite->values[index])) {
            /* No escape helps: %2E is a dot too (RFC 3986 section 6.2.2.2). */
            buffer_free(&result);
            return failure_of(REFUSAL_SECRET_UNAVAILABLE, "its value cannot be part of a path");
        } else {
            buffer_append(&result, prefix);
            encode_percent(&result, place_use_secret(rewrite, index));
        }
        if (more)
            buffer_put_u8(&result, '/');
    }
    *path = place_keep(rewrite, &result);
    return (struct failure){0};
}

struct failure path_rewrite(struct rewrite *rewrite, struct slice *path)
{
    bool has_place = false;
    struct place_walk walk =
        place_walk_begin(rewrite->policy, rewrite->decision->usable, PLACE_PATH);
    for (const struct place *place; (place = place_walk_next(&walk));) {
        struct failure failure = check_place(rewrite, *path, place, walk.secret);
        if (failure.refusal)
            return failure;
        has_place = true;
    }
    return has_place ? swap(rewrite, path) : (struct failure){0};
}
