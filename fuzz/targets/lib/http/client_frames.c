/* Any split of a client's WebSocket frames gives the same messages, which end at the same bytes. */
#include "fuzz/fuzz.h"
#include "lib/http/websocket.h"

static void transcribe(struct slice frames, size_t piece_size, struct buffer *messages)
{
    struct websocket_parser parser = {.is_masked = true};
    for (; frames.length; frames = slice_drop(frames, piece_size)) {
        for (struct slice piece = slice_take(frames, piece_size); piece.length;) {
            struct websocket_event event = websocket_parse(&parser, &piece);
            if (event.kind == WEBSOCKET_ERROR) {
                buffer_append(messages, slice_of(event.fault));
                return;
            }
            if (event.kind == WEBSOCKET_PAYLOAD || event.kind == WEBSOCKET_CONTROL) {
                websocket_unmask(&parser, event.payload, event.offset,
                                 buffer_reserve(messages, event.payload.length));
                buffer_commit(messages, event.payload.length);
            }
            if (event.ends_message) {
                PROPERTY(!parser.in_message && websocket_is_between_frames(&parser));
                buffer_put_u64(messages, slice_drop(frames, piece_size).length + piece.length);
            }
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer whole = {0};
    struct buffer split = {0};
    transcribe(fuzz_input(data, size), SIZE_MAX, &whole);
    transcribe(fuzz_input(data, size), 1 + size % 5, &split);
    PROPERTY(slice_equal(buffer_slice(&whole), buffer_slice(&split)));
    buffer_free(&whole);
    buffer_free(&split);
    return 0;
}
