/*
 * TLS sessions with origins, kept so that a later connection can do without the certificate.
 *
 * A resumed connection is trusted because the one that made the session was. So a store serves one
 * policy, and with it one set of roots; a session is offered only to the host and port that proved
 * itself; and only a full handshake makes one, so resuming never lengthens that trust. It is TLS
 * 1.3 alone, where resuming still agrees on a fresh key. Early data is never sent.
 *
 * Times are seconds on the calendar's clock, as those of certificates are.
 */
#pragma once

#include <openssl/ssl.h>
#include <time.h>

#include "lib/base/cache.h"
#include "lib/url/destination.h"

#define SESSION_LIMIT 128
#define SESSION_LIFETIME 600 /* no session is kept if a certificate would expire sooner */

struct sessions {
    struct cache cache;
};

void sessions_init(struct sessions *sessions);
void sessions_free(struct sessions *sessions);

/* Before the handshake of `tls`, which is from tls_origin_new() for this destination. */
void sessions_offer(struct sessions *sessions, const struct destination *destination, SSL *tls,
                    time_t now);
/* Keeps the session of `tls` if it is fit. Its ticket comes some time after the handshake. */
void sessions_keep(struct sessions *sessions, const struct destination *destination, const SSL *tls,
                   time_t dialled_at);
/* For when a handshake has failed, in case the offer was the reason. */
void sessions_forget(struct sessions *sessions, const struct destination *destination);
