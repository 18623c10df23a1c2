/*
 * Keeps a request back while its exchange waits for something, or reads its body whole. Forwarding
 * the held head sends the rest after it.
 */
#pragma once

#include "filter/exchange.h"

/* Copies the head and pauses the client. Does nothing if the request is held already. */
void hold_request(struct exchange *exchange, const struct http_head *head);

/*
 * Calls back once the body is complete. More than `limit` bytes end the exchange as too-large. If
 * the request is held already, `head` is the held one, and the callback may come at once.
 */
void hold_whole_request(struct exchange *exchange, const struct http_head *head, size_t limit,
                        void (*complete)(struct exchange *exchange));

struct http_head *hold_head(struct exchange *exchange);
/* What has arrived so far. */
struct slice hold_body(const struct exchange *exchange);
/* Empty until the request is whole. */
const struct http_fields *hold_trailers(const struct exchange *exchange);
/* For a whole body. Corrects the head's length. `body` may be the one that is held. */
void hold_replace_body(struct exchange *exchange, struct slice body);

/* For filter/exchange.c, while `exchange->hold` is set. */
void hold_take_data(struct exchange *exchange, struct slice data);
void hold_take_finish(struct exchange *exchange, const struct http_fields *trailers);
void hold_send_rest(struct exchange *exchange);
/* A long body goes in pieces. This sends more of it, if the origin has room again. */
void hold_resume(struct exchange *exchange);
void hold_drop(struct exchange *exchange);
