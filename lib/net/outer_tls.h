/*
 * TLS directly on a socket, around all else that a connection carries: the TLS of an https://
 * proxy. It stands in for recv() and send(), and holds at most one record each way, so whoever uses
 * it keeps their own buffers, their backpressure, and any TLS of their own inside.
 */
#pragma once

#include <openssl/ssl.h>

#include "lib/base/slice.h"

enum {
    OUTER_TLS_RECORD_SIZE = SSL3_RT_MAX_PLAIN_LENGTH,
};

enum outer_tls_handshake {
    OUTER_TLS_READY,
    OUTER_TLS_WANTS_READ,
    OUTER_TLS_WANTS_WRITE,
    OUTER_TLS_DISTRUSTED, /* the client rejected the certificate */
    OUTER_TLS_FAILED,
};

/* Both are PEM, with the chain after the certificate. Threads may share the result. */
MUST_CHECK SSL_CTX *outer_tls_context_new(struct slice certificates, struct slice key,
                                          struct error *error);

/* Makes a client's context fit for the functions below. */
void outer_tls_set_modes(SSL_CTX *context);

/* For the server's side of a non-blocking socket, which stays the caller's. Free with SSL_free().
 */
SSL *outer_tls_new(SSL_CTX *context, int descriptor);
enum outer_tls_handshake outer_tls_shake_hands(SSL *outer_tls);

/*
 * As recv(), with room for OUTER_TLS_RECORD_SIZE or more, so that nothing is left but in the
 * socket. Only close_notify gives 0: any other end is ECONNRESET.
 */
ssize_t outer_tls_receive(SSL *outer_tls, char *room, size_t size);
/* As send(). The next call must begin with the bytes that this one did not take. */
ssize_t outer_tls_send(SSL *outer_tls, struct slice bytes);
/* Sends close_notify, after which input may still come. False: call again once it is writable. */
MUST_CHECK bool outer_tls_finish(SSL *outer_tls);
