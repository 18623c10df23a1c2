/* Which requests `run --learn` lets through although no rule allows them. No I/O. */
#pragma once

#include "lib/url/destination.h"
#include "policy/policy.h"

/* Whether learning may allow a request to this destination, to which `bound` are bound. */
bool learning_covers(const struct policy *policy, const struct destination *destination,
                     secret_set bound);

/* Whether only learning leads to this destination, so that upstream.private does not apply. */
bool learning_keeps_public(const struct policy *policy, const struct destination *destination);
