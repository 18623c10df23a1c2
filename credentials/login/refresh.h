/*
 * The token helper's work for a stored login, and the only place where one is refreshed. All
 * instances share the stored access token. Whoever finds it due takes the login's lock and looks
 * again, so each refresh token is sent once.
 */
#pragma once

#include "credentials/token/credential_source.h"
#include "credentials/token/fetcher.h"

/*
 * Returns in a child with a session of its own, whose exit status this process then takes. Neither
 * the supervisor's end nor its timeout reaches that child, so a refresh that has begun is saved.
 */
MUST_CHECK bool login_detach(struct error *error);

/* Fills `access` and `lifetime`. `rejected` is the fingerprint of a token that got a 401, or "". */
MUST_CHECK bool login_obtain(const struct credential_source *source, const char *rejected,
                             struct token_fetcher *fetcher, struct tokens *tokens,
                             struct error *error);
