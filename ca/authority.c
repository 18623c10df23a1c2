#include "ca/authority.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdlib.h>

#include "ca/certificate.h"
#include "ca/format.h"
#include "lib/base/memory.h"

struct authority {
    X509 *certificate;
    EVP_PKEY *key;
};

/* This also fills the caches that OpenSSL keeps in a certificate, before threads share it. */
static bool check_certificate(X509 *certificate, struct error *error)
{
    if (X509_self_signed(certificate, 1) != 1)
        return error_set(error, CERTIFICATE_FILE " is damaged: its signature does not verify");
    if (X509_check_ca(certificate) != 1 || !X509_get0_subject_key_id(certificate))
        return error_set(error, CERTIFICATE_FILE " is not a CA with a key identifier");
    if (X509_cmp_current_time(X509_get0_notAfter(certificate)) <= 0)
        return error_set(error, CERTIFICATE_FILE " has expired");
    if (X509_cmp_current_time(X509_get0_notBefore(certificate)) >= 0)
        return error_set(error, CERTIFICATE_FILE " is not valid yet: the clock may be wrong");
    return true;
}

static bool check_key(const struct authority *authority, struct error *error)
{
    if (X509_check_private_key(authority->certificate, authority->key) != 1)
        return error_set(error, KEY_FILE " does not match " CERTIFICATE_FILE);
    /* The comparison above reads only the public half that is stored with the key. */
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(authority->key, NULL);
    bool ok = context && EVP_PKEY_pairwise_check(context) == 1;
    EVP_PKEY_CTX_free(context);
    return ok || error_set(error, KEY_FILE " is damaged: its halves do not match");
}

struct authority *authority_load(const struct authority_files *files, struct error *error)
{
    struct authority *authority = allocate(sizeof *authority);
    authority->certificate = format_read_certificate(files->certificate, error);
    if (authority->certificate && check_certificate(authority->certificate, error))
        authority->key = format_read_key(files->key, error);
    if (authority->key && check_key(authority, error))
        return authority;
    ERR_clear_error();
    authority_free(authority);
    return NULL;
}

void authority_free(struct authority *authority)
{
    if (!authority)
        return;
    X509_free(authority->certificate);
    EVP_PKEY_free(authority->key);
    free(authority);
}

bool authority_mint(const struct authority *authority, struct slice host, struct slice public_key,
                    struct buffer *leaf, struct error *error)
{
    X509 *certificate =
        certificate_make_leaf(authority->certificate, authority->key, host, public_key, error);
    if (!certificate)
        return false;
    unsigned char *encoded = NULL;
    int length = i2d_X509(certificate, &encoded);
    if (length > 0)
        buffer_append(leaf, slice_bytes(encoded, (size_t)length));
    OPENSSL_free(encoded);
    X509_free(certificate);
    return length > 0 || error_openssl(error, "cannot encode a certificate");
}
