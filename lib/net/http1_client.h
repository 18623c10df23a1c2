/*
 * HTTP/1.1 towards an origin, one exchange at a time. The connection puts itself into the pool
 * between exchanges, and frees itself when it cannot be used again.
 *
 * It closes an exchange with connect-failed exactly when the origin hung up without sending a byte,
 * or upstream.proxy asked for a login.
 */
#pragma once

#include "lib/net/pool.h"
#include "lib/net/stream.h"
#include "lib/net/timeouts.h"

/* Takes a stream that is ready for requests. The caller opens an exchange on it at once. */
struct origin_connection *http1_client_new(struct stream *stream, struct pool *pool,
                                           const struct timeouts *timeouts);

/* The connection leads to an upstream proxy that has the start of its one request already. */
void http1_client_forward(struct origin_connection *connection);
