#include "lib/net/sessions.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "lib/net/tls.h"
#include "tests/unit/support/unit.h"

static SSL_CTX *origin, *trusting, *careless;
static struct sessions sessions;
static time_t start;

static X509 *certify(EVP_PKEY *key)
{
    X509 *certificate = X509_new();
    X509_set_version(certificate, X509_VERSION_3);
    X509_gmtime_adj(X509_getm_notBefore(certificate), -3600);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
    X509_set_pubkey(certificate, key);
    X509_EXTENSION *name = X509V3_EXT_nconf(NULL, NULL, "subjectAltName", "DNS:example.com");
    assert_true(X509_add_ext(certificate, name, -1));
    X509_EXTENSION_free(name);
    assert_true(X509_sign(certificate, key, EVP_sha256()) > 0);
    return certificate;
}

static int set_up(void **state UNUSED)
{
    struct error error;
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = certify(key);
    origin = tls_context_new(TLS_server_method(), &error);
    assert_true(SSL_CTX_use_cert_and_key(origin, certificate, key, NULL, 1));
    assert_true(SSL_CTX_set_max_early_data(origin, 1024));
    SSL_CTX_set_options(origin, SSL_OP_NO_ANTI_REPLAY);
    trusting = tls_origin_context_new(SLICE(""), SLICE(""), &error);
    assert_true(X509_STORE_add_cert(SSL_CTX_get_cert_store(trusting), certificate));
    careless = tls_origin_context_new(SLICE(""), SLICE(""), &error);
    SSL_CTX_set_verify(careless, SSL_VERIFY_NONE, NULL);
    X509_free(certificate);
    EVP_PKEY_free(key);
    sessions_init(&sessions);
    start = time(NULL);
    return 0;
}

static int tear_down(void **state UNUSED)
{
    sessions_free(&sessions);
    SSL_CTX_free(origin);
    SSL_CTX_free(trusting);
    SSL_CTX_free(careless);
    return 0;
}

/* Makes one connection, `age` seconds into the test. */
static bool resumes(SSL_CTX *context, uint16_t port, time_t age)
{
    struct destination destination;
    assert_int_equal(destination_parse(SCHEME_HTTPS, SLICE("example.com"), &destination), 0);
    destination.port = port;
    SSL *client = tls_origin_new(context, &destination, true);
    SSL *server = SSL_new(origin);
    BIO *near = NULL;
    BIO *far = NULL;
    assert_true(BIO_new_bio_pair(&near, 0, &far, 0));
    SSL_set_bio(client, near, near);
    SSL_set_bio(server, far, far);
    SSL_set_accept_state(server);

    sessions_offer(&sessions, &destination, client, start + age);
    char byte = 'x';
    for (int flight = 0; flight < 2; flight++) {
        (void)SSL_write(client, &byte, 1);
        (void)SSL_do_handshake(server);
    }
    assert_int_equal(SSL_write(server, &byte, 1), 1);
    assert_int_equal(SSL_read(client, &byte, 1), 1);
    sessions_keep(&sessions, &destination, client, start + age);

    assert_int_equal(SSL_get_early_data_status(client), SSL_EARLY_DATA_NOT_SENT);
    bool resumed = SSL_session_reused(client);
    SSL_free(client);
    SSL_free(server);
    return resumed;
}

static void resuming_does_not_lengthen_a_sessions_life(void **state UNUSED)
{
    assert_false(resumes(trusting, 1, 0));
    assert_true(resumes(trusting, 1, SESSION_LIFETIME - 1));
    assert_false(resumes(trusting, 1, SESSION_LIFETIME));
    assert_true(resumes(trusting, 1, SESSION_LIFETIME + 1));
}

static void a_session_that_did_not_verify_is_not_kept(void **state UNUSED)
{
    assert_false(resumes(careless, 2, 0));
    assert_false(resumes(trusting, 2, 0));
}

static void the_session_used_longest_ago_makes_room(void **state UNUSED)
{
    for (uint16_t port = 1000; port <= 1000 + SESSION_LIMIT; port++)
        assert_false(resumes(trusting, port, 0));
    assert_true(resumes(trusting, 1001, 0));
    assert_false(resumes(trusting, 1000, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(resuming_does_not_lengthen_a_sessions_life),
        cmocka_unit_test(a_session_that_did_not_verify_is_not_kept),
        cmocka_unit_test(the_session_used_longest_ago_makes_room),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
