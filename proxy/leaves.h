/*
 * The certificates with which the proxy answers TLS. It has one key of its own, asks the broker to
 * certify that key for each name, and keeps a bounded number of the answers.
 */
#pragma once

#include <openssl/ssl.h>

#include "lib/base/cache.h"
#include "lib/url/destination.h"
#include "worker/worker.h"

/* Shared by the workers, so that a session resumes on any of them. */
struct interception {
    SSL_CTX *context;
    EVP_PKEY *key;
    unsigned char public_key[65];
};

/* One per worker. */
struct leaves {
    const struct interception *interception;
    struct worker *worker;
    struct cache cache;
    struct table requests; /* by policy, host and port */
    struct list request_list;
    uint32_t epoch;    /* of the CA: a session resumes only in the one that it began in */
    size_t unanswered; /* requests on the wire, which the broker answers in request */
    size_t stale;      /* the first of those, which an earlier CA may have signed */
};

/* Somebody waiting for a leaf. It lives in its owner. */
struct leaf_wait {
    struct link link;
    struct leaf_request *request;
    /* Takes a connection that is set to accept; null if the broker is over its budget. */
    void (*ready)(struct leaf_wait *wait, SSL *tls);
};

MUST_CHECK bool interception_init(struct interception *interception, struct error *error);
void leaves_init(struct leaves *leaves, const struct interception *interception,
                 struct worker *worker);

/* Calls `ready` once: before it returns, if the leaf is at hand. `policy` pays for a new one. */
void leaves_get(struct leaves *leaves, const struct destination *name, struct slice policy,
                struct leaf_wait *wait);
/* Does nothing to one that is not waiting. */
void leaves_cancel(struct leaves *leaves, struct leaf_wait *wait);

/* The broker's answer. False if it is not a certificate for our key. */
MUST_CHECK bool leaves_receive(struct leaves *leaves, const struct frame *frame);
/* The broker has another CA, so no leaf or session of the old one is used again. */
void leaves_forget(struct leaves *leaves, uint32_t epoch);
/* For a new wire: repeats the requests that the last broker left unanswered. */
void leaves_ask_again(struct leaves *leaves);
