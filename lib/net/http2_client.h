/*
 * HTTP/2 towards an origin. The connection is in the pool whenever it has room for another stream,
 * and frees itself when it ends.
 */
#pragma once

#include "lib/net/pool.h"
#include "lib/net/stream.h"
#include "lib/net/timeouts.h"

/* Takes a stream that has agreed on h2. The caller opens an exchange on it at once. */
struct origin_connection *http2_client_new(struct stream *stream, struct pool *pool,
                                           const struct timeouts *timeouts);
