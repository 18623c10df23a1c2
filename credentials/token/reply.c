#include "credentials/token/reply.h"

#include "credentials/token/json.h"
#include "lib/base/memory.h"

enum {
    GITHUB_LIFETIME = 60 * 60,
};

/* RFC 6749 appendix A.12 and A.17. */
/* RFC 6749 sections 4.1.2.1 and 5.2, and RFC 8707. Any other text could be an echo of the
 * credential. */
static bool describe_refusal(unsigned status, const json_t *reply, struct error *error)
{
    static const char *const codes[] = {
        "invalid_request",         "invalid_client", "invalid_grant", "unauthorized_client",
        "unsupported_grant_type",  "invalid_scope",  "access_denied", "server_error",
        "temporarily_unavailable", "invalid_target",
    };
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        if (slice_is(member_text(reply, "error"), codes[i]))
            return error_set(error, "answered %u (%s)", status, codes[i]);
    }
    return error_set(error, "answered %u with no usable token", status);
}

/* Some servers send the number as a string. Gives 0 for what is not a number. */
static double oauth_lifetime(const json_t *reply, enum token_grant grant)
{
    const json_t *value = json_object_get(reply, "expires_in");
    uint64_t seconds = 0;
    if (!value || json_is_null(value))
        return grant == GRANT_LOGIN ? TOKEN_LIFETIME_LIMIT : TOKEN_LIFETIME_DEFAULT;
    if (slice_to_number(slice_of(json_string_value(value)), INT64_MAX, &seconds))
        return (double)seconds;
    return json_number_value(value);
}

/* The time is by GitHub's clock, so one that is behind here must not stretch the hour. */
static double github_lifetime(const json_t *reply, time_t now)
{
    struct slice text = member_text(reply, "expires_at");
    struct tm expiry = {0};
    const char *rest = text.length ? strptime(text.data, "%Y-%m-%dT%H:%M:%SZ", &expiry) : NULL;
    if (!rest || *rest)
        return TOKEN_LIFETIME_DEFAULT;
    double seconds = difftime(timegm(&expiry), now);
    return seconds < GITHUB_LIFETIME ? seconds : GITHUB_LIFETIME;
}

/* RFC 6749 section 5.1. */
bool token_reply_read(enum token_grant grant, unsigned status, struct slice body, time_t now,
                      struct tokens *tokens, struct error *error)
{
    json_auto_t *reply = parse_wiped_json(body);
    if (status < 200 || status > 299)
        return describe_refusal(status, reply, error);
    struct slice refresh = member_text(reply, "refresh_token");
    if ((grant == GRANT_REFRESH_TOKEN || grant == GRANT_LOGIN) && refresh.length) {
        if (!token_is_valid(refresh))
            return error_set(error, "gave a malformed refresh token");
        buffer_append(&tokens->refresh, refresh);
    }

    bool is_github = grant == GRANT_GITHUB_APP;
    struct slice access = member_text(reply, is_github ? "token" : "access_token");
    if (!token_is_valid(access))
        return describe_refusal(status, reply, error);
    double seconds = is_github ? github_lifetime(reply, now) : oauth_lifetime(reply, grant);
    if (seconds < 1)
        return error_set(error, "gave a token with no time left");
    tokens->lifetime = seconds < TOKEN_LIFETIME_LIMIT ? (uint32_t)seconds : TOKEN_LIFETIME_LIMIT;
    buffer_append(&tokens->access, access);
    return true;
}

/* RFC 9110 section 10.2.3. */
uint32_t token_retry_after(struct slice value, time_t now)
{
    uint64_t seconds = 0;
    if (!slice_to_number(value, INT64_MAX, &seconds)) {
        char text[64];
        struct tm date = {0};
        slice_to_string(value, text, sizeof text);
        const char *rest = strptime(text, "%a, %d %b %Y %H:%M:%S GMT", &date);
        time_t then = rest && !*rest ? timegm(&date) : now;
        seconds = then > now ? (uint64_t)(then - now) : 0;
    }
    return seconds < TOKEN_RETRY_LIMIT ? (uint32_t)seconds : TOKEN_RETRY_LIMIT;
}

void tokens_free(struct tokens *tokens)
{
    buffer_free(&tokens->access);
    buffer_free(&tokens->refresh);
}
