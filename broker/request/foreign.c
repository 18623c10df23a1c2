#include "broker/foreign.h"

#include "lib/base/encoding.h"
#include "role/credential.h"

/* API keys, RFC 6750 section 2.3, and the presigned URLs of AWS, Google Cloud and Azure. */
static const struct slice credential_parameters[] = {
    SLICE_INIT("key"),
    SLICE_INIT("access_token"),
    SLICE_INIT("X-Amz-Credential"),
    SLICE_INIT("X-Amz-Signature"),
    SLICE_INIT("X-Amz-Security-Token"),
    SLICE_INIT("AWSAccessKeyId"),
    SLICE_INIT("Key-Pair-Id"),
    SLICE_INIT("X-Goog-Credential"),
    SLICE_INIT("X-Goog-Signature"),
    SLICE_INIT("GoogleAccessId"),
    SLICE_INIT("Signature"),
    SLICE_INIT("sig"),
};

bool foreign_is_refused(const struct policy *policy, secret_set bound)
{
    for (size_t i = 0; i < policy->secret_count; i++) {
        if (secret_set_has(bound, i) && policy->secrets[i].exclusive)
            return true;
    }
    return false;
}

struct slice foreign_find_field(const struct policy *policy, secret_set bound,
                                const struct http_fields *fields)
{
    for (size_t i = 0; i < fields->count; i++) {
        const struct http_field *field = &fields->items[i];
        if (field->value.length == 0 || !header_holds_credentials(policy, bound, field->name))
            continue;
        struct credential credential;
        credential_read(policy, field, &credential);
        bool ours = credential.secrets[0] != NO_SECRET || credential.secrets[1] != NO_SECRET;
        credential_free(&credential);
        if (!ours)
            return field->name;
    }
    return (struct slice){0};
}

/* PHP reads a dot or a space in a name as an underscore. */
static bool equal_as_php(struct slice name, struct slice known)
{
    bool equal = name.length == known.length;
    for (size_t i = 0; equal && i < name.length; i++)
        equal = known.data[i] == '_' ? slice_has(SLICE("_. "), name.data[i])
                                     : ascii_lower(name.data[i]) == ascii_lower(known.data[i]);
    return equal;
}

static struct slice check_parameter(const struct policy *policy, struct slice parameter)
{
    struct slice name;
    struct slice value;
    slice_cut(parameter, '=', &name, &value);
    if (value.length == 0 || placeholder_find(policy, value) != NO_SECRET)
        return (struct slice){0};

    struct buffer decoded = {0};
    decode_percent(&decoded, name, true);
    /* Rails, PHP and qs read key[] and key[0] as key. */
    name = buffer_slice(&decoded);
    name = slice_trim(slice_take(name, slice_find(name, '[')));
    struct slice found = {0};
    for (size_t i = 0; i < COUNT_OF(credential_parameters); i++) {
        if (equal_as_php(name, credential_parameters[i]))
            found = credential_parameters[i];
    }
    buffer_free(&decoded);
    return found;
}

struct slice foreign_find_parameter(const struct policy *policy, struct slice target)
{
    struct slice query = slice_drop(target, slice_find(target, '?') + 1);
    struct slice found = {0};
    /* Some servers also split at semicolons, so both readings are checked. */
    for (struct slice group; !found.length && slice_next(&query, '&', &group);) {
        found = check_parameter(policy, group);
        group = slice_drop(group, slice_find(group, ';') + 1);
        for (struct slice piece; !found.length && slice_next(&group, ';', &piece);)
            found = check_parameter(policy, piece);
    }
    return found;
}
