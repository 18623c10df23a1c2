/* The operator's terminal: standard input and output, a line at a time. */
#pragma once

#include "cli/approve/display.h"

enum terminal_reading {
    TERMINAL_NOTHING,
    TERMINAL_LINE,
    TERMINAL_CLOSED,
};

/* As it is now, since its size may change. */
struct display terminal_display(void);
bool terminal_moves_cursor(void);

/* Writes all of the text, and frees it. */
void terminal_write(struct buffer *text);

/* Never waits. With TERMINAL_LINE, `typed` is the line without its end; the caller clears it. */
enum terminal_reading terminal_read(struct buffer *typed);
/* Drops all that has been typed, whether or not it has been entered. */
void terminal_discard(struct buffer *typed);
