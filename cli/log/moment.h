/* Points in time, as milliseconds since 1970. What names no zone is in the local one. */
#pragma once

#include "lib/base/slice.h"

/* YYYY-MM-DD, perhaps with T or a space and HH:MM[:SS[.FRACTION]], and then Z or an offset. */
MUST_CHECK bool moment_parse(struct slice text, int64_t *moment);

/* The same; or a time of day, the last that has passed; or a time ago, such as 90s or 1h30m. */
MUST_CHECK bool moment_parse_relative(struct slice text, int64_t now, int64_t *moment);
