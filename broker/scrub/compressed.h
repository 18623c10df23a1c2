/*
 * Forwards a compressed body unchanged, for as long as a decoded copy shows no secret. Bytes go out
 * only once all that they decode to is known to be clean. Memory is constant, and a call decodes at
 * most 1,032 times its input, which is the most that deflate can do.
 *
 * Each call gives {0}, or the failure with which the caller must end the exchange.
 */
#pragma once

#include "broker/scrub/scrubber.h"
#include "lib/http/end.h"

enum coding {
    CODING_IDENTITY,
    CODING_GZIP,
    CODING_DEFLATE, /* with or without the zlib wrapper */
    CODING_UNREADABLE,
};

struct compressed;

/* For gzip or deflate. The pointers must outlive it. */
ALLOCATES struct compressed *compressed_new(enum coding coding, const struct scrubber *scrubber,
                                            struct scrub_hits *hits, struct http_end *client);
MUST_CHECK struct failure compressed_write(struct compressed *body, struct slice data);
MUST_CHECK struct failure compressed_finish(struct compressed *body);
/* Takes null. */
void compressed_free(struct compressed *body);
