/*
 * The CA's two files: the line "keyhole-ca 1", and then PEM. Other PEM readers skip that line.
 * A CA that the operator supplies has no such line. Private to this folder.
 */
#pragma once

#include <openssl/x509.h>

#include "credentials/ca/chain.h"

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
