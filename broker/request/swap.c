/* Puts secrets into header fields. No I/O. */
#include "broker/request/place.h"
#include "lib/base/encoding.h"

static struct slice write_credential(struct rewrite *rewrite, const struct credential *credential)
{
    struct buffer value = {0};
    buffer_append(&value, credential->prefix);
    if (credential->is_basic) {
        struct buffer pair = {0};
        buffer_append(&pair, credential->parts[0]);
        /* A secret of the form USER:PASSWORD has its placeholder in both halves. */
        if (credential->secrets[0] != credential->secrets[1] ||
            !slice_has(credential->parts[0], ':')) {
            buffer_put_u8(&pair, ':');
            buffer_append(&pair, credential->parts[1]);
        }
        encode_base64(&value, buffer_slice(&pair));
        buffer_free(&pair);
    } else {
        buffer_append(&value, credential->parts[0]);
    }
    return place_keep(rewrite, &value);
}

static void swap_field(struct rewrite *rewrite, struct http_field *field)
{
    bool changed = false;
    struct credential credential;
    credential_read(rewrite->policy, field, &credential);
    for (size_t part = 0; part < credential.part_count; part++) {
        size_t index = credential.secrets[part];
        if (secret_set_has(rewrite->decision->usable, index) &&
            secret_goes_in_header(&rewrite->policy->secrets[index], field->name)) {
            credential.parts[part] = place_use_secret(rewrite, index);
            changed = true;
        }
    }
    if (changed)
        field->value = write_credential(rewrite, &credential);
    credential_free(&credential);
}

void swap_headers(struct rewrite *rewrite, struct http_fields *fields)
{
    for (size_t i = 0; rewrite->decision->usable && i < fields->count; i++)
        swap_field(rewrite, &fields->items[i]);
}
