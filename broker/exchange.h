/* The broker's exchanges, and the filters that it supplies to the chain (filter/chain.c). */
#pragma once

#include "broker/capture/capture.h"
#include "broker/request/rewrite.h"
#include "broker/scrub/reply.h"
#include "broker/secret_cache.h"
#include "filter/exchange.h"

struct broker_exchange {
    struct exchange exchange;

    /* broker/inject.c */
    bool has_body; /* it was needed, and is held whole */
    struct secret_cache_wait wait;
    bool has_waited;
    struct keyring *keyring; /* null until the secrets go in */
    uint64_t sent_at;        /* the secret cache's `update_count` at that time */
    struct rewrite_stream stream;
    struct http_head *repeatable; /* a GET for a range, with its placeholders; or null */

    struct capturing capturing;

    /* broker/redact.c */
    struct reply_scrub scrub;
    struct keyring *later_keyring;      /* the newest, if it is not `keyring` */
    struct valve *valve;                /* null unless the reply is compressed */
    struct captured_scrubber *captured; /* held only until `let_go_captured` runs; or null */
    struct task let_go_captured;
    struct timer line_wait;
    bool was_paused;
};

static inline struct broker_exchange *broker_exchange_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct broker_exchange, exchange);
}

static inline struct capturing *capturing_of(struct exchange *exchange)
{
    return &broker_exchange_of(exchange)->capturing;
}

extern const struct filter rehearse_filter, inject_filter, decode_filter, redact_filter;

/* As a filter's `head`, before the inspectors. */
MUST_CHECK bool decompress_request(struct exchange *exchange, struct http_head *head);

/* For broker/request/rewrite.h. Its values are empty until the inject phase has taken the keys. */
struct rewrite broker_exchange_rewrite(struct exchange *exchange);

/* For the wire. Null if the opening names a sandbox or a policy that the broker does not have. */
struct http_end *broker_exchange_accept(void *worker, const struct opening *opening);
