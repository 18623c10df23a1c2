/* The request that asks a token endpoint for a token, for each kind of grant. No I/O. */
#pragma once

#include <time.h>

#include "policy/token_recipe.h"

/* A POST. {0} is empty. */
struct grant_request {
    struct buffer url;
    struct buffer authorization; /* may be empty */
    struct buffer body;          /* JSON for GitHub, else a form */
};

/* `client_secret` is only for a refresh token, and may be empty. Free the request either way. */
MUST_CHECK bool grant_request_make(const struct token_recipe *recipe, struct slice credential,
                                   struct slice client_secret, time_t now,
                                   struct grant_request *request, struct error *error);
void grant_request_free(struct grant_request *request);
