/*
 * An exchange is one request and its reply, or one tunnel, in one process. It sits between the
 * client's side and the origin's, and passes both directions through the filter chain.
 *
 * A request for a host that has a secret is two exchanges, joined by the wire. The proxy's is
 * "for the broker": it is authorized and counted, and then delegated. The broker's trusts none of
 * that, and runs the whole chain.
 *
 * STATES
 *
 *     NEW ---> FILTERING ---> FORWARDED
 *                |   ^
 *                v   |                      any state ---> ENDED
 *               WAITING
 *
 *   NEW        No head has come.
 *   FILTERING  A filter is looking at the head. This lasts only for a call into the chain.
 *   WAITING    The filter at `row` needs the whole body, an approval or a fresh secret. The head
 *              and whatever follows it are held (filter/hold.h).
 *   FORWARDED  Every filter has passed the head, and it is with the origin's side. The body follows
 *              it, and the reply comes back.
 *   ENDED      It completed, was refused, or either side closed. Both sides are unlinked.
 *
 * INVARIANTS
 *
 *   1. Before FORWARDED nothing is sent, no connection is made and no name is looked up.
 *   2. The head passes each filter once, in the table's order. `row` never goes back.
 *   3. Secrets go in after the last check has passed the head, and into a piece of the body after
 *      the checks have passed that piece. So a check sees placeholders, and never a secret.
 *   4. A check sees each byte of the body once, in order, before that byte is sent.
 *   5. What a check has read changes only by inject. What was approved is what is sent.
 *   6. The policy may be replaced at any time. The exchange is judged again then, and once more
 *      when it has a connection and is about to send (filter/review.h).
 *   7. It ends once, and writes one audit record then. The broker writes that of a delegated one.
 *   8. Any call that sends or refuses may end it. It is freed only by a later task, so the caller's
 *      pointer stays good, and sending on its unlinked ends does nothing.
 */
#pragma once

#include "filter/chain.h"
#include "filter/pace.h"
#include "policy/decision.h"
#include "policy/limit.h"
#include "policy/operation.h"
#include "worker/tenant.h"

enum exchange_state {
    EXCHANGE_NEW,
    EXCHANGE_FILTERING,
    EXCHANGE_WAITING,
    EXCHANGE_FORWARDED,
    EXCHANGE_ENDED,
};

struct exchange {
    struct http_end client;
    struct http_end origin;
    const struct chain *chain;
    enum exchange_state state;
    size_t row;        /* of the chain's table: the first that the head has not passed */
    struct hold *hold; /* while the request is kept back */

    struct worker *worker;
    struct policy_context *policy_context;
    const struct policy *policy; /* the policy context's */
    struct tenant *tenant;       /* or null */
    struct slice sandbox;
    struct arena arena;

    /* What the filters have found, in their order. */
    struct destination destination; /* its host is empty until it is known */
    struct request request;         /* as it was judged; its destination is null until then */
    struct decision decision;
    bool is_for_broker;         /* this is the proxy, and the host has a secret */
    struct tenant_quota *quota; /* null if there are no tenants */
    struct pace pace;
    enum protocol protocol; /* of `services`, which operation_services() finds */
    const struct service_match *services;
    struct buffer operations; /* their texts, each on a line: see filter/operation.h */
    bool is_body_opaque; /* the rest of it adds no operation, so an approval need not wait for it */
    struct mcp_exchange *mcp; /* if its host is under `mcp` */
    struct git_push *push;    /* these two: see filter/git.h */
    struct git_created *created;
    struct call_size call;               /* if an inspector has found it to be a model call */
    struct model_request *model_request; /* these two are null unless the host is a model API */
    struct model_socket *model_socket;
    bool has_sent_non_call;   /* on a WebSocket: a message that is not a model call */
    bool names_urls;          /* for a vendor to contact, which only this policy's rules allow */
    struct task *on_room;     /* null, or scheduled when the origin may have room again */
    struct lookup *lookup;    /* see filter/lookup.h */
    bool is_lookup;           /* it is another exchange's, and has no client */
    struct slice default_ref; /* of a push's repository, if GitHub has said: filter/github.c */
    struct tally *tally;      /* while a limit counts it */
    secret_set wanted;        /* before it waits: the secrets that would go in */
    struct approval_wait approval;
    bool is_approved;
    secret_set swapped;
    bool delegated; /* the broker has it */
    struct upstream_report report;
    struct meter *meter; /* if its reply may report tokens */
    secret_set scrubbed;
    bool is_answered; /* by an inspector, in the origin's place */

    struct audit_record record;
    char client_address[ADDRESS_TEXT_SIZE]; /* the record points here */
    bool has_early_record;
    uint64_t started; /* in microseconds */

    struct open_exchange open; /* in the worker's list until it has ended */
    struct task release;
};

/* The caller links `client`, and the head that comes there starts the chain. */
struct exchange *exchange_new(struct policy_context *policy_context, struct tenant *tenant,
                              const struct chain *chain);

/* Whether an ask rule covers it, and this process has had no approval. */
static inline bool exchange_needs_approval(const struct exchange *exchange)
{
    return decision_asks(exchange->decision) && !exchange->is_approved;
}

static inline bool exchange_has_replied(const struct exchange *exchange)
{
    return exchange->record.status != 0 || exchange->is_answered;
}

/* A head as the policy sees it, once `destination` is set. */
struct request exchange_request(const struct exchange *exchange, const struct http_head *head);

/* For the send phase. Each makes it FORWARDED: to `next`, or to a connection to its origin. */
void exchange_forward(struct exchange *exchange, struct http_end *next, struct http_head *head);
void exchange_forward_to_origin(struct exchange *exchange, struct http_head *head);

/* Takes a piece of the request's body through the checks from this phase on, and sends it. */
void exchange_pass_data(struct exchange *exchange, enum phase first, struct slice data);

/* Closes both sides and writes the record. Does nothing the second time. */
void exchange_end(struct exchange *exchange, struct failure failure);
/* Ends it with a formatted detail. Always false. */
bool exchange_refuse(struct exchange *exchange, enum refusal refusal, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* True if `failure` is {0}. Otherwise ends the exchange with it. */
bool exchange_survives(struct exchange *exchange, struct failure failure);
