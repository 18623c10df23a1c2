/* What an agent sends over HTTP/1.1. */
#include "fuzz/fuzz.h"
#include "fuzz/support/http1_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    http1_check(READ_REQUESTS, fuzz_input(data, size));
    return 0;
}
