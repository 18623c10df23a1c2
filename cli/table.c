#include "cli/table.h"

#include <stdio.h>
#include <stdlib.h>

#include "lib/base/encoding.h"
#include "lib/base/memory.h"

enum {
    GAP = 2,
};

/* Returns its width, taking each character of UTF-8 for one column. */
static size_t spell(struct buffer *text, const char *cell)
{
    buffer_clear(text);
    encode_printable(text, slice_of(cell));
    size_t width = 0;
    for (const char *byte = buffer_string(text); *byte; byte++)
        width += ((uint8_t)*byte & 0xc0) != 0x80;
    return width;
}

void print_table(const struct words *cells, size_t columns)
{
    SCOPED(buffer_free) struct buffer text = {0};
    size_t *widths = allocate(columns * sizeof *widths);
    for (size_t i = 0; i < cells->count; i++)
        widths[i % columns] = size_max(widths[i % columns], spell(&text, cells->items[i]));
    for (size_t i = 0; i < cells->count; i++) {
        size_t padding = widths[i % columns] - spell(&text, cells->items[i]) + GAP;
        if (i % columns == columns - 1)
            (void)puts(buffer_string(&text));
        else
            (void)printf("%s%*s", buffer_string(&text), (int)padding, "");
    }
    free(widths);
}
