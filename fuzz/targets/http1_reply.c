/* What an origin sends over HTTP/1.1, read as the answer to each kind of request. */
#include "fuzz/fuzz.h"
#include "fuzz/support/http1_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    http1_check(READ_REPLIES, fuzz_input(data, size));
    http1_check(READ_REPLIES_TO_HEAD, fuzz_input(data, size));
    http1_check(READ_REPLIES_TO_UPGRADE, fuzz_input(data, size));
    return 0;
}
