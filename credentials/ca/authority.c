#include "credentials/ca/authority.h"

#include <openssl/err.h>
#include <stdlib.h>

#include "credentials/ca/internal.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"

struct authority {
    certificate_chain *chain;
    EVP_PKEY *key;
    struct buffer issuers; /* in DER, as they follow each leaf */
};

/* The generator of P-256 (SEC 2 section 2.4.2): a valid key, for a leaf that is never sent. */
#define TRIAL_KEY                                                                                  \
    "\x04\x6b\x17\xd1\xf2\xe1\x2c\x42\x47\xf8\xbc\xe6\xe5\x63\xa4\x40\xf2\x77\x03\x7d\x81\x2d\xeb" \
    "\x33\xa0\xf4\xa1\x39\x45\xd8\x98\xc2\x96\x4f\xe3\x42\xe2\xfe\x1a\x7f\x9b\x8e\xe7\xeb\x4a\x7c" \
    "\x0f\x9e\x16\x2b\xce\x33\x57\x6b\x31\x5e\xce\xcb\xb6\x40\x68\x37\xbf\x51\xf5"

static bool encode(const X509 *certificate, struct buffer *der, struct error *error)
{
    unsigned char *encoded = NULL;
    int length = i2d_X509(certificate, &encoded);
    if (length > 0)
        buffer_append(der, slice_bytes(encoded, (size_t)length));
    OPENSSL_free(encoded);
    return length > 0 || error_openssl(error, "cannot encode a certificate");
}

/* A client that does not have the root gains nothing from being sent it. */
static bool encode_issuers(struct authority *authority, struct error *error)
{
    for (int i = 0; i < sk_X509_num(authority->chain); i++) {
        X509 *certificate = sk_X509_value(authority->chain, i);
        if (X509_self_signed(certificate, 0) != 1 &&
            !encode(certificate, &authority->issuers, error))
            return false;
    }
    return true;
}

static bool check_key(const struct authority *authority, bool is_supplied, struct error *error)
{
    return X509_check_private_key(sk_X509_value(authority->chain, 0), authority->key) == 1 ||
           error_set(error, is_supplied ? "the key does not match the file's first certificate"
                                        : KEY_FILE " does not match " CERTIFICATE_FILE);
}

/* Only a signature shows that the key's private half belongs to its public one. */
static bool check_trial_leaf(const struct authority *authority, struct error *error)
{
    struct buffer der = {0};
    bool ok = authority_mint(authority, SLICE("trial.invalid"), SLICE(TRIAL_KEY), &der, error);
    const unsigned char *bytes = (const unsigned char *)buffer_slice(&der).data;
    X509 *leaf = ok ? d2i_X509(NULL, &bytes, (long)buffer_length(&der)) : NULL;
    if (ok && (!leaf || X509_verify(leaf, authority->key) != 1))
        ok = error_set(error, "the key is damaged: its halves do not match");
    ok = ok && chain_check_leaf(authority->chain, leaf, error);
    X509_free(leaf);
    buffer_free(&der);
    return ok;
}

struct authority *authority_load(const struct authority_files *files, struct error *error)
{
    struct authority *authority = allocate(sizeof *authority);
    authority->chain = format_read_chain(files->certificate, files->is_supplied, error);
    if (authority->chain && chain_check_form(authority->chain, error) &&
        chain_check_dates(authority->chain, error))
        authority->key = format_read_key(files->key, files->is_supplied, error);
    bool ok = authority->key && check_key(authority, files->is_supplied, error) &&
              encode_issuers(authority, error);
    ERR_clear_error();
    if (ok)
        return authority;
    authority_free(authority);
    return NULL;
}

bool authority_check(const struct authority *authority, int warnings, struct error *error)
{
    struct buffer lines = {0};
    chain_write_warnings(authority->chain, &lines);
    bool ok = check_trial_leaf(authority, error) &&
              descriptor_write_all(warnings, buffer_slice(&lines), error);
    buffer_free(&lines);
    return ok;
}

void authority_free(struct authority *authority)
{
    if (!authority)
        return;
    chain_free(authority->chain);
    EVP_PKEY_free(authority->key);
    buffer_free(&authority->issuers);
    free(authority);
}

unsigned authority_mint_cost(const struct authority *authority)
{
    unsigned bits = (unsigned)EVP_PKEY_get_bits(authority->key);
    if (!EVP_PKEY_is_a(authority->key, "RSA"))
        return bits > 256 ? 4 : 1;
    /* The time that RSA takes grows with the cube of the key's size. */
    unsigned size = bits / 1024;
    return size * size * size / 4;
}

bool authority_mint(const struct authority *authority, struct slice host, struct slice public_key,
                    struct buffer *leaf, struct error *error)
{
    X509 *certificate =
        certificate_make_leaf(authority->chain, authority->key, host, public_key, error);
    bool ok = certificate && encode(certificate, leaf, error);
    if (ok)
        buffer_append(leaf, buffer_slice(&authority->issuers));
    X509_free(certificate);
    return ok;
}
