/* Finds secrets in text, in the forms that an origin might echo them. No I/O. */
#pragma once

#include "lib/base/buffer.h"
#include "policy/policy.h"

struct scrub_value {
    struct slice value; /* not empty, and with no control character but tab */
    size_t secret;      /* its index in the policy; several values may share one */
};

struct scrub_hits {
    secret_set secrets;
    uint64_t count;
};

struct scrubber;

/* Copies what it needs into locked memory. It never changes, so threads may share it. */
MUST_CHECK struct scrubber *scrubber_new(const struct scrub_value *values, size_t count,
                                         struct error *error);
/* Takes null. */
void scrubber_free(struct scrubber *scrubber);

/* The locked memory that it cannot do without. */
size_t scrubber_size(const struct scrubber *scrubber);
/* The most text that one echo can cover. */
size_t scrubber_longest(const struct scrubber *scrubber);

/*
 * Overwrites with * each secret that begins in the first `limit` bytes of `text`. `masked` is empty
 * or holds a copy of the text; the first hit makes that copy, so clean text costs none. Gives the
 * offset at which the last hit ends, or 0.
 */
size_t scrubber_mask(const struct scrubber *scrubber, struct slice text, size_t limit,
                     struct buffer *masked, struct scrub_hits *hits);
