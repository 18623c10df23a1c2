/*
 * The server's side of SCRAM-SHA-256, for a client that insists on channel binding. It works out
 * what a client that knew the placeholder would send, and compares. No I/O.
 */
#pragma once

#include "lib/base/buffer.h"

#define CHALLENGE_MECHANISMS SLICE("SCRAM-SHA-256-PLUS\0SCRAM-SHA-256\0\0")

/* Set the first three. */
struct challenge {
    struct slice binding; /* the hash of our certificate */
    struct slice nonce;   /* in base64; it is the salt too */
    unsigned iterations;

    struct buffer client_first; /* empty until that has come */
    struct buffer server_first;
};

/* Takes the body of a SASLInitialResponse, and adds the answer. False if it is not valid. */
MUST_CHECK bool challenge_begin(struct challenge *challenge, struct slice body,
                                struct buffer *output);
/* Takes the body of a SASLResponse. If that proves `password`, adds our own proof. */
MUST_CHECK bool challenge_finish(const struct challenge *challenge, struct slice body,
                                 struct slice password, struct buffer *output);
void challenge_free(struct challenge *challenge);
