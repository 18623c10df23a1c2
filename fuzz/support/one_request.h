/* The property that stands between a head from any source and request smuggling. */
#pragma once

#include "fuzz/fuzz.h"
#include "lib/http/http1_parser.h"
#include "lib/http/http1_writer.h"

/*
 * Written as HTTP/1.1, the head is refused or read whole, with the same target, host and framing.
 * It may be refused because llhttp knows fewer methods than a head can carry.
 */
static inline void require_one_request(const struct http_head *head)
{
    bool is_chunked = head->has_body && head->length == HTTP_LENGTH_UNKNOWN;
    struct buffer written = {0};
    http1_write_head(&written, head, is_chunked ? HTTP1_CHUNKED : HTTP1_PLAIN, HTTP1_PERSIST);
    struct slice text = buffer_slice(&written);
    PROPERTY(slice_search(text, SLICE("\r\n\r\n")) + SLICE("\r\n\r\n").length == text.length);

    struct http1_parser parser;
    struct http1_event event;
    http1_parser_init(&parser, &http1_requests);
    http1_parse(&parser, text, &event);
    if (event.kind != HTTP1_ERROR) {
        PROPERTY(event.kind == HTTP1_HEAD && event.consumed == text.length);
        PROPERTY(slice_equal(event.head.method, head->method));
        PROPERTY(slice_equal(event.head.target, head->target));
        PROPERTY(slice_equal(event.head.authority, head->authority));
        PROPERTY(event.head.has_body == head->has_body && event.head.length == head->length);
    }
    http1_parser_free(&parser);
    buffer_free(&written);
}
