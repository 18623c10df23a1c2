#include "credentials/login/format.h"

#include <inttypes.h>

#include "credentials/token/reply.h"
#include "lib/base/memory.h"

#define FIRST_LINE "keyhole-login 1"

static const struct text {
    const char *name;
    size_t offset;
} texts[] = {
    {"access_token", offsetof(struct login, access_token)},
    {"refresh_token", offsetof(struct login, refresh_token)},
    {"token_url", offsetof(struct login, token_url)},
    {"client_id", offsetof(struct login, client_id)},
    {"client_secret", offsetof(struct login, client_secret)},
    {"auth", offsetof(struct login, auth)},
    {"resource", offsetof(struct login, resource)},
};

static struct slice *member(const struct login *login, const struct text *text)
{
    return (struct slice *)(void *)((char *)login + text->offset);
}

bool login_is_valid(const struct login *login)
{
    for (const struct text *text = texts; text < texts + COUNT_OF(texts); text++) {
        if (member(login, text)->length && !token_is_valid(*member(login, text)))
            return false;
    }
    struct url url;
    return login->refresh_at <= login->expires_at &&
           (login->refresh_token.length ? token_url_parse(login->token_url, &url)
                                        : login->access_token.length > 0);
}

void login_encode(const struct login *login, struct buffer *text)
{
    buffer_printf(text, FIRST_LINE "\nrefresh_at %" PRIu64 "\nexpires_at %" PRIu64,
                  login->refresh_at, login->expires_at);
    for (const struct text *each = texts; each < texts + COUNT_OF(texts); each++) {
        if (member(login, each)->length) {
            buffer_printf(text, "\n%s ", each->name);
            buffer_append(text, *member(login, each));
        }
    }
}

static bool decode_line(struct slice line, struct login *login)
{
    struct slice name;
    struct slice value;
    slice_cut(line, ' ', &name, &value);
    for (const struct text *text = texts; text < texts + COUNT_OF(texts); text++) {
        if (slice_is(name, text->name)) {
            *member(login, text) = value;
            return true;
        }
    }
    if (slice_is(name, "refresh_at"))
        return slice_to_number(value, INT64_MAX, &login->refresh_at);
    return slice_is(name, "expires_at") && slice_to_number(value, INT64_MAX, &login->expires_at);
}

bool login_decode(struct slice text, struct login *login, struct error *error)
{
    *login = (struct login){0};
    struct slice line;
    bool ok = slice_next(&text, '\n', &line) && slice_is(line, FIRST_LINE);
    while (ok && slice_next(&text, '\n', &line))
        ok = decode_line(line, login);
    return (ok && login_is_valid(login)) ||
           error_set(error, "it is not a login that this keyhole can read; use `keyhole login`");
}

void login_set_lifetime(struct login *login, time_t now, uint32_t seconds)
{
    login->refresh_at = (uint64_t)now + seconds - seconds / 4;
    login->expires_at = (uint64_t)now + seconds;
}
