#include "cli/ticket/input.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"

enum {
    LINE_LIMIT = 2 * TICKET_TEXT_LIMIT,
    PIPE_TIMEOUT = 1000, /* milliseconds; a script may hand down a pipe that nobody writes to */
};

void ticket_refuse_in_arguments(const struct arguments *arguments)
{
    for (int i = 1; i < arguments->count; i++) {
        struct slice argument = slice_of(arguments->items[i]);
        if (ticket_cut_off(argument).length < argument.length)
            arguments_fail(arguments, "other processes can read arguments, so a ticket is taken "
                                      "only on standard input");
    }
}

/* Byte by byte, so that what follows the line is left for the next reader. */
static bool read_line(struct buffer *line, struct error *error)
{
    while (buffer_length(line) < LINE_LIMIT) {
        char byte = 0;
        ssize_t count = TEMP_FAILURE_RETRY(read(STDIN_FILENO, &byte, 1));
        if (count < 0 && errno == EAGAIN) {
            (void)poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1);
            continue;
        }
        if (count < 0)
            return error_system(error, "cannot read standard input");
        if (count == 0 || byte == '\n')
            break;
        buffer_put_u8(line, (uint8_t)byte);
    }
    return true;
}

bool ticket_read_input(struct buffer *text, struct ticket *ticket, struct error *error)
{
    if (isatty(STDIN_FILENO))
        report("paste the ticket, and press Enter");
    SCOPED(buffer_free) struct buffer input = {0};
    if (!read_line(&input, error))
        return false;
    struct slice rest = buffer_slice(&input);
    struct slice line;
    size_t number = 0;
    if (!ticket_next_line(&rest, &line, &number))
        return error_set(error, "there is no ticket on standard input");
    if (!ticket_parse(line, ticket))
        return error_set(error,
                         ticket_search(line) == 0
                             ? "the ticket on standard input is damaged or from a newer keyhole"
                             : "standard input is not a ticket, which starts " TICKET_PREFIX);
    buffer_append(text, line);
    return true;
}

/* tee(2) copies from a pipe and leaves it as it was. */
static ssize_t peek_at_pipe(char *start, size_t size)
{
    int copy[2];
    int ready = poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, PIPE_TIMEOUT);
    if (ready == 0)
        report("standard input is silent, so there is no ticket; `--ticket -` waits for one");
    if (ready <= 0 || pipe2(copy, O_CLOEXEC) < 0)
        return -1;
    ssize_t count = tee(STDIN_FILENO, copy[1], size, SPLICE_F_NONBLOCK);
    if (count > 0)
        count = read(copy[0], start, size);
    descriptor_close(&copy[0]);
    descriptor_close(&copy[1]);
    return count;
}

bool ticket_is_on_input(void)
{
    struct stat status;
    char start[sizeof TICKET_PREFIX - 1];
    ssize_t count = -1;
    if (fstat(STDIN_FILENO, &status) < 0)
        return false;
    if (S_ISREG(status.st_mode))
        count = pread(STDIN_FILENO, start, sizeof start, lseek(STDIN_FILENO, 0, SEEK_CUR));
    else if (S_ISFIFO(status.st_mode))
        count = peek_at_pipe(start, sizeof start);
    return count > 0 && ticket_search(slice_bytes(start, (size_t)count)) == 0;
}
