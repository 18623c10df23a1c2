#include "lib/net/sessions.h"

static void release(void *session)
{
    SSL_SESSION_free(session);
}

void sessions_init(struct sessions *sessions)
{
    *sessions = (struct sessions){{.limit = SESSION_LIMIT, .release = release}};
}

void sessions_free(struct sessions *sessions)
{
    cache_clear(&sessions->cache);
}

/* Copies go in and out, since OpenSSL spoils the session of a connection that ends abruptly. */
static SSL_SESSION *copy_session(const SSL_SESSION *session)
{
    SSL_SESSION *copy = SSL_SESSION_dup(session);
    REQUIRE(copy);
    return copy;
}

void sessions_offer(struct sessions *sessions, const struct destination *destination, SSL *tls,
                    time_t now)
{
    struct destination_key key;
    const SSL_SESSION *kept =
        cache_get(&sessions->cache, destination_key(destination, 0, &key), (uint64_t)now);
    if (!kept)
        return;
    SSL_SESSION *copy = copy_session(kept);
    REQUIRE(SSL_set_session(tls, copy));
    SSL_SESSION_free(copy);
}

static bool is_verified_until(const SSL *tls, time_t expiry)
{
    const STACK_OF(X509) *chain = SSL_get0_verified_chain(tls);
    for (int i = 0; i < sk_X509_num(chain); i++) {
        if (ASN1_TIME_cmp_time_t(X509_get0_notAfter(sk_X509_value(chain, i)), expiry) <= 0)
            return false;
    }
    /* A resumed connection has no chain. */
    return sk_X509_num(chain) > 0 && SSL_get_verify_result(tls) == X509_V_OK;
}

void sessions_keep(struct sessions *sessions, const struct destination *destination, const SSL *tls,
                   time_t dialled_at)
{
    struct destination_key key;
    const SSL_SESSION *session = SSL_get0_session(tls);
    time_t expiry = dialled_at + SESSION_LIFETIME;
    if (SSL_version(tls) == TLS1_3_VERSION && is_verified_until(tls, expiry) &&
        SSL_SESSION_has_ticket(session))
        cache_put(&sessions->cache, destination_key(destination, 0, &key), copy_session(session),
                  (uint64_t)expiry);
}

void sessions_forget(struct sessions *sessions, const struct destination *destination)
{
    struct destination_key key;
    cache_remove(&sessions->cache, destination_key(destination, 0, &key));
}
