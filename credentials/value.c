#include "credentials/value.h"

#include <errno.h>

#include "credentials/aws.h"
#include "credentials/pasted_key.h"
#include "lib/base/file.h"
#include "lib/http/message.h"

enum {
    TOKEN_MARGIN = 30 * 1000, /* for the request's way to the origin */
    TOKEN_SECONDS_LIMIT = 366 * 24 * 60 * 60,
};

static bool take_token_lifetime(struct slice *text, struct lifetime *lifetime, struct error *error)
{
    struct slice line;
    uint64_t seconds = 0;
    if (!slice_cut(*text, '\n', &line, text) ||
        !slice_to_number(line, TOKEN_SECONDS_LIMIT, &seconds))
        return error_set(error, "the token came without its lifetime");
    uint64_t whole = seconds * 1000;
    lifetime->refresh = whole / 4 * 3;
    lifetime->expiry = whole - size_min(whole / 10, TOKEN_MARGIN);
    return true;
}

static bool check(struct slice value, struct error *error)
{
    if (value.length == 0)
        return error_set(error, "it is empty");
    if (value.length > SECRET_LIMIT)
        return error_set(error, "it is longer than %zu bytes", SECRET_LIMIT);
    return http_is_field_value(value) ||
           error_set(error, "it must be one line, with no control character");
}

bool value_parse(const struct secret *secret, struct slice text, struct buffer *value,
                 struct lifetime *lifetime, struct error *error)
{
    *lifetime = secret->source == SOURCE_COMMAND ? (struct lifetime){secret->ttl, secret->ttl}
                                                 : LIFETIME_OF_A_FILE;
    if (secret->token && !take_token_lifetime(&text, lifetime, error))
        return false;
    text = pasted_key_trim(text);
    /* `secret set` has judged a stored value, or was told not to. */
    bool is_pasted = secret->source != SOURCE_STORE && !secret->token;
    const char *doubt = is_pasted ? pasted_key_doubt(text, secret->name) : NULL;
    if (doubt)
        return error_set(error, "%s", doubt);
    if (!secret->aws)
        buffer_append(value, text);
    else if (!aws_credentials_normalise(text, value, error))
        return false;
    return check(buffer_slice(value), error);
}

bool value_read(const struct secret *secret, int descriptor, struct buffer *value,
                struct lifetime *lifetime, struct error *error)
{
    SCOPED(buffer_free) struct buffer text = {0};
    /* A helper has ended by now, but something that it started may keep its pipe open. */
    return (descriptor_read_all(descriptor, 2 * SECRET_LIMIT, &text, error) || errno == EAGAIN) &&
           value_parse(secret, buffer_slice(&text), value, lifetime, error);
}
