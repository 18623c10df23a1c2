/* Bounds how many refused connections are listed, so that a port scan hides no refused request. */
#pragma once

#include "lib/base/token_bucket.h"
#include "lib/url/address.h"

enum {
    RECORD_BURST = 128,
    RECORD_INTERVAL = 100, /* milliseconds in which one more record is earned */
};

/* {0} is a full budget. */
struct record_budget {
    struct token_bucket bucket;
    struct endpoint last;
};

/*
 * Whether to list a connection, at `now` in milliseconds. Repeats of the last one get only half of
 * the burst, so that a client that keeps retrying does not hide the others.
 */
MUST_CHECK bool record_budget_take(struct record_budget *budget, const struct endpoint *dialled,
                                   uint64_t now);
