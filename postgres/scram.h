/* The client's side of SCRAM-SHA-256 (RFC 5802 and RFC 7677). No I/O. */
#pragma once

#include <openssl/x509.h>

#include "lib/base/arena.h"
#include "lib/base/buffer.h"

#define SCRAM_KEY_SIZE 32
#define SCRAM_MECHANISM "SCRAM-SHA-256"
#define SCRAM_BOUND_HEADER "p=tls-server-end-point,,"

/* {0} has not begun. */
struct scram {
    struct buffer binding;    /* the GS2 header, and any channel binding data */
    struct buffer transcript; /* AuthMessage, so far */
    size_t nonce_length;      /* the first message ends with our nonce */
    uint8_t server_signature[SCRAM_KEY_SIZE];
};

struct slice scram_make_nonce(struct arena *arena);
/* RFC 5929 section 4.1. Empty if the certificate's signature names no hash. */
struct slice scram_hash_certificate(X509 *certificate, struct arena *arena);

/* `header` is such as "n,,". The user's name is the startup message's, so it may be empty here. */
void scram_write_first(struct scram *scram, struct slice header, struct slice binding,
                       struct slice user, struct slice nonce, struct buffer *output);
/* False if the server's first message is not valid. */
MUST_CHECK bool scram_write_final(struct scram *scram, struct slice server_first,
                                  struct slice password, struct buffer *output);
/* Whether the server has proved that it knows the password. */
MUST_CHECK bool scram_check(const struct scram *scram, struct slice server_final);
void scram_free(struct scram *scram);
