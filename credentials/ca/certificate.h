/* Builds and signs the two kinds of certificate. Private to this folder. */
#pragma once

#include <openssl/x509.h>

#include "credentials/ca/chain.h"

/* For a P-256 key: a self-signed CA that can sign leaves only; or null. */
MUST_CHECK X509 *certificate_make_root(EVP_PKEY *key, struct error *error);

/* Checks the host and the public key, which are as for authority_mint(). */
MUST_CHECK X509 *certificate_make_leaf(const certificate_chain *chain, EVP_PKEY *issuer_key,
                                       struct slice host, struct slice public_key,
                                       struct error *error);

/* As error_set(), adding OpenSSL's reason and emptying its queue of errors. */
#define error_openssl(error, action) (error_format_openssl(error, action), false)
void error_format_openssl(struct error *error, const char *action);
