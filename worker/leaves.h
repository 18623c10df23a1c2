/*
 * The certificates with which the proxy, or a Postgres session, answers TLS. It has one key of its
 * own, asks the CA process to certify that key for each name, and keeps a bounded number of the
 * answers.
 */
#pragma once

#include <openssl/ssl.h>

#include "lib/base/cache.h"
#include "lib/base/token_bucket.h"
#include "lib/net/loop.h"
#include "lib/url/destination.h"
#include "policy/policy.h"

/* Shared by the workers, so that a session resumes on any of them. */
struct interception {
    SSL_CTX *context;
    EVP_PKEY *key;
    unsigned char public_key[65];
};

/* One per worker. */
struct leaves {
    const struct interception *interception;
    struct loop *loop;
    struct cache cache;
    struct watch channel;  /* to the CA process; not started while that is down */
    struct table requests; /* by host */
    struct list queue;     /* the same. Only the first can have been sent */
    bool is_asking;
    bool is_stale;  /* an earlier CA may have signed the answer that is on its way */
    uint32_t epoch; /* of the CA: a session resumes only in the one that it began in */
    uint32_t cost;  /* of the last leaf: see struct mint_answer */
};

/*
 * What one policy may have minted on one worker. A refusal is delivered inside TLS, so names that
 * the policy does not allow get leaves too. They have a budget of their own, so that a flood of
 * them cannot use up that of allowed hosts. {0} is a full budget.
 */
struct mint_budgets {
    struct token_bucket named;
    struct token_bucket refused;
};

/* Somebody waiting for a leaf. It lives in its owner. */
struct leaf_wait {
    struct link link;
    struct leaf_request *request;
    /* Takes a connection that is set to accept; null if the policy is over its budget. */
    void (*ready)(struct leaf_wait *wait, SSL *tls);
};

MUST_CHECK bool interception_init(struct interception *interception, struct error *error);
void leaves_init(struct leaves *leaves, const struct interception *interception, struct loop *loop);

/* Takes a channel to a new CA process, and asks it for what the last one left unanswered. */
void leaves_attach(struct leaves *leaves, int channel);

/* Calls `ready` once: before it returns, if the leaf is at hand or the budget is spent. */
void leaves_get(struct leaves *leaves, const struct destination *name, const struct policy *policy,
                struct mint_budgets *budgets, struct leaf_wait *wait);
/* Does nothing to one that is not waiting. */
void leaves_cancel(struct leaves *leaves, struct leaf_wait *wait);

/* There is another CA, so no leaf or session of the old one is used again. */
void leaves_forget(struct leaves *leaves, uint32_t epoch);
