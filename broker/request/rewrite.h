/*
 * Makes the request that the origin gets from the one that the agent sent: refuses foreign keys,
 * and puts secrets where their placeholders are. No I/O.
 */
#pragma once

#include "config/decision.h"
#include "lib/http/end.h"

/* Of a body that has to be read whole. */
#define REWRITE_BODY_LIMIT ((size_t)1024 * 1024)

struct rewrite {
    const struct policy *policy;
    const struct destination *destination;
    const struct decision *decision;
    const struct slice *values; /* by the secret's index */
    struct arena *arena;        /* for new text, and for a failure's detail */
    secret_set swapped;         /* the result: the secrets that went in */
};

/* Whether any secret bound to the host claims it for itself. */
bool rewrite_is_exclusive(const struct rewrite *rewrite);

/* Whether rewrite_request() has to see this request's body. */
bool rewrite_needs_body(const struct rewrite *rewrite, const struct http_head *head);

/*
 * Changes the head in place. `body` is null unless it was needed; then it may be replaced, and the
 * caller corrects the length. With empty values this still says which secrets would go in.
 */
MUST_CHECK struct failure rewrite_request(struct rewrite *rewrite, struct http_head *head,
                                          struct slice *body);
MUST_CHECK struct failure rewrite_trailers(struct rewrite *rewrite, struct http_fields *trailers);
