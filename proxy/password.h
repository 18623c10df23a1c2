/*
 * The proxy password, which under --tickets says whose a connection is. The user name is never
 * looked at. A ticket that is refused leaves the route as it was, and a record.
 */
#pragma once

#include "proxy/route.h"
#include "worker/worker.h"

/* Whether the client must show a ticket before it names a destination. */
static inline bool password_is_needed(const struct worker *worker, const struct route *route)
{
    return worker->ticket_cache.verifier && route->kind == ROUTE_PROXY;
}

/* Takes the value of Proxy-Authorization. If it is refused, `client` gets the 407. */
MUST_CHECK bool password_admit_request(struct worker *worker, struct route *route,
                                       struct slice credentials, struct http_end *client,
                                       struct http_head *head);
MUST_CHECK bool password_admit_socks(struct worker *worker, struct route *route,
                                     struct slice password);
