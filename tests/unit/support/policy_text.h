/* A policy from a string, for tests of the code that uses one. */
#pragma once

#include "config/policy.h"
#include "tests/unit/support/unit.h"

static inline struct policy *policy_from_text(const char *text)
{
    struct policy_source source = {.name = SLICE("test"),
                                   .file = SLICE("test.yaml"),
                                   .text = slice_of(text),
                                   .folder = SLICE("/policies"),
                                   .home = SLICE("/home/user")};
    struct error error;
    struct policy *policy = policy_parse(&source, &error);
    if (!policy)
        fail_msg("%s", error.message);
    return policy;
}
