/* What the proxy tells a session. One that is read is written out again as it was. */
#include "ipc/session_opening.h"

#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct session_opening opening;
    if (!session_opening_decode(fuzz_input(data, size), &opening))
        return 0;
    struct buffer again = {0};
    session_opening_encode(&opening, &again);
    PROPERTY(slice_equal(slice_drop(buffer_slice(&again), 4), fuzz_input(data, size)));
    buffer_free(&again);
    return 0;
}
