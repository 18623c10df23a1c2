/* AWS credentials, as a secret's value holds them. No I/O. */
#pragma once

#include "lib/base/buffer.h"

struct aws_credentials {
    struct slice access_key;
    struct slice secret_key;
    struct slice session_token; /* empty unless they are temporary */
};

/*
 * Reads a secret's value: ID:SECRET, ID:SECRET:TOKEN, or the JSON of a credential_process. Adds it
 * in one of the first two forms, which is what signing takes. The message quotes nothing.
 */
MUST_CHECK bool aws_credentials_normalise(struct slice text, struct buffer *value,
                                          struct error *error);

/* Slices of a normalised value. */
struct aws_credentials aws_credentials_split(struct slice value);
