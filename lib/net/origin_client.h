/* Connections to origins. The caller opens an exchange on a new one at once. */
#pragma once

#include "lib/net/pool.h"
#include "lib/net/stream.h"
#include "lib/net/timeouts.h"

/* Takes a stream that is ready for requests. */
struct origin_connection *http1_client_new(struct stream *stream, struct pool *pool,
                                           const struct timeouts *timeouts);

/* The connection leads to an upstream proxy that has the start of its one request already. */
void http1_client_forward(struct origin_connection *connection);

/* Takes a stream that has agreed on h2. */
struct origin_connection *http2_client_new(struct stream *stream, struct pool *pool,
                                           const struct timeouts *timeouts);
