/*
 * Compares what two policies do to a request beyond deciding on it. A request that has begun cannot
 * be checked again, since its fields and body have gone. No I/O.
 */
#pragma once

#include "policy/decision.h"

/* The secret of this name among `secrets` of the policy, or null. */
const struct secret *policy_diff_find_secret(const struct policy *policy, secret_set secrets,
                                             struct slice name);

/* Whether `later` would put this request to a check that `earlier` does not. */
bool policy_diff_adds_checks(const struct policy *earlier, const struct policy *later,
                             const struct request *request);
