/* The TLS settings that both sides share, and verified connections to origins. */
#pragma once

#include <openssl/ssl.h>

#include "lib/url/destination.h"

/* For ALPN, best first. */
#define TLS_HTTP1 "\x08http/1.1"
#define TLS_HTTP2_OR_1 "\x02h2" TLS_HTTP1

/* TLS 1.2 or later, without renegotiation or compression. Free with SSL_CTX_free(). */
MUST_CHECK SSL_CTX *tls_context_new(const SSL_METHOD *method, struct error *error);

/* Trusts `system`, which outlives the result, and `extra`. Both are PEM. Threads may share it. */
MUST_CHECK SSL_CTX *tls_origin_context_new(struct slice system, struct slice extra,
                                           struct error *error);

/* A connection whose handshake succeeds only if the origin proves to be this destination's host. */
SSL *tls_origin_new(SSL_CTX *context, const struct destination *destination, bool offer_http2);

bool tls_speaks_http2(const SSL *tls);

/* Why the certificate was not accepted, or null if that was not the trouble. */
const char *tls_verify_problem(const SSL *tls);

/* For a server whose handshake is not finished. */
bool tls_has_sent_certificate(const SSL *tls);
/* Whether this error from OpenSSL's queue is the peer's alert that it rejects our certificate. */
bool tls_error_is_distrust(unsigned long error);
