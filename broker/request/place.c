#include "broker/request/place.h"

#include "lib/base/encoding.h"

struct place_walk place_walk_begin(const struct policy *policy, secret_set secrets,
                                   enum place_kind kind)
{
    return (struct place_walk){.policy = policy, .secrets = secrets, .kind = kind};
}

const struct place *place_walk_next(struct place_walk *walk)
{
    for (; walk->secret < walk->policy->secret_count; walk->secret++, walk->next = 0) {
        const struct secret *secret = &walk->policy->secrets[walk->secret];
        while (secret_set_has(walk->secrets, walk->secret) && walk->next < secret->place_count) {
            const struct place *place = &secret->places[walk->next++];
            if (place->kind == walk->kind)
                return place;
        }
    }
    return NULL;
}

size_t placeholder_find_escaped(const struct policy *policy, struct slice text, bool plus_is_space)
{
    size_t index = placeholder_find(policy, text);
    if (index != NO_SECRET)
        return index;
    struct buffer decoded = {0};
    decode_percent(&decoded, text, plus_is_space);
    index = placeholder_find(policy, buffer_slice(&decoded));
    buffer_free(&decoded);
    return index;
}

struct slice place_use_secret(struct rewrite *rewrite, size_t index)
{
    /* An AWS key only ever signs. */
    REQUIRE(secret_set_has(rewrite->decision->usable, index) &&
            !rewrite->policy->secrets[index].aws);
    rewrite->swapped |= (secret_set)1 << index;
    return rewrite->values[index];
}

struct slice place_keep(struct rewrite *rewrite, struct buffer *text)
{
    struct slice kept = arena_copy(rewrite->arena, buffer_slice(text));
    buffer_free(text);
    return kept;
}

struct failure place_refuse_foreign(struct rewrite *rewrite, const char *kind, struct slice name)
{
    struct buffer detail = {0};
    buffer_printf(&detail, "%s%.*s holds something other than a placeholder", kind,
                  SLICE_PRINT(name));
    return (struct failure){.refusal = REFUSAL_FOREIGN_CREDENTIAL,
                            .detail = place_keep(rewrite, &detail)};
}
