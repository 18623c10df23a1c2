#include "lib/net/outer_tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "lib/net/tls.h"

static BIO *open_text(struct slice text)
{
    BIO *input = BIO_new_mem_buf(text.length ? text.data : "", (int)text.length);
    REQUIRE(input);
    return input;
}

/* Without a passphrase of ours, OpenSSL would ask for one on the terminal. */
static char no_passphrase[] = "";

static const char *tls_reason(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    return reason ? reason : "no reason given";
}

static bool use_certificates(SSL_CTX *context, struct slice pem, struct error *error)
{
    BIO *input = open_text(pem);
    size_t count = 0;
    bool ok = true;
    for (X509 *each = NULL; ok && (each = PEM_read_bio_X509(input, NULL, NULL, no_passphrase));) {
        ok = count++ ? SSL_CTX_add1_chain_cert(context, each) == 1
                     : SSL_CTX_use_certificate(context, each) == 1;
        X509_free(each);
    }
    BIO_free(input);
    if (!ok || ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
        return error_set(error, "a certificate cannot be used: %s", tls_reason());
    return count > 0 || error_set(error, "there is no certificate in PEM form");
}

static bool use_key(SSL_CTX *context, struct slice pem, struct error *error)
{
    BIO *input = open_text(pem);
    EVP_PKEY *key = PEM_read_bio_PrivateKey(input, NULL, NULL, no_passphrase);
    BIO_free(input);
    if (!key)
        return error_set(error, "there is no private key in PEM form without a passphrase");
    bool ok = SSL_CTX_use_PrivateKey(context, key) == 1 && SSL_CTX_check_private_key(context) == 1;
    EVP_PKEY_free(key);
    return ok || error_set(error, "the key is not that of the first certificate");
}

void outer_tls_set_modes(SSL_CTX *context)
{
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    /* Or a peer that sends only records without data could keep the worker to itself. */
    SSL_CTX_clear_mode(context, SSL_MODE_AUTO_RETRY);
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_CLEANSE_PLAINTEXT);
    SSL_CTX_clear_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
}

SSL_CTX *outer_tls_context_new(struct slice certificates, struct slice key, struct error *error)
{
    ERR_clear_error();
    SSL_CTX *context = tls_context_new(TLS_server_method(), error);
    bool ok =
        context && use_certificates(context, certificates, error) && use_key(context, key, error);
    ERR_clear_error();
    if (!ok) {
        SSL_CTX_free(context);
        return NULL;
    }
    outer_tls_set_modes(context);
    REQUIRE(SSL_CTX_set_num_tickets(context, 0));
    return context;
}

SSL *outer_tls_new(SSL_CTX *context, int descriptor)
{
    SSL *outer_tls = SSL_new(context);
    REQUIRE(outer_tls && SSL_set_fd(outer_tls, descriptor));
    SSL_set_accept_state(outer_tls);
    return outer_tls;
}

static int take_error(SSL *outer_tls, int result)
{
    int kind = SSL_get_error(outer_tls, result);
    ERR_clear_error();
    return kind;
}

enum outer_tls_handshake outer_tls_shake_hands(SSL *outer_tls)
{
    int result = SSL_do_handshake(outer_tls);
    bool is_distrusted = tls_error_is_distrust(ERR_peek_error());
    switch (take_error(outer_tls, result)) {
    case SSL_ERROR_NONE:
        return OUTER_TLS_READY;
    case SSL_ERROR_WANT_READ:
        return OUTER_TLS_WANTS_READ;
    case SSL_ERROR_WANT_WRITE:
        return OUTER_TLS_WANTS_WRITE;
    default:
        return is_distrusted ? OUTER_TLS_DISTRUSTED : OUTER_TLS_FAILED;
    }
}

/*
 * With no renegotiation, a read has to write only for a peer that provokes answers and does not
 * read them, and a write has to read only for one that stops within a message. Both are cut off.
 */
ssize_t outer_tls_receive(SSL *outer_tls, char *room, size_t size)
{
    REQUIRE(size >= OUTER_TLS_RECORD_SIZE);
    size_t count = 0;
    if (SSL_read_ex(outer_tls, room, size, &count))
        return (ssize_t)count;
    int kind = take_error(outer_tls, 0);
    errno = kind == SSL_ERROR_WANT_READ ? EAGAIN : ECONNRESET;
    return kind == SSL_ERROR_ZERO_RETURN ? 0 : -1;
}

ssize_t outer_tls_send(SSL *outer_tls, struct slice bytes)
{
    size_t sent = 0;
    for (size_t count = 0; sent < bytes.length; sent += count) {
        struct slice rest = slice_drop(bytes, sent);
        if (!SSL_write_ex(outer_tls, rest.data, rest.length, &count)) {
            errno = take_error(outer_tls, 0) == SSL_ERROR_WANT_WRITE ? EAGAIN : ECONNRESET;
            return sent && errno == EAGAIN ? (ssize_t)sent : -1;
        }
    }
    return (ssize_t)sent;
}

bool outer_tls_finish(SSL *outer_tls)
{
    int result = SSL_shutdown(outer_tls);
    return result >= 0 || take_error(outer_tls, result) != SSL_ERROR_WANT_WRITE;
}
