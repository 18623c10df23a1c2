/* A private key from a file, the store or a command. No I/O. */
#pragma once

#include <openssl/types.h>

#include "lib/base/buffer.h"

/* Adds its public half as on the wire. A message quotes nothing of the text. */
MUST_CHECK EVP_PKEY *private_key_parse(struct slice text, struct buffer *public_key,
                                       struct error *error);

/* Adds a signature as on the wire. The algorithm must be one of the key's. */
MUST_CHECK bool private_key_sign(EVP_PKEY *key, struct slice algorithm, struct slice data,
                                 struct buffer *signature);
