/* For targets whose input is traffic, and whose policy is a constant. */
#pragma once

#include "config/policy.h"

static inline struct policy *fixed_policy(const char *text)
{
    struct policy_source source = {.name = SLICE("fuzz"),
                                   .file = SLICE("fuzz.yaml"),
                                   .text = slice_of(text),
                                   .folder = SLICE("/")};
    struct error error;
    struct policy *policy = policy_parse(&source, &error);
    if (!policy)
        fatal("%s", error.message);
    return policy;
}
