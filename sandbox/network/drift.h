/*
 * What a reloaded policy asks for that was fixed when its sandbox or gateway was made for `first`.
 * Each function adds sentences for the operator.
 */
#pragma once

#include "lib/base/words.h"
#include "policy/policy.h"

void drift_in_gateway(const struct policy *first, const struct policy *next, struct words *caveats);
/* That, and its ports, variables, files and shares. */
void drift_in_sandbox(const struct policy *first, const struct policy *next, struct words *caveats);
