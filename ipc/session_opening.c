#include "ipc/session_opening.h"

#include "lib/base/reader.h"

void session_opening_encode(const struct session_opening *opening, struct buffer *output)
{
    size_t begun = buffer_begin_string(output);
    buffer_put_string(output, opening->ticket);
    buffer_put_string(output, opening->client);
    buffer_put_u8(output, opening->is_direct);
    buffer_put_string(output, opening->input);
    buffer_put_string(output, opening->output);
    buffer_end_string(output, begun);
}

bool session_opening_decode(struct slice input, struct session_opening *opening)
{
    struct reader reader = reader_of(input);
    opening->ticket = reader_string(&reader);
    opening->client = reader_string(&reader);
    opening->is_direct = reader_choice(&reader, 2);
    opening->input = reader_string(&reader);
    opening->output = reader_string(&reader);
    return reader_done(&reader);
}
