/*
 * The CA's two files: the line "keyhole-ca 1", and then PEM. Other PEM readers skip that line.
 * Private to this folder.
 */
#pragma once

#include <openssl/x509.h>

#include "lib/base/buffer.h"

#define KEY_FILE "key.pem"
#define CERTIFICATE_FILE "certificate.pem"

/* Each adds the contents of a file. */
MUST_CHECK bool format_write_key(const EVP_PKEY *key, struct buffer *file, struct error *error);
MUST_CHECK bool format_write_certificate(const X509 *certificate, struct buffer *file,
                                         struct error *error);
/* Adds the PEM alone. */
MUST_CHECK bool format_write_pem(const X509 *certificate, struct buffer *pem, struct error *error);

MUST_CHECK EVP_PKEY *format_read_key(int descriptor, struct error *error);
MUST_CHECK X509 *format_read_certificate(int descriptor, struct error *error);
