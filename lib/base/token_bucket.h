/* A rate limit that allows bursts. A bucket belongs to one thread. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

/* {0} is a full bucket. */
struct token_bucket {
    uint64_t full_at; /* when it will have refilled, if nothing more is taken */
};

/*
 * Takes `count` tokens, or none if there are too few. The bucket holds `capacity` tokens, and gains
 * one in each `interval`. Times are in milliseconds.
 */
MUST_CHECK bool token_bucket_take(struct token_bucket *bucket, uint64_t count, uint64_t capacity,
                                  uint64_t interval, uint64_t now);
