#include "policy/telemetry.h"

bool is_telemetry(const struct destination *destination, struct slice target)
{
    struct slice path = slice_before(target, '?');
    for (const char *const *each = telemetry_places; *each; each++) {
        struct slice host = slice_before(slice_of(*each), '/');
        struct slice base = slice_drop(slice_of(*each), host.length);
        if (slice_equal(host, destination_host(destination)) && slice_starts_with(path, base) &&
            (path.length == base.length || path.data[base.length] == '/'))
            return true;
    }
    return false;
}
