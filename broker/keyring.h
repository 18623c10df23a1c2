/*
 * The secrets' values at one moment, in locked memory, with a scrubber for them and for those that
 * they replaced. A keyring never changes: rotation makes a new one, and an exchange keeps the one
 * that it began with. Threads may share it.
 */
#pragma once

#include <stdatomic.h>

#include "broker/scrub/scrubber.h"

#define SECRET_LIMIT ((size_t)16 * 1024)
/* The current value and those before it, which an origin may still echo. */
#define KEYRING_DEPTH 3

struct keyring {
    atomic_size_t references;
    struct slice values[KEYRING_DEPTH][POLICY_SECRET_LIMIT]; /* newest first; empty if none */
    struct scrubber *scrubber;
    char *memory;
};

/* `previous` with one value replaced. It may be null, and stays the caller's. */
MUST_CHECK struct keyring *keyring_rotate(const struct keyring *previous,
                                          const struct policy *policy, size_t index,
                                          struct slice value, struct error *error);

/*
 * The values of `previous` for the secrets that `policy` has too, by name. `*result` is null if
 * there are none.
 */
MUST_CHECK bool keyring_inherit(const struct keyring *previous,
                                const struct policy *previous_policy, const struct policy *policy,
                                struct keyring **result, struct error *error);

/* Both take null. */
struct keyring *keyring_hold(struct keyring *keyring);
void keyring_release(struct keyring *keyring);
