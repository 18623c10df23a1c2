/*
 * What an exchange takes of its tenant's memory, and how far its two sources may read ahead.
 *
 * Each direction starts with a narrow window, so thousands of unread transfers cost little. One
 * that moves fast gets a wide window if its tenant can set the memory for that aside. Replies that
 * wait for a client are charged to its connection, since they outlast the exchange.
 */
#pragma once

#include "lib/base/budget.h"
#include "lib/base/error.h"
#include "lib/http/message.h"

struct exchange;

struct flow {
    struct charge window; /* nothing while it is narrow */
    uint64_t since;
    size_t moved; /* since then */
};

/* {0} until the exchange is admitted. */
struct pace {
    struct charge itself;
    struct charge held;       /* see filter/hold.h */
    struct charge operations; /* see filter/operation.h */
    struct charge unsent;     /* of the request, while the next stage is full */
    struct flow up;
    struct flow down;
};

/* For filter/admit.c. Each ends the exchange if its tenant has no memory left for that. */
MUST_CHECK bool pace_admit(struct exchange *exchange, const struct http_head *head);
MUST_CHECK bool pace_request_data(struct exchange *exchange, struct slice data);
MUST_CHECK bool pace_request_finish(struct exchange *exchange, struct http_fields *trailers);

/* Once `origin` is linked. */
void pace_forward(struct exchange *exchange);
void pace_reply_data(struct exchange *exchange, size_t length);
/* When `origin.paused` has changed. */
void pace_origin_flow(struct exchange *exchange);
void pace_close(struct exchange *exchange);
