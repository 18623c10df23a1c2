/* Turns what a source delivered into a secret's value. */
#pragma once

#include "credentials/store/store.h"
#include "policy/policy.h"

/* In milliseconds from now. */
struct lifetime {
    uint64_t refresh; /* from then on, a use also asks for a new value */
    uint64_t expiry;  /* from then on, a use waits for it */
};

/*
 * Adds the value, which is valid in a header: not empty, with no CR, LF or NUL. `entry_key` is for
 * a secret in the store. The message quotes nothing of what was read.
 */
MUST_CHECK bool value_read(const struct secret *secret, int descriptor,
                           const uint8_t entry_key[STORE_KEY_SIZE], struct buffer *value,
                           struct lifetime *lifetime, struct error *error);
