/* Writes valid messages (see message.h) as HTTP/1.1. Framing is always written anew. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/http/message.h"

enum http1_framing {
    HTTP1_PLAIN,   /* no body, a declared length, or a body that the close ends */
    HTTP1_CHUNKED, /* only for a body of unknown length */
};

/* What a head says about its connection. */
enum http1_connection {
    HTTP1_PERSIST,
    HTTP1_PERSIST_1_0, /* says keep-alive, which an HTTP/1.0 client needs to hear */
    HTTP1_CLOSE,
};

/* Writes a request if the status is 0, else a reply. */
void http1_write_head(struct buffer *output, const struct http_head *head,
                      enum http1_framing framing, enum http1_connection connection);
/* The same, where another has written the request line, Host and Connection. */
void http1_write_rest_of_request(struct buffer *output, const struct http_head *head,
                                 enum http1_framing framing);
/* Empty data writes nothing. */
void http1_write_data(struct buffer *output, enum http1_framing framing, struct slice data);
/* What goes before and after data, not empty, that the caller writes in its own way. */
void http1_begin_data(struct buffer *output, enum http1_framing framing, size_t length);
void http1_end_data(struct buffer *output, enum http1_framing framing);
/* Trailers may be null, and only chunked framing can carry them. */
void http1_write_end(struct buffer *output, enum http1_framing framing,
                     const struct http_fields *trailers);
