/* Decides what keyhole-ssh may have signed. No I/O and no private key. */
#pragma once

#include "lib/base/buffer.h"

struct permission {
    struct slice public_key; /* as on the wire (RFC 4253 section 6.6) */
    struct slice user;       /* to log in as; empty to sign for git and nothing else */
};

enum request_kind {
    REQUEST_REFUSED,
    REQUEST_KEYS,
    REQUEST_LOGIN,
    REQUEST_GIT,
};

/* For the last two kinds, adds what is to be signed to `data`, and names the algorithm. */
enum request_kind request_read(const struct permission *permission, struct slice message,
                               struct buffer *data, struct slice *algorithm);

/* Adds what git stores, given the signature of a REQUEST_GIT's data. */
void git_signature_write(struct slice public_key, struct slice signature, struct buffer *text);

/* Such as ssh-ed25519. */
struct slice public_key_type(struct slice public_key);
