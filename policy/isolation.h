/* The values of --isolation and sandbox.isolation. */
#pragma once

#include "policy/policy.h"

#define ISOLATION_CHOICES "namespace, gvisor or vm"

static inline const char *isolation_name(enum isolation isolation)
{
    static const char *const names[ISOLATION_COUNT] = {"namespace", "gvisor", "vm"};
    return names[isolation];
}

static inline bool isolation_parse(struct slice word, enum isolation *isolation)
{
    for (*isolation = 0; *isolation < ISOLATION_COUNT; ++*isolation) {
        if (slice_is(word, isolation_name(*isolation)))
            return true;
    }
    return false;
}
