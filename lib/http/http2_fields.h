/*
 * Between HTTP/2's field blocks and our heads. No I/O. Each field has passed http2_grammar.h by the
 * time it is added here, and what comes out is valid in the sense of message.h, so nothing in it
 * can become a second message on an HTTP/1.1 connection.
 */
#pragma once

#include <nghttp2/nghttp2.h>

#include "lib/http/end.h"
#include "lib/http/http2_grammar.h"

/* One block as it arrives. {0} is empty. */
struct http2_block {
    struct http2_grammar grammar;
    struct arena arena;
    struct http_head head;
    size_t capacity; /* of the head's fields */
    size_t size;
    struct slice scheme;
    bool is_too_large;
};

void http2_block_add(struct http2_block *block, struct slice name, struct slice value);
void http2_block_free(struct http2_block *block);

/* Each completes `block->head`, or gives the failure. `is_last` is the END_STREAM flag. */
MUST_CHECK struct failure http2_block_read_request(struct http2_block *block, bool is_last);
MUST_CHECK bool http2_block_read_reply(struct http2_block *block, bool is_last, bool answers_head);
MUST_CHECK bool http2_block_read_trailers(struct http2_block *block);

/* A block to send. It points into the head and into `arena`. */
struct http2_list {
    nghttp2_nv *items;
    size_t count;
};

struct http2_list http2_list_head(const struct http_head *head, struct arena *arena);
struct http2_list http2_list_trailers(const struct http_fields *trailers, struct arena *arena);
