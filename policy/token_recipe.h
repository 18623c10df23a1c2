/* How a secret's long-lived credential is traded for tokens, as the policy says. */
#pragma once

#include "lib/url/url.h"

enum token_grant {
    GRANT_CLIENT_CREDENTIALS, /* the credential is the client's secret */
    GRANT_REFRESH_TOKEN,      /* it is the refresh token */
    GRANT_GITHUB_APP,         /* it is the App's private key */
    GRANT_GOOGLE,             /* it is a service account's JSON key file */
    GRANT_LOGIN,              /* it is a stored login, which has the rest of the recipe */
};

struct token_permission {
    struct slice name;
    struct slice level;
};

/* What a grant does not use, or the policy leaves out, is empty. */
struct token_recipe {
    enum token_grant grant;
    struct slice url;    /* where the request goes; Google's key file names its own */
    struct slice client; /* OAuth's client_id, or the App's id */
    struct slice scopes; /* with spaces between them */
    struct slice audience;
    const struct slice *resources;
    size_t resource_count;
    struct slice subject;
    bool secret_in_body; /* rather than in Basic authentication */

    const struct slice *repositories;
    size_t repository_count;
    const struct token_permission *permissions;
    size_t permission_count;
};

/* Only an https URL with no fragment will do (RFC 6749 section 3.2). */
MUST_CHECK static inline bool token_url_parse(struct slice text, struct url *url)
{
    return url_parse(text, url) == REFUSAL_NONE && url->destination.scheme == SCHEME_HTTPS &&
           url->fragment.length == 0;
}
