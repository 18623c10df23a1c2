#include "credentials/login/exchange.h"

#include <sodium.h>

#include "credentials/login/format.h"
#include "credentials/store/store.h"
#include "credentials/token/reply.h"
#include "lib/base/arena.h"
#include "lib/base/encoding.h"
#include "lib/http/json_text.h"
#include "policy/login.h"

static struct slice decode_form_text(struct slice text, struct arena *arena)
{
    SCOPED(buffer_free) struct buffer decoded = {0};
    decode_percent(&decoded, text, true);
    return arena_copy(arena, buffer_slice(&decoded));
}

/* Empty if it is absent or repeated. */
static struct slice member(struct slice object, const char *name)
{
    struct slice value;
    return json_text_pick(object, &name, 1, &value) ? value : (struct slice){0};
}

/* A string's text, or a whole number's digits. Empty for any other value. */
static struct slice text_of(struct slice value, struct arena *arena)
{
    SCOPED(buffer_free) struct buffer text = {0};
    uint64_t number = 0;
    if (slice_to_number(value, UINT64_MAX, &number))
        return value;
    return json_text_decode(value, &text) ? arena_copy(arena, buffer_slice(&text))
                                          : (struct slice){0};
}

/* Empty if it is absent. */
static struct slice parameter(struct slice body, const char *name, struct arena *arena)
{
    struct slice object = json_text_check(body, JSON_STRINGS_VALID);
    if (object.length)
        return text_of(member(object, name), arena);
    for (struct slice pair, key, text; slice_next(&body, '&', &pair);) {
        if (slice_cut(pair, '=', &key, &text) && slice_is(key, name))
            return decode_form_text(slice_before(slice_before(text, '\r'), '\n'), arena);
    }
    return (struct slice){0};
}

/* RFC 6749 sections 4.1.3 and 6, and RFC 8628 section 3.4. */
enum login_step login_step_of(struct slice request)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct slice grant = parameter(request, "grant_type", &arena);
    if (slice_is(grant, "authorization_code") ||
        slice_is(grant, "urn:ietf:params:oauth:grant-type:device_code"))
        return LOGIN_GRANT;
    return slice_is(grant, "refresh_token") ? LOGIN_REFRESH : LOGIN_OTHER;
}

/* RFC 6749 section 2.3.1. */
static void read_client(const struct login_exchange *exchange, struct login *login,
                        struct arena *arena)
{
    SCOPED(buffer_free) struct buffer pair = {0};
    struct slice scheme;
    struct slice text;
    struct slice id;
    struct slice secret;
    if (slice_cut(exchange->authorization, ' ', &scheme, &text) &&
        slice_equal_fold(scheme, SLICE("Basic")) && decode_base64(&pair, text) &&
        slice_cut(buffer_slice(&pair), ':', &id, &secret)) {
        login->client_id = decode_form_text(id, arena);
        login->client_secret = decode_form_text(secret, arena);
        login->auth = SLICE("basic");
    } else {
        login->client_id = parameter(exchange->request, "client_id", arena);
        login->client_secret = parameter(exchange->request, "client_secret", arena);
    }
}

/* An id token is no credential without its signature. Codex sends the account with each call. */
static void write_profile(struct slice id_token, struct buffer *text, struct arena *arena)
{
    struct slice claims = slice_before(slice_drop(id_token, slice_find(id_token, '.') + 1), '.');
    if (!claims.length)
        return;
    uint8_t *decoded = arena_array(arena, claims.length, 1);
    size_t length = 0;
    if (sodium_base642bin(decoded, claims.length, claims.data, claims.length, NULL, &length, NULL,
                          sodium_base64_VARIANT_URLSAFE_NO_PADDING) != 0)
        return;
    struct slice object = json_text_check(slice_bytes(decoded, length), JSON_STRINGS_VALID);
    struct slice account =
        member(member(object, "https://api.openai.com/auth"), "chatgpt_account_id");
    struct login_profile profile = {text_of(account, arena), claims};
    if (object.length && id_token.length <= TOKEN_LENGTH_LIMIT && login_profile_is_valid(profile))
        login_profile_encode(profile, text);
}

bool login_from_exchange(const struct login_exchange *exchange, time_t now, struct buffer *text,
                         struct buffer *profile)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct login login = {.access_token = parameter(exchange->reply, "access_token", &arena),
                          .refresh_token = parameter(exchange->reply, "refresh_token", &arena)};
    if (!login.access_token.length)
        return true;
    if (login.refresh_token.length) {
        uint64_t seconds = 0;
        if (!slice_to_number(parameter(exchange->reply, "expires_in", &arena), TOKEN_LIFETIME_LIMIT,
                             &seconds))
            seconds = TOKEN_LIFETIME_LIMIT;
        login_set_lifetime(&login, now, (uint32_t)seconds);
        login.token_url = exchange->url;
        login.resource = parameter(exchange->request, "resource", &arena);
        read_client(exchange, &login, &arena);
    }
    if (!login_is_valid(&login))
        return false;
    login_encode(&login, text);
    write_profile(parameter(exchange->reply, "id_token", &arena), profile, &arena);
    return buffer_length(text) <= STORE_VALUE_LIMIT;
}
