#include "policy/login.h"

#include <sodium.h>

#define PREFIX "KEYHOLE_LOGIN_"

enum {
    SPELT_LIMIT = 48, /* of a service, in a name */
};

void login_write_name(struct slice service, struct buffer *name)
{
    buffer_append(name, SLICE(PREFIX));
    struct slice spelt = slice_take(slice_before(service, '/'), SPELT_LIMIT);
    for (size_t i = 0; i < spelt.length; i++) {
        char c = ascii_lower(spelt.data[i]);
        buffer_put_u8(name, (uint8_t)(ascii_is_letter(c)  ? c - 'a' + 'A'
                                      : ascii_is_digit(c) ? c
                                                          : '_'));
    }
    /* Without this, a-b.example would get the login of a.b.example. */
    if (!slice_is_alphanumeric(service, ""))
        buffer_printf(name, "_%s", token_fingerprint(service).text);
}

bool is_login_name(struct slice store_name)
{
    return slice_starts_with(store_name, SLICE(PREFIX));
}

bool is_mcp_login_name(struct slice store_name)
{
    return slice_starts_with(store_name, SLICE(PREFIX "MCP_"));
}

bool login_profile_is_valid(struct login_profile profile)
{
    return profile.claims.length && slice_is_alphanumeric(profile.claims, "-_") &&
           slice_is_alphanumeric(profile.account, "-_");
}

void login_profile_encode(struct login_profile profile, struct buffer *text)
{
    buffer_printf(text, "1 %.*s %.*s\n", SLICE_PRINT(profile.account), SLICE_PRINT(profile.claims));
}

bool login_profile_decode(struct slice text, struct login_profile *profile)
{
    return slice_starts_with(text, SLICE("1 ")) &&
           slice_cut(slice_without_suffix(slice_drop(text, 2), SLICE("\n")), ' ', &profile->account,
                     &profile->claims) &&
           login_profile_is_valid(*profile);
}

struct token_fingerprint token_fingerprint(struct slice token)
{
    struct token_fingerprint fingerprint;
    uint8_t digest[crypto_generichash_BYTES];
    crypto_generichash(digest, sizeof digest, (const uint8_t *)token.data, token.length, NULL, 0);
    sodium_bin2hex(fingerprint.text, sizeof fingerprint.text, digest, sizeof fingerprint.text / 2);
    return fingerprint;
}
