/* Where a part of a policy was written, for errors and warnings. */
#pragma once

#include "lib/base/error.h"

struct position {
    const char *file; /* or a flag's name */
    unsigned line;    /* from 1; 0 for a flag */
    unsigned column;
};

/* Like error_set() and error_wrap(), with FILE:LINE:COLUMN first. Always false. */
#define error_at(error, position, ...)                                                             \
    (error_format(error, __VA_ARGS__), error_locate(error, position))
#define error_locate(error, position) (error_format_position(error, position), false)

void error_format_position(struct error *error, struct position position);
