/* The values of --memory, --processes and --cpus, and of the keys of those names in `sandbox`. */
#pragma once

#include "policy/policy.h"

/* `name` is "memory", "processes" or "cpus". The error says what it takes, and has no name. */
MUST_CHECK bool resource_limit_parse(const char *name, struct slice text,
                                     struct resource_limits *limits, struct error *error);
