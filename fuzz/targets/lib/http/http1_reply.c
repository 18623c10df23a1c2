/* What an origin sends over HTTP/1.1, in answer to the request that the first byte chooses. */
#include "fuzz/fuzz.h"
#include "fuzz/support/http1_check.h"
#include "lib/base/memory.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const enum reading readings[] = {READ_REPLIES, READ_REPLIES_TO_HEAD,
                                            READ_REPLIES_TO_UPGRADE};
    if (size)
        http1_check(readings[data[0] % COUNT_OF(readings)], fuzz_input(data + 1, size - 1));
    return 0;
}
