/*
 * Requests for leaf certificates, and the CA process's answers, over a SOCK_SEQPACKET pair. A
 * worker of the proxy sends one request and waits for its answer before it sends the next. No I/O.
 */
#pragma once

#include "lib/url/destination.h"

#define MINT_REQUEST_LIMIT 1024
#define MINT_ANSWER_LIMIT ((size_t)128 * 1024)

/* How long a leaf is valid from when it is minted, in seconds, unless an issuer ends sooner. */
#define LEAF_LIFETIME (24 * 60 * 60)

struct mint_request {
    struct destination name; /* only its host counts */
    struct slice public_key; /* an uncompressed P-256 point */
};

struct mint_answer {
    uint32_t cost;             /* roughly how many times longer it took than with a P-256 CA */
    struct slice certificates; /* in DER: the leaf, and then the intermediates that clients need */
};

/* What is decoded points into `input`. */
void mint_request_encode(const struct mint_request *request, struct buffer *output);
MUST_CHECK bool mint_request_decode(struct slice input, struct mint_request *request);
void mint_answer_encode(const struct mint_answer *answer, struct buffer *output);
MUST_CHECK bool mint_answer_decode(struct slice input, struct mint_answer *answer);
