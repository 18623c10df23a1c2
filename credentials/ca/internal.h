/*
 * Private to this folder: a CA's chain of certificates (chain.c), its two files (format.c), the
 * certificates that it signs (certificate.c), and the work on its key in a child process (files.c).
 */
#pragma once

#include <openssl/x509.h>

#include "credentials/ca/authority.h"
#include "lib/base/buffer.h"
#include "lib/base/forked.h"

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

#define CA_FILE_LIMIT ((size_t)64 * 1024)
#define KEY_FILE "key.pem"
#define CERTIFICATE_FILE "certificate.pem"

/* Each adds the contents of a file. */
MUST_CHECK bool format_write_key(const EVP_PKEY *key, struct buffer *file, struct error *error);
MUST_CHECK bool format_write_certificate(const X509 *certificate, struct buffer *file,
                                         struct error *error);
/* Adds the PEM alone. */
MUST_CHECK bool format_write_pem(const X509 *certificate, struct buffer *pem, struct error *error);

/* Follows links. The caller closes the descriptor, whatever the result. */
MUST_CHECK bool format_open(const char *path, int *descriptor, struct error *error);
MUST_CHECK EVP_PKEY *format_read_key(int descriptor, bool is_supplied, struct error *error);
/* Never empty. */
MUST_CHECK certificate_chain *format_read_chain(int descriptor, bool is_supplied,
                                                struct error *error);

/* For a P-256 key: a self-signed CA that can sign leaves only; or null. */
MUST_CHECK X509 *certificate_make_root(EVP_PKEY *key, struct error *error);

/* Checks the host and the public key, which are as for authority_mint(). */
MUST_CHECK X509 *certificate_make_leaf(const certificate_chain *chain, EVP_PKEY *issuer_key,
                                       struct slice host, struct slice public_key,
                                       struct error *error);

/* As error_set(), adding OpenSSL's reason and emptying its queue of errors. */
#define error_openssl(error, action) (error_format_openssl(error, action), false)
void error_format_openssl(struct error *error, const char *action);

/* Adds the contents of a new CA's two files. Only for a child. */
MUST_CHECK bool child_generate(struct buffer *key_file, struct buffer *certificate_file,
                               struct error *error);

/* Makes `files` sealed copies, safe from changes on disk, and checks them unless `is_unchecked`. */
MUST_CHECK bool child_copy_files(const struct authority_files *originals,
                                 struct authority_files *files, struct error *error);
