/* Answers a server's requests for authentication. No I/O. */
#pragma once

#include "lib/http/end.h"
#include "postgres/scram.h"

/* Set the first five. */
struct login {
    struct slice user;
    struct slice password;
    struct slice nonce;
    bool is_host_port;    /* only such a server may ask for the password itself, or its MD5 */
    struct slice binding; /* the hash of the server's certificate; empty if there is none */

    enum {
        LOGIN_BEGUN,
        LOGIN_AWAITS_SALT,
        LOGIN_AWAITS_PROOF,
        LOGIN_AWAITS_VERDICT,
        LOGIN_DONE,
    } state;
    struct scram scram; /* the owner frees it */
};

/* Takes the body of an 'R' message, and adds any answer to `output`. */
MUST_CHECK struct failure login_take(struct login *login, struct slice body, struct buffer *output);
