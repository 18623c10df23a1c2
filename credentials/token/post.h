/* One request to a token endpoint, from a process that this call confines for good. */
#pragma once

#include "credentials/token/grant.h"
#include "credentials/token/reply.h"
#include "policy/policy.h"

/*
 * The resolver, the address guard and the roots are the policy's. A redirect is a failure. Fills
 * `tokens` as token_reply_read() does.
 */
MUST_CHECK bool post_confined(const struct policy *policy, enum token_grant grant,
                              const struct grant_request *request, struct tokens *tokens,
                              struct error *error);
