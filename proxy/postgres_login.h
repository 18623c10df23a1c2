/*
 * A "direct" Postgres client: one that knows no proxies, and takes the proxy's own port for its
 * server. Its password is the placeholder, which names the secret, and under --tickets a colon and
 * the ticket. All that is read here only finds the route; the session reads it again.
 */
#pragma once

#include "proxy/route.h"
#include "worker/worker.h"

enum postgres_login_result {
    POSTGRES_LOGIN_INCOMPLETE,
    POSTGRES_LOGIN_ROUTED,   /* the input still has its startup message and its password */
    POSTGRES_LOGIN_FINISHED, /* it was a cancellation, or has been refused and recorded */
};

/* `has_asked` starts as false. */
enum postgres_login_result postgres_login_advance(struct worker *worker, struct stream *client,
                                                  struct route *route, bool *has_asked);
