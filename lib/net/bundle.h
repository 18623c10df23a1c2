/* Trust bundles: what clients and keyhole itself verify certificates against. */
#pragma once

#include <openssl/x509.h>

#include "lib/base/buffer.h"
#include "lib/base/slice.h"

/* Adds the system's roots as PEM, or nothing on a system that has none. */
MUST_CHECK bool bundle_read_system(struct buffer *pem, struct error *error);

/* Adds our CA and then the system's roots: several clients take a bundle in place of those. */
MUST_CHECK bool bundle_make(struct slice authority_pem, struct buffer *pem, struct error *error);

/* Both are PEM. `system` outlives the result. `extra` is empty, or holds a certificate. */
MUST_CHECK X509_STORE *roots_new(struct slice system, struct slice extra, struct error *error);
