/* Drives a parser as a connection would, for the tests of the HTTP/1.1 codec. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/http/http1_parser.h"

enum reading {
    REQUESTS,
    REPLIES,
    REPLIES_TO_HEAD,
};

/*
 * Gives the parser `first` bytes and then `step` at a time, and adds its events as text:
 *
 *     [POST /x @host 1.0 close body length=2|Name=value]ab[end|Trailer=value]
 *
 * An error is "[STATUS CODE]", and input that is left over is "[left N]". Fails the test if an
 * accepted head or trailer section does not pass the checks of message.h.
 */
void transcribe(struct buffer *output, enum reading reading, struct slice input, size_t first,
                size_t step);

/* The same sequence from the same seed everywhere. */
size_t seeded_below(uint64_t *seed, size_t limit);
