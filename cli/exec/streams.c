#include "cli/exec/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/runner/channel.h"
#include "sandbox/runner/terminal.h"

enum {
    PIPE_CAPACITY = 1024 * 1024, /* the default of fs.pipe-max-size */
    PTMX_MAJOR = 5,
    PTMX_MINOR = 2,
};

static bool take_terminal(struct streams *streams, int channel, struct error *error)
{
    struct note note;
    /* If the monitor has gone, what it left on the channel says why. */
    channel_send(channel, NOTE_OPEN_TERMINAL, 0, -1);
    if (!channel_expect(channel, NOTE_TERMINAL, &note, error))
        return false;
    streams->master = note.descriptor;
    struct stat status;
    if (fstat(streams->master, &status) < 0 || !S_ISCHR(status.st_mode) ||
        status.st_rdev != makedev(PTMX_MAJOR, PTMX_MINOR))
        return error_set(error, "what the sandbox sent is not a terminal");
    for (int number = STDIN_FILENO; number <= STDOUT_FILENO; number++) {
        streams->copies[number].inner = fcntl(streams->master, F_DUPFD_CLOEXEC, 0);
        if (streams->copies[number].inner < 0 || fcntl(streams->master, F_SETFL, O_NONBLOCK) < 0)
            return error_system(error, "cannot use the sandbox's terminal");
    }
    return true;
}

static bool give_pipe(struct streams *streams, int channel, int number, bool is_for_errors_too,
                      struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(error, "cannot make a pipe");
    SCOPED_DESCRIPTOR theirs = ends[number != STDIN_FILENO];
    streams->copies[number].inner = ends[number == STDIN_FILENO];
    channel_send(channel, NOTE_STREAM, number, theirs);
    if (is_for_errors_too)
        channel_send(channel, NOTE_STREAM, STDERR_FILENO, theirs);
    return fcntl(streams->copies[number].inner, F_SETFL, O_NONBLOCK) == 0 ||
           error_system(error, "cannot make a pipe");
}

bool streams_open(struct streams *streams, int channel, struct error *error)
{
    *streams = (struct streams){.master = -1, .keyboard = caller_terminal_open_keyboard()};
    for (int number = 0; number < STREAM_COUNT; number++)
        streams->copies[number] =
            (struct stream_copy){.outer = number, .inner = -1, .allowance = SIZE_MAX};
    if (streams->keyboard >= 0)
        streams->copies[STDIN_FILENO].outer = streams->keyboard;

    if (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO))
        return take_terminal(streams, channel, error) &&
               (isatty(STDERR_FILENO) || give_pipe(streams, channel, STDERR_FILENO, false, error));
    bool is_shared = errors_go_with_output();
    return give_pipe(streams, channel, STDIN_FILENO, false, error) &&
           give_pipe(streams, channel, STDOUT_FILENO, is_shared, error) &&
           (is_shared || give_pipe(streams, channel, STDERR_FILENO, false, error));
}

void streams_close(struct streams *streams)
{
    for (int number = 0; number < STREAM_COUNT; number++)
        descriptor_close(&streams->copies[number].inner);
    descriptor_close(&streams->master);
    descriptor_close(&streams->keyboard);
}

static bool has_unwritten(const struct stream_copy *copy)
{
    return copy->start < copy->end;
}

struct pollfd streams_interest(const struct streams *streams, int number)
{
    const struct stream_copy *copy = &streams->copies[number];
    bool is_input = number == STDIN_FILENO;
    if (has_unwritten(copy))
        return (struct pollfd){.fd = is_input ? copy->inner : copy->outer, .events = POLLOUT};
    if (copy->inner < 0 || copy->allowance == 0)
        return (struct pollfd){.fd = -1};
    return (struct pollfd){.fd = is_input ? copy->outer : copy->inner, .events = POLLIN};
}

void streams_advance(struct streams *streams, int number)
{
    struct stream_copy *copy = &streams->copies[number];
    struct pollfd next = streams_interest(streams, number);
    if (next.fd < 0)
        return;
    bool writes = next.events == POLLOUT;
    ssize_t count = writes
                        ? write(next.fd, copy->bytes + copy->start, copy->end - copy->start)
                        : read(next.fd, copy->bytes, size_min(sizeof copy->bytes, copy->allowance));
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (count <= 0) {
        /* The command learns of it as it would of any pipe's end. */
        if (writes && number != STDIN_FILENO && errno != EPIPE)
            streams->write_errno = errno;
        copy->start = copy->end = 0;
        descriptor_close(&copy->inner);
    } else if (writes) {
        copy->start += (size_t)count;
    } else {
        copy->start = 0;
        copy->end = (size_t)count;
        copy->allowance -= (size_t)count;
    }
}

void streams_limit(struct streams *streams, bool is_limited)
{
    for (int number = STDOUT_FILENO; number < STREAM_COUNT; number++)
        streams->copies[number].allowance = is_limited ? PIPE_CAPACITY : SIZE_MAX;
}

bool streams_have_output(struct streams *streams)
{
    bool has_any = false;
    for (int number = STDOUT_FILENO; number < STREAM_COUNT; number++) {
        if (!has_unwritten(&streams->copies[number]))
            streams_advance(streams, number);
        has_any |= has_unwritten(&streams->copies[number]);
    }
    return has_any;
}
