/* The places query:NAME and form:NAME, which share the syntax NAME=VALUE&NAME=VALUE. No I/O. */
#include "broker/request/foreign.h"
#include "broker/request/place.h"
#include "lib/base/encoding.h"

enum {
    SWAP_LIMIT = 64, /* or a short placeholder, repeated, would grow into gigabytes of keys */
};

/* The secret that goes into this parameter, or NO_SECRET. */
static size_t find_secret(const struct rewrite *rewrite, enum place_kind kind, struct slice name,
                          struct slice value)
{
    size_t index = placeholder_find_escaped(rewrite->policy, value, true);
    if (!secret_set_has(rewrite->decision->usable, index))
        return NO_SECRET;

    struct buffer decoded = {0};
    decode_percent(&decoded, name, true);
    bool is_place = false;
    struct place_walk walk = place_walk_begin(rewrite->policy, (secret_set)1 << index, kind);
    for (const struct place *place; (place = place_walk_next(&walk));)
        is_place |= slice_equal(place->name, buffer_slice(&decoded));
    buffer_free(&decoded);
    return is_place ? index : NO_SECRET;
}

static struct failure swap(struct rewrite *rewrite, enum place_kind kind, struct slice *parameters)
{
    struct buffer result = {0};
    struct slice uncopied = *parameters;
    size_t count = 0;
    for (struct slice parameter, rest = *parameters; slice_next(&rest, '&', &parameter);) {
        struct slice name;
        struct slice value;
        slice_cut(parameter, '=', &name, &value);
        size_t index = find_secret(rewrite, kind, name, value);
        if (index == NO_SECRET)
            continue;
        if (++count > SWAP_LIMIT) {
            buffer_free(&result);
            return failure_of(REFUSAL_MALFORMED, "it repeats a placeholder's parameter too often");
        }
        size_t before = (size_t)(value.data - uncopied.data);
        buffer_append(&result, slice_take(uncopied, before));
        encode_percent(&result, place_use_secret(rewrite, index));
        uncopied = slice_drop(uncopied, before + value.length);
    }
    if (count) {
        buffer_append(&result, uncopied);
        *parameters = place_keep(rewrite, &result);
    }
    return (struct failure){0};
}

struct failure parameters_rewrite(struct rewrite *rewrite, enum place_kind kind,
                                  struct slice *parameters)
{
    const struct decision *decision = rewrite->decision;
    if (rewrite_is_exclusive(rewrite)) {
        struct slice name =
            foreign_find_parameter(rewrite->policy, decision->bound, kind, *parameters);
        if (name.length)
            return place_refuse_foreign(rewrite, kind == PLACE_FORM ? "form:" : "", name);
    }
    struct place_walk walk = place_walk_begin(rewrite->policy, decision->usable, kind);
    return place_walk_next(&walk) ? swap(rewrite, kind, parameters) : (struct failure){0};
}
