/*
 * The certificates that origins are verified against. Parsing all of the system's roots costs tens
 * of milliseconds, so each is parsed only when a chain names it. No file is opened after this call.
 */
#pragma once

#include <openssl/x509.h>

#include "lib/base/slice.h"

/* Both are PEM. `system` outlives the result. `extra` is empty, or holds a certificate. */
MUST_CHECK X509_STORE *roots_new(struct slice system, struct slice extra, struct error *error);
