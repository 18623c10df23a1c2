/* Turns what a source delivered into a secret's value. */
#pragma once

#include "lib/base/buffer.h"
#include "policy/policy.h"

/* In milliseconds from now. */
struct lifetime {
    uint64_t refresh; /* from then on, a use also asks for a new value */
    uint64_t expiry;  /* from then on, a use waits for it */
};

/* Of a file or the store. Asking costs one open, and only while the secret is in use. */
#define LIFETIME_OF_A_FILE ((struct lifetime){.refresh = 500, .expiry = 1000})

/*
 * Adds the value, which is valid in a header: not empty, with no CR, LF or NUL. The message quotes
 * nothing of the text.
 */
MUST_CHECK bool value_parse(const struct secret *secret, struct slice text, struct buffer *value,
                            struct lifetime *lifetime, struct error *error);
/* The same for the text in a file, or in a helper's pipe. */
MUST_CHECK bool value_read(const struct secret *secret, int descriptor, struct buffer *value,
                           struct lifetime *lifetime, struct error *error);
