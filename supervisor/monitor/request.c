#include "supervisor/monitor/request.h"

static enum monitor_request match_path(struct slice target)
{
    struct slice path = slice_take(target, slice_find(target, '?'));
    if (slice_is(path, "/metrics"))
        return MONITOR_METRICS;
    if (slice_is(path, "/healthz"))
        return MONITOR_HEALTH;
    return slice_is(path, "/readyz") ? MONITOR_READINESS : MONITOR_BAD_PATH;
}

enum monitor_request monitor_request_match(struct slice input, bool *is_head)
{
    *is_head = false;
    input = slice_take(input, MONITOR_HEAD_LIMIT);
    if (slice_search(input, SLICE("\r\n\r\n")) == input.length)
        return input.length < MONITOR_HEAD_LIMIT ? MONITOR_INCOMPLETE : MONITOR_TOO_LARGE;

    /* RFC 9112 section 3. */
    struct slice rest = slice_take(input, slice_find(input, '\r'));
    struct slice method;
    struct slice target;
    if (!slice_cut(rest, ' ', &method, &rest) || !slice_cut(rest, ' ', &target, &rest) ||
        !(slice_is(rest, "HTTP/1.1") || slice_is(rest, "HTTP/1.0")))
        return MONITOR_MALFORMED;
    *is_head = slice_is(method, "HEAD");
    return *is_head || slice_is(method, "GET") ? match_path(target) : MONITOR_BAD_METHOD;
}
