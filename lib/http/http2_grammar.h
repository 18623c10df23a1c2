/*
 * Which fields an HTTP/2 block may hold, and in what order (RFC 9113 sections 8.2 and 8.3).
 *
 * nghttp2 has such checks, but from version 1.67 a message that fails them ends its connection, and
 * with it every other exchange there. So they are turned off. In their place, this checks each
 * field as it arrives, http2_fields.h the whole head, and sequence.h the body's length.
 */
#pragma once

#include "lib/base/slice.h"

enum http2_block_kind {
    HTTP2_TRAILERS,
    HTTP2_REQUEST,
    HTTP2_REPLY,
};

/* Set `kind`, and leave the rest zero. */
struct http2_grammar {
    enum http2_block_kind kind;
    unsigned pseudo_fields_seen; /* a bit for each */
    bool has_regular_field;
};

/* False if the block's next field makes its message malformed. */
MUST_CHECK bool http2_grammar_accept(struct http2_grammar *grammar, struct slice name,
                                     struct slice value);
