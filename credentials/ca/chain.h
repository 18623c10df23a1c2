/*
 * What is asked of a CA's certificates: the one that signs, and then its issuers in order, with or
 * without the root. Private to this folder.
 */
#pragma once

#include <openssl/x509.h>

#include "lib/base/buffer.h"

#define CHAIN_LIMIT 8

typedef STACK_OF(X509) certificate_chain;

/* Takes null. */
void chain_free(certificate_chain *chain);
X509 *chain_top(const certificate_chain *chain);

/* Each is a CA that may sign certificates, has a strong key, and is signed by the next. */
MUST_CHECK bool chain_check_form(const certificate_chain *chain, struct error *error);
MUST_CHECK bool chain_check_dates(const certificate_chain *chain, struct error *error);
/* Verifies a leaf as a strict client would, except that its name may be outside the constraints. */
MUST_CHECK bool chain_check_leaf(certificate_chain *chain, X509 *leaf, struct error *error);

/* The certificate that expires first. */
const X509 *chain_shortest_lived(const certificate_chain *chain);
bool chain_has_name_constraints(const certificate_chain *chain);
/* Adds a line for each thing that the operator should know of. */
void chain_write_warnings(const certificate_chain *chain, struct buffer *lines);

/* For messages. Bytes that are not printable ASCII are escaped. */
struct name_text {
    char text[128];
};
struct name_text name_to_text(const X509_NAME *name);
