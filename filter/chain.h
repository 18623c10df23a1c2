/*
 * The filter chain: every request and every reply passes the filters in the table in
 * filter/chain.c, in that order. filter/exchange.h has the states and the invariants.
 */
#pragma once

#include "lib/http/end.h"

struct exchange;
struct request;

enum phase {
    /* The request. The first four are the checks: they see it with placeholders. */
    PHASE_AUTHORIZE,
    PHASE_INSPECT,
    PHASE_LIMIT,
    PHASE_APPROVE,
    PHASE_INJECT,
    PHASE_SEND,
    /* The reply. */
    PHASE_DECODE,
    PHASE_CAPTURE,
    PHASE_EDIT,
    PHASE_METER,
    PHASE_REDACT,
    PHASE_DELIVER,
    PHASE_COUNT,
};

/*
 * A filter works on the request or on the reply, as its phase says. Any member may be null. Each of
 * the first three returns true to pass its argument to the next filter, and false to stop it:
 *
 *   To refuse           return exchange_refuse(...).
 *   To wait             return false from a request's `head`, and call chain_resume() later. The
 *                       request is held meanwhile, and `head` is then called again.
 *   To read it whole    return false from `head` until hold_whole_body() is true.
 *   To read its start   the same, with hold_start_of_body().
 *   To stream           pass the head. `data` and `finish` then get the rest, from its first byte.
 *   To delay or edit    return false from `data`, and give the bytes to the next phase later, with
 *                       exchange_pass_data() or chain_reply_data().
 *   To rewrite a body   write the new one to `exchange->origin` or `exchange->client`, and return
 *                       false. That skips all later filters, so only inject and redact may.
 */
struct filter {
    bool (*head)(struct exchange *exchange, struct http_head *head); /* null for a tunnel */
    bool (*data)(struct exchange *exchange, struct slice data);
    bool (*finish)(struct exchange *exchange, struct http_fields *trailers);
    /* These two come even if the exchange never got this far. First, before the audit record: */
    void (*end)(struct exchange *exchange, struct failure *failure);
    /* Then, in a later task, before the exchange is freed: */
    void (*release)(struct exchange *exchange);
};

/* What the proxy or the broker supplies for one kind of exchange. */
struct chain {
    size_t exchange_size; /* of its own structure, which starts with a `struct exchange` */
    bool has_secrets;     /* it is the broker's */
    const struct filter *own[PHASE_COUNT]; /* for the table's OWN rows; each may be null */
    /* Adds advice to the record of what no rule allows. Null in the broker, which judges second. */
    void (*suggest)(struct exchange *exchange, const struct request *request,
                    const struct http_head *head);
};

/* Starts a request through the filters, or a tunnel if `head` is null. */
void chain_start(struct exchange *exchange, struct http_head *head);
/* Calls the filter that is waiting again. */
void chain_resume(struct exchange *exchange);
/* Whether the request's head has passed every filter of this phase. */
bool chain_has_passed(const struct exchange *exchange, enum phase phase);

/* The reply: through the filters from phase `first` on, to the client. */
void chain_reply_head(struct exchange *exchange, enum phase first, struct http_head *head);
void chain_reply_data(struct exchange *exchange, enum phase first, struct slice data);
void chain_reply_finish(struct exchange *exchange, enum phase first, struct http_fields *trailers);

/* The rest is for filter/exchange.c and filter/hold.c. */

/* The body as it arrives, for the checks that the head has passed. False if one has refused. */
MUST_CHECK bool chain_check_data(struct exchange *exchange, enum phase first, struct slice data);
MUST_CHECK bool chain_check_finish(struct exchange *exchange, struct http_fields *trailers);
/* The body as it leaves: through inject, to the origin. */
void chain_send_data(struct exchange *exchange, struct slice data);
void chain_send_finish(struct exchange *exchange, struct http_fields *trailers);

void chain_end(struct exchange *exchange, struct failure *failure);
void chain_release(struct exchange *exchange);
