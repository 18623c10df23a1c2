#include "cli/approve/terminal.h"

#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

enum {
    USUAL_COLUMNS = 80,
    USUAL_ROWS = 24,
    LINE_LIMIT = 4096, /* the kernel's own */
};

bool terminal_moves_cursor(void)
{
    const char *kind = getenv("TERM");
    return kind && *kind && strcmp(kind, "dumb") != 0;
}

/* To a terminal that expects another encoding, some bytes of UTF-8 are C1 controls. */
static bool expects_utf8(void)
{
    locale_t locale = newlocale(LC_CTYPE_MASK, "", (locale_t)0);
    if (!locale)
        return false;
    bool is_utf8 = strcmp(nl_langinfo_l(CODESET, locale), "UTF-8") == 0;
    freelocale(locale);
    return is_utf8;
}

struct display terminal_display(void)
{
    struct winsize size = {0};
    (void)ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return (struct display){
        .columns = size.ws_col ? size.ws_col : USUAL_COLUMNS,
        .rows = size.ws_row ? size.ws_row : USUAL_ROWS,
        .has_colour = terminal_moves_cursor() && slice_of(getenv("NO_COLOR")).length == 0,
        .has_utf8 = expects_utf8(),
    };
}

void terminal_write(struct buffer *text)
{
    (void)fputs(buffer_string(text), stdout);
    (void)fflush(stdout);
    buffer_free(text);
}

enum terminal_reading terminal_read(struct buffer *typed)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    while (poll(&input, 1, 0) > 0) {
        char byte = 0;
        ssize_t count = read(STDIN_FILENO, &byte, 1);
        if (count <= 0)
            return count < 0 && (errno == EINTR || errno == EAGAIN) ? TERMINAL_NOTHING
                                                                    : TERMINAL_CLOSED;
        if (byte == '\n' || byte == '\r')
            return TERMINAL_LINE;
        if (buffer_length(typed) < LINE_LIMIT)
            buffer_put_u8(typed, (uint8_t)byte);
    }
    return TERMINAL_NOTHING;
}

void terminal_discard(struct buffer *typed)
{
    (void)tcflush(STDIN_FILENO, TCIFLUSH);
    buffer_clear(typed);
}
