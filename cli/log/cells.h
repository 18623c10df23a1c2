/*
 * The pieces of a table on standard output. Text from the log passes through here and comes out as
 * printable ASCII, so a byte is a column and nothing acts on the terminal or mimics another letter.
 */
#pragma once

#include "lib/base/buffer.h"
#include "policy/token_usage.h"

#define UNLIMITED (SIZE_MAX / 2)

enum colour {
    COLOUR_NONE,
    COLOUR_BOLD,
    COLOUR_DIM,
    COLOUR_RED,
    COLOUR_GREEN,
    COLOUR_YELLOW,
    COLOUR_MAGENTA,
    COLOUR_CYAN
};

struct screen {
    struct buffer *output;
    size_t width; /* UNLIMITED unless it is a terminal */
    bool coloured;
    size_t column;
    struct buffer cell; /* the text that is being put together */
};

/* Looks at standard output and the environment. Call it again to notice a new width. */
void screen_measure(struct screen *screen);
void screen_end_line(struct screen *screen);

/* Each adds to the cell. A word's spaces are escaped too, so that it cannot fill other columns. */
void cell_add_text(struct screen *screen, struct slice text);
void cell_add_word(struct screen *screen, struct slice word);
void cell_add_size(struct screen *screen, uint64_t bytes);
/*
 * A host over `width` loses whole labels from its left, where "..." stands for them. It keeps its
 * last two even if they are wider, and an address is never cut.
 */
void cell_add_host(struct screen *screen, struct slice host, size_t width);

/* On a terminal, puts "..." for the end of a cell that is over `width`. */
void cell_cut(struct screen *screen, size_t width);

/* Each writes the cell and empties it. If the line is past that column, a space comes between. */
void cell_put(struct screen *screen, size_t start, enum colour colour);
void cell_put_right(struct screen *screen, size_t end, enum colour colour);

/* Goes on to a new line and writes the tokens there, if there are any. */
void screen_put_tokens(struct screen *screen, size_t start, struct token_usage tokens);
