#include "cli/serve/port_identity.h"

#include <sys/mman.h>

#include "lib/base/file.h"
#include "lib/base/forked.h"
#include "lib/net/envelope.h"

enum {
    PEM_LIMIT = 64 * 1024,
};

static bool take_once(struct arguments *arguments, const char *flag, const char **path)
{
    const char *before = *path;
    bool taken = arguments_value(arguments, flag, path);
    if (taken && before)
        arguments_fail(arguments, "%s is given twice", flag);
    return taken;
}

bool port_identity_take(struct port_identity *identity, struct arguments *arguments)
{
    return take_once(arguments, "--tls-cert", &identity->certificate_path) ||
           take_once(arguments, "--tls-key", &identity->key_path);
}

void port_identity_check_flags(struct port_identity *identity, const struct arguments *arguments)
{
    identity->in_force = identity->staged = -1;
    if (!identity->certificate_path != !identity->key_path)
        arguments_fail(arguments, "--tls-cert and --tls-key go together");
}

static bool check_pair(const struct port_identity *identity, struct slice certificates,
                       struct slice key, struct error *error)
{
    struct error cause;
    SSL_CTX *context = envelope_context_new(certificates, key, &cause);
    bool ok = context != NULL;
    SSL_CTX_free(context);
    return ok || error_set(error, "--tls-cert %s, --tls-key %s: %s", identity->certificate_path,
                           identity->key_path, cause.message);
}

static bool fill_staged(const void *argument, struct error *error)
{
    const struct port_identity *identity = argument;
    struct buffer certificates = {0};
    struct buffer key = {0};
    struct buffer both = {0};
    bool ok = file_read(identity->certificate_path, PEM_LIMIT, &certificates, error) &&
              file_read(identity->key_path, PEM_LIMIT, &key, error) &&
              check_pair(identity, buffer_slice(&certificates), buffer_slice(&key), error);
    buffer_put_string(&both, buffer_slice(&certificates));
    buffer_put_string(&both, buffer_slice(&key));
    ok = ok && write_and_seal(identity->staged, &both, error);
    buffer_free(&both);
    buffer_free(&key);
    buffer_free(&certificates);
    return ok;
}

bool port_identity_stage(struct port_identity *identity, struct error *error)
{
    if (!identity->key_path)
        return true;
    descriptor_close(&identity->staged);
    identity->staged = memfd_create("port-identity", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (identity->staged < 0)
        return error_system(error, "cannot make a file in memory");
    if (!run_in_child(fill_staged, identity, error))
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
