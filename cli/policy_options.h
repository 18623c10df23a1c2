/* The POLICY flags that most commands share, and loading the policy that they name. */
#pragma once

#include "config/policy.h"

struct loaded_policy {
    struct policy_source source;
    struct policy *policy;
    const char *path; /* absolute; null if no file was read */
    struct arena arena;
};
