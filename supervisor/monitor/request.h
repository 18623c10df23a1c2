/*
 * All that the supervisor makes of a scraper's bytes: it finds the end of the head and compares the
 * first line with fixed text. No field is read, and nothing of a request is kept or sent back.
 */
#pragma once

#include "lib/base/slice.h"

#define MONITOR_HEAD_LIMIT ((size_t)8192)

enum monitor_request {
    MONITOR_INCOMPLETE, /* never with MONITOR_HEAD_LIMIT bytes or more */
    MONITOR_METRICS,
    MONITOR_HEALTH,
    MONITOR_READINESS,
    MONITOR_BAD_PATH,
    MONITOR_BAD_METHOD,
    MONITOR_MALFORMED,
    MONITOR_TOO_LARGE,
};

/* `input` is all that has arrived. `is_head` says that the reply must have no body. */
enum monitor_request monitor_request_match(struct slice input, bool *is_head);
