/*
 * The stage at which a child process judges a request and accounts for it. It sits between the
 * client's side and the origin's, passes on what its child process lets through, and writes one
 * audit record at its end.
 */
#pragma once

#include "filter/pace.h"
#include "policy/decision.h"
#include "worker/tenant.h"

struct exchange;

struct exchange_type {
    size_t size; /* of the child process's own exchange, which starts with a `struct exchange` */

    /* Must forward the request or end the exchange. */
    void (*request_head)(struct exchange *exchange, struct http_head *head);
    /* The rest may be null. This one may change the trailers, or end the exchange. */
    void (*request_trailers)(struct exchange *exchange, struct http_fields *trailers);
    /* These pass the body to `origin` themselves, or end the exchange. */
    void (*request_data)(struct exchange *exchange, struct slice data);
    void (*request_finish)(struct exchange *exchange, struct http_fields *trailers);
    /* These pass the reply to `client` themselves, or end the exchange. The first says which. */
    bool (*reply_head)(struct exchange *exchange, struct http_head *head);
    void (*reply_data)(struct exchange *exchange, struct slice data);
    void (*reply_finish)(struct exchange *exchange, struct http_fields *trailers);
    /* Just before the record is written, and just before the exchange is freed. */
    void (*ending)(struct exchange *exchange);
    void (*release)(struct exchange *exchange);
    /* Sends the client a reply for a refusal that came before any other. */
    void (*explain)(struct exchange *exchange, struct failure failure);
};

struct exchange {
    struct http_end client;
    struct http_end origin;
    const struct exchange_type *type;
    struct worker *worker;
    struct policy_context *policy_context;
    const struct policy *policy; /* the policy context's */
    struct tenant *tenant;       /* or null */
    struct slice sandbox;
    char client_address[ADDRESS_TEXT_SIZE]; /* the record points here */
    struct arena arena;

    struct destination destination; /* its host is empty until it is known */
    struct request request;         /* as it was judged; its destination is null until then */
    struct decision decision;
    struct hold *hold;          /* while the request is kept back */
    struct meter *meter;        /* while a limit counts it */
    struct tenant_quota *quota; /* its tenant's, once admitted; null if there are no tenants */
    struct pace pace;
    struct ask ask;
    secret_set swapped;
    secret_set scrubbed;
    struct upstream_report report;
    struct audit_record record;
    bool has_early_record;
    bool forwarded;
    bool delegated; /* the broker writes the record */

    struct link link; /* in the worker's list until it has ended */
    uint64_t started;
    struct task release;
};

/* The caller links `client`. The exchange frees itself once it has ended. */
struct exchange *exchange_new(struct policy_context *policy_context, struct tenant *tenant,
                              const struct exchange_type *type);

/* A head as the policy sees it, once `destination` is set. */
struct request exchange_request(const struct exchange *exchange, const struct http_head *head);
/* Keeps the address of the client, which may be empty. */
void exchange_note_client(struct exchange *exchange, struct slice address);
/* Keeps what the record needs of a request. */
void exchange_note_request(struct exchange *exchange, const struct http_head *head);
/* Adds the names of these secrets, separated by commas. */
void exchange_name_secrets(const struct exchange *exchange, secret_set secrets,
                           struct buffer *names);
/* Keeps a rule that would allow a request. */
void exchange_suggest(struct exchange *exchange, const struct request *request);
/*
 * Notes the request and decides on it, once `destination` is set. Ends the exchange if refused,
 * unless an approval would lift the refusal: see filter/ask.h.
 */
MUST_CHECK bool exchange_judge(struct exchange *exchange, const struct http_head *head);
/* The same for a tunnel, of which only the destination is known. */
MUST_CHECK bool exchange_judge_tunnel(struct exchange *exchange);
/* After that: ends it if a credential header holds a placeholder that may not go there. */
MUST_CHECK bool exchange_check_binding(struct exchange *exchange, const struct http_head *head);

/* Sends the request on: to `next`, or to its origin, if graphql_read_only lets it. The second
 * is not for one that still needs approval. */
void exchange_forward(struct exchange *exchange, struct http_end *next, struct http_head *head);
void exchange_forward_to_origin(struct exchange *exchange, struct http_head *head);

/* The body of a request that has been sent on. */
void exchange_forward_data(struct exchange *exchange, struct slice data);
void exchange_forward_finish(struct exchange *exchange, struct http_fields *trailers);

/* Says what is known so far, under the id that the final record will have. */
void exchange_write_early_record(struct exchange *exchange);

/* Closes both sides and writes the record. Does nothing the second time. */
void exchange_end(struct exchange *exchange, struct failure failure);
/* Ends it with a formatted detail. Always false. */
bool exchange_refuse(struct exchange *exchange, enum refusal refusal, const char *format, ...)
    PRINTF_LIKE(3, 4);
