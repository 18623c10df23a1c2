/*
 * What an exchange takes of its tenant's memory, and how far its two sources may read ahead.
 *
 * Each direction starts with a narrow window, so thousands of unread transfers cost little. One
 * that moves fast gets a wide window if its tenant can set the memory for that aside. Replies that
 * wait for a client are charged to its connection, since they outlast the exchange.
 */
#pragma once

#include <stdint.h>

#include "lib/base/budget.h"
#include "lib/base/error.h"

struct exchange;

struct flow {
    struct charge window; /* nothing while it is narrow */
    uint64_t since;
    size_t moved; /* since then */
};

/* {0} until the exchange is admitted. */
struct pace {
    struct charge itself;
    struct charge held;   /* see filter/hold.h */
    struct charge unsent; /* of the request, while the next stage is full */
    struct flow up;
    struct flow down;
};

/* False if its tenant has no memory left for another request. */
MUST_CHECK bool pace_admit(struct exchange *exchange, size_t head_size);
/* Once `origin` is linked. */
void pace_forward(struct exchange *exchange);
/* Before passing on that many bytes. False if there is no room for them. */
MUST_CHECK bool pace_request_data(struct exchange *exchange, size_t length);
MUST_CHECK bool pace_request_finish(struct exchange *exchange, size_t trailers_size);
void pace_reply_data(struct exchange *exchange, size_t length);
/* When `origin.paused` has changed. */
void pace_origin_flow(struct exchange *exchange);
void pace_close(struct exchange *exchange);
