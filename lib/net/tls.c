#include "lib/net/tls.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "lib/net/bundle.h"

SSL_CTX *tls_context_new(const SSL_METHOD *method, struct error *error)
{
    SSL_CTX *context = SSL_CTX_new(method);
    /* The system's configuration may raise the floor, but not lower it. */
    if (!context || (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION &&
                     !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION))) {
        const char *reason = ERR_reason_error_string(ERR_get_error());
        error_format(error, "cannot set up TLS: %s", reason ? reason : "no reason given");
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    return context;
}

SSL_CTX *tls_origin_context_new(struct slice system, struct slice extra, struct error *error)
{
    SSL_CTX *context = tls_context_new(TLS_client_method(), error);
    X509_STORE *roots = context ? roots_new(system, extra, error) : NULL;
    if (!roots) {
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_cert_store(context, roots);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_options(context, SSL_OP_CLEANSE_PLAINTEXT);
    return context;
}

SSL *tls_origin_new(SSL_CTX *context, const struct destination *destination, bool offer_http2)
{
    struct slice protocols = offer_http2 ? SLICE(TLS_HTTP2_OR_1) : SLICE(TLS_HTTP1);
    SSL *tls = SSL_new(context);
    REQUIRE(tls && SSL_set_alpn_protos(tls, (const unsigned char *)protocols.data,
                                       (unsigned)protocols.length) == 0);
    SSL_set_connect_state(tls);

    X509_VERIFY_PARAM *expected = SSL_get0_param(tls);
    const struct address *literal = &destination->address;
    if (literal->family == ADDRESS_NONE) {
        /* RFC 9525 section 6.3: names come from subjectAltName, and * is a whole label. */
        X509_VERIFY_PARAM_set_hostflags(expected, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS |
                                                      X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
        REQUIRE(X509_VERIFY_PARAM_set1_host(expected, destination->host, destination->host_length));
        REQUIRE(SSL_set_tlsext_host_name(tls, destination->host));
    } else {
        /* RFC 6066 section 3: a literal is not sent as a server name. */
        size_t length = literal->family == ADDRESS_IPV4 ? 4 : 16;
        REQUIRE(X509_VERIFY_PARAM_set1_ip(expected, literal->bytes, length));
    }
    return tls;
}

bool tls_speaks_http2(const SSL *tls)
{
    const unsigned char *protocol = NULL;
    unsigned length = 0;
    if (tls)
        SSL_get0_alpn_selected(tls, &protocol, &length);
    return slice_is(slice_bytes(protocol, length), "h2");
}

const char *tls_verify_problem(const SSL *tls)
{
    long result = SSL_get_verify_result(tls);
    return result == X509_V_OK ? NULL : X509_verify_cert_error_string(result);
}

/* Its flight ends with ServerHelloDone in TLS 1.2, and with Finished in 1.3. A retry has neither.
 */
bool tls_has_sent_certificate(const SSL *tls)
{
    char byte = 0;
    return !SSL_session_reused(tls) &&
           (SSL_get_state(tls) == TLS_ST_SW_SRVR_DONE || SSL_get_finished(tls, &byte, 1) > 0);
}

/* RFC 8446 section 6.2. Libraries differ in which they send for an issuer that they do not know. */
bool tls_error_is_distrust(unsigned long error)
{
    int alert = ERR_GET_REASON(error) - SSL_AD_REASON_OFFSET;
    return ERR_GET_LIB(error) == ERR_LIB_SSL &&
           (alert == SSL_AD_UNKNOWN_CA || alert == SSL_AD_BAD_CERTIFICATE ||
            alert == SSL_AD_CERTIFICATE_UNKNOWN || alert == SSL_AD_CERTIFICATE_EXPIRED ||
            alert == SSL_AD_UNSUPPORTED_CERTIFICATE || alert == SSL_AD_CERTIFICATE_REVOKED ||
            alert == SSL_AD_DECRYPT_ERROR); /* it knows another CA of the same name */
}
