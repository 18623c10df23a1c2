#include "broker/swap.h"

#include "lib/base/encoding.h"
#include "role/credential.h"

static struct slice write_credential(const struct credential *credential, struct arena *arena)
{
    struct buffer value = {0};
    buffer_append(&value, credential->prefix);
    if (credential->is_basic) {
        struct buffer pair = {0};
        buffer_append(&pair, credential->parts[0]);
        buffer_put_u8(&pair, ':');
        buffer_append(&pair, credential->parts[1]);
        encode_base64(&value, buffer_slice(&pair));
        buffer_free(&pair);
    } else {
        buffer_append(&value, credential->parts[0]);
    }
    struct slice kept = arena_copy(arena, buffer_slice(&value));
    buffer_free(&value);
    return kept;
}

static secret_set swap_field(const struct policy *policy, const struct vault *vault,
                             secret_set usable, struct http_field *field, struct arena *arena)
{
    secret_set swapped = 0;
    struct credential credential;
    credential_read(policy, field, &credential);
    for (size_t part = 0; part < credential.part_count; part++) {
        size_t index = credential.secrets[part];
        if (secret_set_has(usable, index) &&
            secret_goes_in_header(&policy->secrets[index], field->name)) {
            credential.parts[part] = vault_value(vault, index);
            swapped |= (secret_set)1 << index;
        }
    }
    if (swapped)
        field->value = write_credential(&credential, arena);
    credential_free(&credential);
    return swapped;
}

secret_set swap_headers(const struct policy *policy, const struct vault *vault, secret_set usable,
                        struct http_fields *fields, struct arena *arena)
{
    secret_set swapped = 0;
    for (size_t i = 0; usable && i < fields->count; i++)
        swapped |= swap_field(policy, vault, usable, &fields->items[i], arena);
    return swapped;
}
