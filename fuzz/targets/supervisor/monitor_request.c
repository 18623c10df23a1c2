/* The answer to a scraper does not depend on how its bytes arrive, and only our paths get a page.
 */
#include "fuzz/fuzz.h"
#include "supervisor/monitor/request.h"

static void check_path(struct slice input, bool is_head, const char *path)
{
    struct slice method = is_head ? SLICE("HEAD ") : SLICE("GET ");
    struct slice target = slice_drop(input, method.length);
    struct slice rest = slice_drop(target, strlen(path));
    PROPERTY(slice_starts_with(input, method) && slice_starts_with(target, slice_of(path)));
    PROPERTY(slice_starts_with(rest, SLICE(" HTTP/1.")) || slice_starts_with(rest, SLICE("?")));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const paths[MONITOR_TOO_LARGE + 1] = {[MONITOR_METRICS] = "/metrics",
                                                             [MONITOR_HEALTH] = "/healthz",
                                                             [MONITOR_READINESS] = "/readyz"};
    struct slice input = fuzz_input(data, size);
    bool is_head = false;
    enum monitor_request whole = monitor_request_match(input, &is_head);
    PROPERTY(whole != MONITOR_INCOMPLETE || size < MONITOR_HEAD_LIMIT);
    if (paths[whole])
        check_path(input, is_head, paths[whole]);
    for (size_t length = 0; length < size; length += 1 + length / 16) {
        enum monitor_request part = monitor_request_match(slice_take(input, length), &is_head);
        PROPERTY(part == MONITOR_INCOMPLETE || part == whole);
    }
    return 0;
}
