#include "cli/serve/port_identity.h"

#include <fcntl.h>
#include <openssl/pem.h>

#include "credentials/ca/supplied.h"
#include "lib/base/file.h"
#include "lib/base/forked.h"
#include "lib/net/outer_tls.h"

enum {
    PEM_LIMIT = 64 * 1024,
};

void port_identity_check_flags(struct port_identity *identity, const struct arguments *arguments)
{
    identity->in_force = identity->staged = -1;
    if (!identity->certificate_path != !identity->key_path)
        arguments_fail(arguments, "--tls-cert and --tls-key go together");
}

struct staging {
    const struct port_identity *identity;
    const struct authority_files *authority;
};

/* The proxy gets this key, and must never hold a CA's. */
static bool check_apart(EVP_PKEY *key, const struct authority_files *authority, struct error *error)
{
    SCOPED(buffer_free) struct buffer pem = {0};
    bool ok = authority_files_read_certificate(authority, &pem, error);
    BIO *input = BIO_new_mem_buf(buffer_string(&pem), -1);
    REQUIRE(input);
    for (X509 *each = NULL; ok && (each = PEM_read_bio_X509(input, NULL, NULL, NULL));) {
        ok = X509_check_private_key(each, key) != 1 ||
             error_set(error, "this is the CA's key; give the port a key of its own");
        X509_free(each);
    }
    BIO_free(input);
    return ok;
}

static bool check_pair(const struct staging *staging, struct slice certificates, struct slice key,
                       struct error *error)
{
    SSL_CTX *context = outer_tls_context_new(certificates, key, error);
    bool ok = context && check_apart(SSL_CTX_get0_privatekey(context), staging->authority, error);
    SSL_CTX_free(context);
    return ok || error_wrap(error, "--tls-cert %s, --tls-key %s",
                            staging->identity->certificate_path, staging->identity->key_path);
}

static bool read_key(const char *path, struct buffer *key, struct error *error)
{
    SCOPED_DESCRIPTOR descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (descriptor < 0)
        return error_system(error, "%s", path);
    return supplied_check_private(descriptor, path, error) &&
           (descriptor_read_all(descriptor, PEM_LIMIT, key, error) ||
            error_wrap(error, "%s", path));
}

static bool fill_staged(const void *argument, struct error *error)
{
    const struct staging *staging = argument;
    const struct port_identity *identity = staging->identity;
    SCOPED(buffer_free) struct buffer certificates = {0};
    SCOPED(buffer_free) struct buffer key = {0};
    SCOPED(buffer_free) struct buffer both = {0};
    if (!file_read(identity->certificate_path, PEM_LIMIT, &certificates, error) ||
        !read_key(identity->key_path, &key, error) ||
        !check_pair(staging, buffer_slice(&certificates), buffer_slice(&key), error))
        return false;
    buffer_put_string(&both, buffer_slice(&certificates));
    buffer_put_string(&both, buffer_slice(&key));
    return write_and_seal(identity->staged, &both, error);
}

bool port_identity_stage(struct port_identity *identity, const struct authority_files *authority,
                         struct error *error)
{
    if (!identity->key_path)
        return true;
    descriptor_close(&identity->staged);
    identity->staged = memory_file_empty("port-identity", error);
    if (identity->staged >= 0 &&
        !run_in_child(fill_staged, &(struct staging){identity, authority}, error))
        descriptor_close(&identity->staged);
    return identity->staged >= 0;
}

void port_identity_settle(struct port_identity *identity, bool keep)
{
    if (keep && identity->staged >= 0) {
        descriptor_close(&identity->in_force);
        identity->in_force = identity->staged;
        identity->staged = -1;
    }
    descriptor_close(&identity->staged);
}

void port_identity_close(struct port_identity *identity)
{
    descriptor_close(&identity->in_force);
    descriptor_close(&identity->staged);
}
