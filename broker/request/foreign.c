#include "broker/request/foreign.h"

#include "broker/request/place.h"
#include "lib/base/encoding.h"

/* API keys, RFC 6750 section 2.3, and the presigned URLs of AWS, Google Cloud and Azure. */
static const struct slice credential_parameters[] = {
    SLICE_INIT("access_token"),      SLICE_INIT("X-Amz-Credential"),
    SLICE_INIT("X-Amz-Signature"),   SLICE_INIT("X-Amz-Security-Token"),
    SLICE_INIT("AWSAccessKeyId"),    SLICE_INIT("Key-Pair-Id"),
    SLICE_INIT("X-Goog-Credential"), SLICE_INIT("X-Goog-Signature"),
    SLICE_INIT("GoogleAccessId"),
};
/* These are ordinary names in a form. */
static const struct slice credential_query_parameters[] = {
    SLICE_INIT("key"),
    SLICE_INIT("Signature"),
    SLICE_INIT("sig"),
};

static struct failure check_field(struct rewrite *rewrite, const struct http_field *field)
{
    struct credential credential;
    credential_read(rewrite->policy, field, &credential);
    size_t ours = credential.secrets[0] == NO_SECRET;
    size_t index = credential.secrets[ours];
    struct failure failure = {0};
    if (index == NO_SECRET) {
        failure = place_refuse_foreign(rewrite, "", field->name);
    } else if (credential.is_basic && credential.secrets[!ours] == NO_SECRET &&
               !basic_half_is_name(&rewrite->policy->secrets[index], credential.parts[!ours])) {
        failure = failure_of(REFUSAL_FOREIGN_CREDENTIAL,
                             arena_format(rewrite->arena,
                                          "the other half of its Basic login may be a key; if it "
                                          "is a name, list it in secrets.%s.users",
                                          rewrite->policy->secrets[index].name.data));
    }
    credential_free(&credential);
    return failure;
}

struct failure foreign_check_fields(struct rewrite *rewrite, const struct http_fields *fields)
{
    struct failure failure = {0};
    for (size_t i = 0; !failure.refusal && i < fields->count; i++) {
        const struct http_field *field = &fields->items[i];
        if (field->value.length &&
            header_holds_credentials(rewrite->policy, rewrite->decision->bound, field->name))
            failure = check_field(rewrite, field);
    }
    return failure;
}

/* PHP reads a dot, a space or an unclosed bracket in a name as an underscore. */
static char fold_as_php(char c)
{
    return (char)(c == '.' || c == ' ' || c == '[' ? '_' : ascii_lower(c));
}

/* qs and Rack 2 read [key] as key. */
static struct slice without_leading_brackets(struct slice name)
{
    while (name.length && slice_has(SLICE("[]"), name.data[0]))
        name = slice_drop(name, 1);
    return name;
}

static bool may_be_read_as(struct slice name, struct slice known)
{
    name = without_leading_brackets(name);
    known = without_leading_brackets(known);
    /* Rails, PHP and qs read key[] and key[0] as key. */
    struct slice rest = slice_trim(slice_drop(name, known.length));
    bool equal =
        name.length >= known.length && (rest.length == 0 || slice_has(SLICE("[]"), rest.data[0]));
    for (size_t i = 0; equal && i < known.length; i++)
        equal = fold_as_php(name.data[i]) == fold_as_php(known.data[i]);
    return equal;
}

static struct slice find_among_places(struct place_walk walk, struct slice name)
{
    for (const struct place *place; (place = place_walk_next(&walk));) {
        if (may_be_read_as(name, place->name))
            return place->name;
    }
    return (struct slice){0};
}

static struct slice find_among(const struct slice *known, size_t count, struct slice name)
{
    for (size_t i = 0; i < count; i++) {
        if (may_be_read_as(name, known[i]))
            return known[i];
    }
    return (struct slice){0};
}

static struct slice find_credential_name(const struct policy *policy, secret_set bound,
                                         enum place_kind kind, struct slice name)
{
    struct slice found = {0};
    if (kind == PLACE_QUERY)
        found = find_among(credential_parameters, COUNT_OF(credential_parameters), name);
    if (kind == PLACE_QUERY && !found.length)
        found =
            find_among(credential_query_parameters, COUNT_OF(credential_query_parameters), name);
    if (!found.length)
        found = find_among_places(place_walk_begin(policy, bound, PLACE_QUERY), name);
    return found.length ? found
                        : find_among_places(place_walk_begin(policy, bound, PLACE_FORM), name);
}

static struct slice check_parameter(const struct policy *policy, secret_set bound,
                                    enum place_kind kind, struct slice parameter)
{
    struct slice name;
    struct slice value;
    slice_cut(parameter, '=', &name, &value);
    if (value.length == 0)
        return (struct slice){0};

    struct buffer decoded = {0};
    decode_percent(&decoded, name, true);
    /* PHP also ends a name at a NUL. */
    name = buffer_slice(&decoded);
    name = slice_trim(slice_take(name, slice_find(name, '\0')));
    struct slice found = find_credential_name(policy, bound, kind, name);
    buffer_free(&decoded);
    if (found.length && placeholder_find_escaped(policy, value, true) != NO_SECRET)
        return (struct slice){0};
    return found;
}

struct slice foreign_find_parameter(const struct policy *policy, secret_set bound,
                                    enum place_kind kind, struct slice parameters)
{
    struct slice found = {0};
    /* Some servers also split at semicolons, so both readings are checked. */
    for (struct slice group; !found.length && slice_next(&parameters, '&', &group);) {
        found = check_parameter(policy, bound, kind, group);
        group = slice_drop(group, slice_find(group, ';') + 1);
        for (struct slice piece; !found.length && slice_next(&group, ';', &piece);)
            found = check_parameter(policy, bound, kind, piece);
    }
    return found;
}

struct slice foreign_find_part(const struct policy *policy, secret_set bound, struct slice name)
{
    struct buffer decoded = {0};
    decode_percent(&decoded, name, false);
    name = buffer_slice(&decoded);
    name = slice_trim(slice_take(name, slice_find(name, '\0')));
    struct slice found = find_among(credential_parameters, COUNT_OF(credential_parameters), name);
    if (!found.length)
        found = find_credential_name(policy, bound, PLACE_FORM, name);
    buffer_free(&decoded);
    return found;
}
