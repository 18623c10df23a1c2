#include "lib/net/bundle.h"

#include <errno.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"

enum {
    BUNDLE_LIMIT = 16 * 1024 * 1024,
};

/* SSL_CERT_FILE is not consulted: what receives a key must not depend on a stray variable. */
static const char *const system_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu, Arch, Alpine */
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora, RHEL */
    "/etc/pki/tls/certs/ca-bundle.crt",                  /* older RHEL */
    "/etc/ssl/ca-bundle.pem",                            /* SUSE */
    "/etc/ssl/cert.pem",
};

bool bundle_read_system(struct buffer *pem, struct error *error)
{
    size_t length = buffer_length(pem);
    for (size_t i = 0; i < COUNT_OF(system_bundles); i++) {
        if (file_read(system_bundles[i], BUNDLE_LIMIT, pem, error))
            return true;
        if (errno != ENOENT && errno != ENOTDIR) {
            buffer_truncate(pem, length);
            return error_wrap(error, "cannot read the system's roots");
        }
    }
    return true;
}

bool bundle_make(struct slice authority_pem, struct buffer *pem, struct error *error)
{
    buffer_append(pem, authority_pem);
    if (!slice_ends_with(authority_pem, SLICE("\n")))
        buffer_put_u8(pem, '\n');
    return bundle_read_system(pem, error);
}
