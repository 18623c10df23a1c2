/* A message about a question encodes back to its bytes, and no part of it passes for one. */
#include "fuzz/fuzz.h"
#include "ipc/approval_request.h"

static void check(struct slice encoded, const struct question_message *message)
{
    struct buffer again = {0};
    question_message_write(message, &again);
    PROPERTY(slice_equal(buffer_slice(&again), encoded));
    buffer_free(&again);

    struct question_message part;
    struct slice cut = slice_take(encoded, encoded.length - 1);
    PROPERTY(question_message_read(&cut, &part) == QUESTION_INCOMPLETE);
    PROPERTY(message->type != QUESTION_ASK || slice_is_http_token(message->question.method));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice rest = fuzz_input(data, size);
    struct question_message message;
    for (struct slice start = rest; question_message_read(&rest, &message) == QUESTION_READ;
         start = rest)
        check(slice_take(start, start.length - rest.length), &message);
    return 0;
}
