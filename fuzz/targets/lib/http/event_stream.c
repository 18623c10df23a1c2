/* Any split of a stream gives the same events, and their lines add up to the stream. */
#include "lib/http/event_stream.h"

#include "fuzz/fuzz.h"
#include "lib/base/memory.h"

static void read_events(struct slice text, size_t piece_size, struct buffer *events)
{
    struct event_stream stream = {0};
    SCOPED(buffer_free) struct buffer data = {0};
    SCOPED(buffer_free) struct buffer lines = {0};
    for (struct slice rest = text; rest.length; rest = slice_drop(rest, piece_size)) {
        for (struct slice piece = slice_take(rest, piece_size); piece.length;) {
            if (!event_stream_take(&stream, &piece))
                continue;
            struct slice event = buffer_slice(&stream.event);
            event_read_data(event, &data);
            buffer_put_string(events, buffer_slice(&data));
            for (struct event_line line; event_next_line(&event, &line);)
                buffer_append(&lines, line.text);
            buffer_clear(&stream.event);
        }
    }
    buffer_append(&lines, buffer_slice(&stream.event));
    PROPERTY(slice_equal(buffer_slice(&lines), text));
    buffer_free(&stream.event);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED(buffer_free) struct buffer whole = {0};
    read_events(fuzz_input(data, size), size, &whole);
    for (size_t piece_size = 1; piece_size < 4; piece_size++) {
        SCOPED(buffer_free) struct buffer split = {0};
        read_events(fuzz_input(data, size), piece_size, &split);
        PROPERTY(slice_equal(buffer_slice(&split), buffer_slice(&whole)));
    }
    return 0;
}
