/* Server-sent events (HTML Living Standard, section 9.2.6), cut into whole events. No I/O. */
#pragma once

#include "lib/base/buffer.h"

/* {0} is at the start of a stream. The caller bounds `event`, and frees it. */
struct event_stream {
    struct buffer event; /* as it came, so far */
    bool is_in_line;
    bool is_after_return;
};

/*
 * Moves bytes from `input` to `stream->event`, up to the blank line that ends an event. True if
 * that has come. The caller then clears the event before it calls again.
 */
bool event_stream_take(struct event_stream *stream, struct slice *input);

struct event_line {
    struct slice name; /* empty for a comment or a blank line */
    struct slice value;
    struct slice text; /* all of it, with its line end */
};

/* Moves the next line out of an event. False after the last. */
bool event_next_line(struct slice *event, struct event_line *line);
/* Replaces the buffer's contents with the event's data, whose lines a line feed joins. */
void event_read_data(struct slice event, struct buffer *data);
