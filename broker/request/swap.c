/* Puts secrets into header fields. No I/O. */
#include "broker/request/place.h"
#include "lib/base/encoding.h"
#include "policy/login.h"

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

/* A page's GET may have no Origin. Node's fetch() sends Sec-Fetch-Mode, but not this. */
static bool is_from_browser(const struct http_fields *fields)
{
    struct slice value;
    return http_fields_count(fields, SLICE("Origin"), &value) ||
           http_fields_count(fields, SLICE("Sec-Fetch-Site"), &value);
}

/*
 * Each MCP client keeps logins in a file of its own, under the name that the user gave the server,
 * so none can be handed a placeholder. A web page's request gets no login.
 */
static void add_mcp_login(struct rewrite *rewrite, struct http_fields *fields)
{
    for (secret_set rest = policy_own_secrets(rewrite->policy, rewrite->decision->usable); rest;
         rest &= rest - 1) {
        const struct secret *secret = &rewrite->policy->secrets[__builtin_ctzll(rest)];
        if (secret->token && is_mcp_login_name(secret->store_name) &&
            !http_fields_find(fields, FIELD_AUTHORIZATION) && !is_from_browser(fields))
            http_fields_set(fields, SLICE("Authorization"),
                            slice_of(arena_format(rewrite->arena, "Bearer %.*s",
                                                  SLICE_PRINT(secret->placeholder))),
                            rewrite->arena);
    }
}

void swap_headers(struct rewrite *rewrite, struct http_fields *fields)
{
    add_mcp_login(rewrite, fields);
    for (size_t i = 0; rewrite->decision->usable && i < fields->count; i++)
        swap_field(rewrite, &fields->items[i]);
}
