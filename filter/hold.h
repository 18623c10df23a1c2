/*
 * Keeps a request back while a filter waits, or reads its body whole. Forwarding the held head
 * sends the rest after it. The body is charged to the tenant's memory.
 */
#pragma once

#include "filter/exchange.h"

/*
 * For a filter's `head`: whether the whole request is here. If not, the filter returns false, and
 * is called again when it is. A body of more than `limit` bytes ends the exchange as too-large.
 */
MUST_CHECK bool hold_whole_body(struct exchange *exchange, const struct http_head *head,
                                size_t limit);

/* The same for the body's first `count` bytes, or all if it has fewer. There may be more by then.
 */
MUST_CHECK bool hold_start_of_body(struct exchange *exchange, const struct http_head *head,
                                   size_t count);
/* The same for all that the operator is asked about: the whole body, unless it is opaque. */
MUST_CHECK bool hold_for_approval(struct exchange *exchange, const struct http_head *head);

/*
 * Ends the exchange with this refusal. If the body is opaque, the rest of it is first read and
 * dropped: git, for one, looks at no reply until it has sent everything.
 */
void hold_refuse(struct exchange *exchange, struct failure failure);

/* The rest needs `exchange->hold`, except for the first. */

/* Copies the head and pauses the client. A filter that waits for more of the body gets it. */
void hold_request(struct exchange *exchange, const struct http_head *head);
struct http_head *hold_head(struct exchange *exchange);
/* What has arrived so far. */
struct slice hold_body(const struct exchange *exchange);
bool hold_is_whole(const struct exchange *exchange);
/* Empty until the request is whole. */
struct http_fields *hold_trailers(struct exchange *exchange);
/* For a whole body. Corrects the head's length. `body` may be the one that is held. */
void hold_replace_body(struct exchange *exchange, struct slice body);

/* For filter/exchange.c. */
void hold_take_data(struct exchange *exchange, struct slice data);
void hold_take_finish(struct exchange *exchange, const struct http_fields *trailers);
/* What hold_refuse() has put off, or {0}. */
struct failure hold_refusal(const struct exchange *exchange);
void hold_send_rest(struct exchange *exchange);
/* A long body goes in pieces. This sends more of it, if the origin has room again. */
void hold_resume(struct exchange *exchange);
void hold_drop(struct exchange *exchange);
