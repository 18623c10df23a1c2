/*
 * Where a sandbox must listen for the hosts that its command reaches without asking the DNS stub:
 * literal addresses, and localhost. No I/O.
 */
#pragma once

#include "policy/policy.h"

struct literals {
    struct endpoint *items; /* each once, and none on port 80 or 443 */
    size_t count;
};

/* Leaves out what the address guard would refuse, so a wildcard takes no port of localhost. */
struct literals literals_find(const struct policy *policy);
bool literals_contain(const struct literals *literals, const struct endpoint *endpoint);
void literals_free(struct literals *literals);
