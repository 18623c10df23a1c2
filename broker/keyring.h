/*
 * The secrets' values at one moment, in locked memory, with a scrubber for them and for those that
 * they replaced. A keyring never changes: rotation makes a new one, and an exchange keeps the one
 * that it began with. Threads may share it.
 *
 * A scrubber takes far more locked memory than its values do. So it is made when an exchange first
 * needs it, and while none does, it is given up if that memory runs out. Exchanges that outlast
 * rotations keep old scrubbers in use, so one policy gets no more once it has half of that memory.
 */
#pragma once

#include <stdatomic.h>

#include "broker/scrub/scrubber.h"
#include "lib/base/list.h"

/* The current value and those before it, which an origin may still echo. */
#define KEYRING_DEPTH 3

struct keyring {
    atomic_size_t references;
    struct slice values[KEYRING_DEPTH][POLICY_SECRET_LIMIT]; /* newest first; empty if none */

    /* Private. */
    char *memory;
    size_t count;
    secret_set aws;
    uint64_t family;         /* shared with the keyrings that it was made from */
    struct scrubber *cached; /* or null; these three are under one lock for all keyrings */
    size_t borrowers;
    struct link link; /* among the idle or the borrowed, if it has a scrubber */
};

/* For a host that gets only captured credentials, while no secret is loaded. */
MUST_CHECK struct keyring *keyring_empty(const struct policy *policy, struct error *error);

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

/* For one who holds the keyring, and returns it before letting go. Null if there is no room. */
MUST_CHECK const struct scrubber *keyring_borrow_scrubber(struct keyring *keyring,
                                                          struct error *error);
void keyring_return_scrubber(struct keyring *keyring);

/* Both take null. */
struct keyring *keyring_hold(struct keyring *keyring);
void keyring_release(struct keyring *keyring);
