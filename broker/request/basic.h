/*
 * Basic authentication has two halves, and servers take a key from either. This judges the half
 * that stands beside a placeholder. No I/O.
 */
#pragma once

#include "policy/policy.h"

/* Whether `half` is one of the secret's `users`; or, if it lists none, has the shape of a name. */
bool basic_half_is_name(const struct secret *secret, struct slice half);
