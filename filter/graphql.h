/*
 * Enforces graphql_read_only. It is the last step before the origin in either child process, so it
 * judges the very bytes that are sent, and the broker does not rely on the proxy for it.
 */
#pragma once

#include "filter/exchange.h"

/* Room for a pull request whose description is as long as GitHub allows, all of it escaped. */
#define GRAPHQL_BODY_LIMIT ((size_t)512 * 1024)

enum graphql_step {
    GRAPHQL_STEP_FORWARD,   /* the request is for no such endpoint */
    GRAPHQL_STEP_READ_BODY, /* hold it whole, and ask graphql_check_body() */
    GRAPHQL_STEP_ENDED,
};

MUST_CHECK enum graphql_step graphql_check_head(struct exchange *exchange,
                                                const struct http_head *head);
/* Ends the exchange if it refuses. */
MUST_CHECK bool graphql_check_body(struct exchange *exchange, struct slice body);
