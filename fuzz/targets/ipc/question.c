/* A message about an approval request encodes back to its bytes, and no part of it passes for one.
 */
#include "fuzz/fuzz.h"
#include "ipc/approval_request.h"

static void check(struct slice encoded, const struct approval_message *message)
{
    struct buffer again = {0};
    approval_message_write(message, &again);
    PROPERTY(slice_equal(buffer_slice(&again), encoded));
    buffer_free(&again);

    struct approval_message part;
    struct slice cut = slice_take(encoded, encoded.length - 1);
    PROPERTY(approval_message_read(&cut, &part) == APPROVAL_INCOMPLETE);
    PROPERTY(message->type != APPROVAL_ASK || slice_is_http_token(message->request.method));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice rest = fuzz_input(data, size);
    struct approval_message message;
    for (struct slice start = rest; approval_message_read(&rest, &message) == APPROVAL_READ;
         start = rest)
        check(slice_take(start, start.length - rest.length), &message);
    return 0;
}
