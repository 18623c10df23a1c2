/*
 * Frames from a proxy that has been taken over. A frame has one spelling, a part of one is
 * incomplete, and a request that the broker finds valid is that one request on HTTP/1.1.
 */
#include "fuzz/fuzz.h"
#include "fuzz/support/one_request.h"
#include "lib/wire/frame.h"

static struct http_field fields[HTTP_FIELD_LIMIT];

static void check_frame(const struct frame *frame, struct slice bytes)
{
    struct buffer encoded = {0};
    PROPERTY(frame_encode(frame, &encoded) == frame->size);
    PROPERTY(slice_equal(buffer_slice(&encoded), bytes));
    buffer_free(&encoded);
    if (frame->type == FRAME_HEAD && http_request_is_valid(&frame->head))
        require_one_request(&frame->head);

    struct frame part;
    for (size_t length = 0; length < bytes.length; length++)
        PROPERTY(frame_decode(slice_take(bytes, length), fields, &part) == FRAME_INCOMPLETE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = fuzz_input(data, size);
    for (struct frame frame = {0}; frame_decode(input, fields, &frame) == FRAME_COMPLETE;) {
        PROPERTY(frame.size > 0 && frame.size <= input.length);
        check_frame(&frame, slice_take(input, frame.size));
        input = slice_drop(input, frame.size);
    }
    return 0;
}
