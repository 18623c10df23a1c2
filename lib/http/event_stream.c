#include "lib/http/event_stream.h"

bool event_stream_take(struct event_stream *stream, struct slice *input)
{
    bool is_whole = false;
    size_t length = 0;
    for (; length < input->length; length++) {
        char c = input->data[length];
        bool completes_line_end = c == '\n' && stream->is_after_return;
        if (is_whole && !completes_line_end)
            break;
        stream->is_after_return = c == '\r';
        if (completes_line_end)
            continue;
        bool ends_line = c == '\r' || c == '\n';
        is_whole = ends_line && !stream->is_in_line;
        stream->is_in_line = !ends_line;
    }
    buffer_append(&stream->event, slice_take(*input, length));
    *input = slice_drop(*input, length);
    return is_whole;
}

bool event_next_line(struct slice *event, struct event_line *line)
{
    size_t length = 0;
    while (length < event->length && event->data[length] != '\r' && event->data[length] != '\n')
        length++;
    struct slice content = slice_take(*event, length);
    bool has_pair = slice_starts_with(slice_drop(*event, length), SLICE("\r\n"));
    line->text = slice_take(*event, length + 1 + has_pair);
    *event = slice_drop(*event, line->text.length);

    const struct slice byte_order_mark = SLICE("\xef\xbb\xbf");
    if (slice_starts_with(content, byte_order_mark))
        content = slice_drop(content, byte_order_mark.length);
    slice_cut(content, ':', &line->name, &line->value);
    line->value = slice_drop(line->value, slice_starts_with(line->value, SLICE(" ")));
    return line->text.length > 0;
}

void event_read_data(struct slice event, struct buffer *data)
{
    buffer_clear(data);
    bool is_first = true;
    for (struct event_line line; event_next_line(&event, &line);) {
        if (!slice_is(line.name, "data"))
            continue;
        if (!is_first)
            buffer_put_u8(data, '\n');
        buffer_append(data, line.value);
        is_first = false;
    }
}
