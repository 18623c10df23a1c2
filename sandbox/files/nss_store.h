/* A certificate database for NSS, the only place where every build of Chromium looks for a CA. */
#pragma once

#include "lib/base/buffer.h"

/* Adds a cert9.db that trusts each certificate of a PEM bundle to vouch for servers. */
MUST_CHECK bool nss_store_make(struct slice bundle_pem, struct buffer *store, struct error *error);
