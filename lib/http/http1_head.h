/* Private to the HTTP/1 parser: what a head means, once llhttp has accepted its syntax. */
#pragma once

#include "lib/http/http1_parser.h"

/*
 * Each completes a head event that has only its fields, and drops the hop-by-hop ones. `start_line`
 * has no line end. The result is null, or a fixed clause on why the head is malformed.
 */
MUST_CHECK const char *http1_head_read_request(const struct http1_parser *parser,
                                               struct slice start_line, struct http1_event *event,
                                               bool *is_chunked);
MUST_CHECK const char *http1_head_read_reply(const struct http1_parser *parser,
                                             struct slice start_line, struct http1_event *event,
                                             bool *is_chunked);

/* Whether the target of a request line, however malformed, has an @ in its authority. */
bool http1_head_has_userinfo(struct slice start_line);
