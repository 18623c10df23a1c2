/*
 * An exchange's part in capturing: request.c decides whether its reply may mint credentials and
 * looks up those that it carries, and filter.c is the capture phase of the reply.
 *
 * The request is rewritten under a copy of its policy in which each captured credential that it
 * carries is one more secret. So those are swapped, and foreign keys found, by the same code.
 */
#pragma once

#include "broker/capture/mark.h"
#include "broker/capture/table.h"
#include "broker/request/rewrite.h"
#include "filter/exchange.h"

/* {0} is an exchange that has nothing to do with capturing. */
struct capturing {
    capture_set named;   /* the request is for their endpoint */
    capture_set perhaps; /* it may be, or its body cannot be read for their mark */
    bool reads_body;     /* for marks */
    bool is_opaque;      /* by its type, so it is no wonder if the body cannot be read */
    bool keeps_range;    /* a credential that it carries says so */
    struct marks marks;
    struct carried *carried;      /* null unless the request needs a copy of its policy */
    secret_set issuers;           /* the secrets that went in, or got the values that did */
    struct login_exchange *login; /* export.c: null unless the request completes a login */

    /* filter.c */
    struct http_head *head; /* of the reply, while that is held */
    struct decoder *decoder;
    struct buffer body;
    struct charge charge;
};

/*
 * Before a request is rewritten, and again once its `body` is whole; until then that is null. False
 * if it has refused the request.
 */
MUST_CHECK bool capture_prepare(struct exchange *exchange, const struct http_head *head,
                                const struct slice *body);
/* Gives the rewrite the copy of the policy, if there is one. */
void capture_extend(const struct capturing *capturing, struct rewrite *rewrite, bool has_values);
/* The policy's own secrets for those that the rewrite has swapped. */
secret_set capture_translate(const struct capturing *capturing, secret_set swapped);
/* Just before the request is rewritten to be sent. It may drop fields. */
void capture_expect_reply(struct exchange *exchange, struct http_head *head);
/* Just after, with the rewrite's result. */
void capture_note_swapped(struct capturing *capturing, secret_set swapped);
/* The reply has new refresh tokens, which replace any other that the request carried. */
void capture_retire_carried(const struct capturing *capturing, const struct minting_reply *reply);
void capture_release_carried(struct capturing *capturing);

/* The exchange's tenant and endpoint, with no issuers. */
struct issue capture_issue(struct exchange *exchange);

extern const struct filter capture_filter;
