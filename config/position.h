/* Errors that say where in a policy the mistake is. */
#pragma once

#include "policy/policy.h"

/* Like error_set() and error_wrap(), with FILE:LINE:COLUMN first. Always false. */
#define error_at(error, position, ...)                                                             \
    (error_format(error, __VA_ARGS__), error_locate(error, position))
#define error_locate(error, position) (error_format_position(error, position), false)

void error_format_position(struct error *error, struct position position);
