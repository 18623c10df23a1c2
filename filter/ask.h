/*
 * Holds an exchange that an `ask` rule covers until the supervisor has the operator's answer. The
 * request is read whole first and never changes afterwards, so the answer is about what then goes.
 * Nothing but the supervisor's own stream can carry an answer.
 */
#pragma once

#include "lib/http/end.h"
#include "lib/net/stream.h"
#include "policy/policy.h"

struct exchange;
struct worker;

/* A worker's. While it has no stream, it refuses whatever it would have asked about. */
struct asker {
    struct stream *stream;
    struct list waiting;
    uint64_t next_number;
};

struct ask_steps {
    /*
     * May be null. Once the request is held whole: ends the exchange if it would be refused anyway,
     * and otherwise says which secrets would go in.
     */
    bool (*rehearse)(struct exchange *exchange, secret_set *secrets);
    /* Goes on with the exchange. */
    void (*approved)(struct exchange *exchange);
};

/* An exchange's. */
struct ask {
    struct link link; /* while its approval request is with the supervisor */
    uint64_t number;
    const struct ask_steps *steps;
    bool is_approved;
};

/* Takes the worker's socket for approval requests. */
void ask_attach(struct worker *worker, int descriptor);

/* Whether the policy asks about this exchange, and this process has had no approval. */
bool ask_is_owed(const struct exchange *exchange);

/* Each ends in `steps->approved` or in the exchange's end. A request is then at hold_head(). */
void ask_about_request(struct exchange *exchange, const struct http_head *head,
                       const struct ask_steps *steps);
void ask_about_tunnel(struct exchange *exchange, const struct ask_steps *steps);

/* For filter/exchange.c, as an exchange ends. Whether it had an approval request waiting. */
bool ask_withdraw(struct exchange *exchange);
