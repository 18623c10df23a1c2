/* Judging a URL offline, as the proxy would judge a client's request for it. */
#pragma once

#include "lib/url/url.h"
#include "policy/operation.h"

#define URL_LIMIT ((size_t)64 * 1024) /* the cap on a request's head */

struct url_answer {
    struct url url;
    struct buffer target;                 /* in origin form */
    struct request request;               /* its destination is null if the URL could not be read */
    const struct session_target *account; /* the rule that an ssh:// URL falls under, or null */
    struct decision decision;
};

/*
 * `request` gives the method, which may be WEBSOCKET, and the flags; the URL gives the rest. The
 * answer starts as {0}, may be used again, and points into itself, `text` and the policy. The
 * caller frees its target.
 */
void policy_decide_url(const struct policy *policy, struct slice text, struct request request,
                       struct url_answer *answer);

/* Takes back an allowing decision if the host may not be dialled at `address`, which may be unset.
 */
void url_answer_guard(const struct policy *policy, const struct address *address,
                      struct url_answer *answer);

/* Judges again as if the request had this operation. For git, the URL may be the repository's. */
void url_answer_add_operation(const struct policy *policy, struct operation operation,
                              struct url_answer *answer);
