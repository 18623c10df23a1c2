#include "cli/output.h"

#include <stdio.h>

#include "lib/base/encoding.h"
#include "lib/base/memory.h"

void print_line(const char *prefix, const char *text)
{
    SCOPED(buffer_free) struct buffer line = {0};
    encode_printable(&line, slice_of(text));
    (void)printf("%s%s\n", prefix, buffer_string(&line));
}

void json_put_text(struct buffer *line, const char *key, struct slice text)
{
    buffer_printf(line, ",\"%s\":", key);
    if (text.length)
        encode_json_string(line, text);
    else
        buffer_append(line, SLICE("null"));
}

void json_put_names(struct buffer *line, const char *key, struct slice names, char separator)
{
    buffer_printf(line, ",\"%s\":[", key);
    for (struct slice name; slice_next(&names, separator, &name);) {
        encode_json_string(line, name);
        buffer_append(line, names.length ? SLICE(",") : SLICE(""));
    }
    buffer_put_u8(line, ']');
}
