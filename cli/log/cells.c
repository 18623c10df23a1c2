#include "cli/log/cells.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/base/encoding.h"
#include "lib/base/memory.h"

enum {
    USUAL_WIDTH = 80
};

#define ELLIPSIS SLICE("...")

void screen_measure(struct screen *screen)
{
    struct winsize size;
    bool terminal = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0;
    screen->width = !terminal ? UNLIMITED : size.ws_col ? size.ws_col : USUAL_WIDTH;
    screen->coloured = terminal && !slice_of(getenv("NO_COLOR")).length &&
                       !slice_is(slice_of(getenv("TERM")), "dumb");
}

void screen_end_line(struct screen *screen)
{
    buffer_put_u8(screen->output, '\n');
    screen->column = 0;
}

void cell_add_text(struct screen *screen, struct slice text)
{
    encode_ascii(&screen->cell, text, SLICE(""));
}

void cell_add_word(struct screen *screen, struct slice word)
{
    encode_ascii(&screen->cell, word, SLICE(" "));
}

void cell_add_size(struct screen *screen, uint64_t bytes)
{
    size_t unit = 0;
    uint64_t tenths = 0;
    for (; bytes >= 1000; bytes /= 1024, unit++)
        tenths = bytes % 1024 * 10 / 1024;
    buffer_put_decimal(&screen->cell, bytes);
    if (unit && bytes < 10) {
        buffer_put_u8(&screen->cell, '.');
        buffer_put_decimal(&screen->cell, tenths);
    }
    buffer_put_u8(&screen->cell, (uint8_t) "BKMGTPE"[unit]);
}

static void add_host(struct screen *screen, struct slice host)
{
    encode_ascii(&screen->cell, host, SLICE(" /?#@\\"));
}

void cell_add_host(struct screen *screen, struct slice host, size_t width)
{
    size_t begun = buffer_length(&screen->cell);
    bool is_name = host.length && ascii_is_letter(host.data[host.length - 1]);
    add_host(screen, host);
    if (!is_name || buffer_length(&screen->cell) - begun <= width)
        return;

    struct slice kept = host;
    struct slice label;
    struct slice rest;
    while (ELLIPSIS.length + kept.length > width && slice_cut(kept, '.', &label, &rest) &&
           slice_has(rest, '.'))
        kept = rest;
    if (ELLIPSIS.length + kept.length < host.length) {
        buffer_truncate(&screen->cell, begun);
        buffer_append(&screen->cell, ELLIPSIS);
        add_host(screen, kept);
    }
}

void cell_cut(struct screen *screen, size_t width)
{
    width = size_max(width, ELLIPSIS.length);
    if (screen->width != UNLIMITED && buffer_length(&screen->cell) > width) {
        buffer_truncate(&screen->cell, width - ELLIPSIS.length);
        buffer_append(&screen->cell, ELLIPSIS);
    }
}

void cell_put(struct screen *screen, size_t start, enum colour colour)
{
    static const char *const codes[] = {
        [COLOUR_BOLD] = "\033[1m",   [COLOUR_DIM] = "\033[2m",     [COLOUR_RED] = "\033[31m",
        [COLOUR_GREEN] = "\033[32m", [COLOUR_YELLOW] = "\033[33m", [COLOUR_MAGENTA] = "\033[35m",
        [COLOUR_CYAN] = "\033[36m",
    };
    struct slice text = buffer_slice(&screen->cell);
    if (!text.length)
        return;
    size_t gap = start > screen->column ? start - screen->column : screen->column > 0;
    memset(buffer_reserve(screen->output, gap), ' ', gap);
    buffer_commit(screen->output, gap);

    bool coloured = screen->coloured && colour != COLOUR_NONE;
    if (coloured)
        buffer_append(screen->output, slice_of(codes[colour]));
    buffer_append(screen->output, text);
    if (coloured)
        buffer_append(screen->output, SLICE("\033[0m"));
    screen->column += gap + text.length;
    buffer_clear(&screen->cell);
}

void cell_put_right(struct screen *screen, size_t end, enum colour colour)
{
    cell_put(screen, end - size_min(end, buffer_length(&screen->cell)), colour);
}

void screen_put_tokens(struct screen *screen, size_t start, struct token_usage tokens)
{
    if (!token_usage_total(tokens))
        return;
    screen_end_line(screen);
    token_usage_describe(tokens, &screen->cell);
    size_t last_start = screen->width - size_min(screen->width, buffer_length(&screen->cell));
    cell_put(screen, size_min(start, last_start), COLOUR_CYAN);
}
