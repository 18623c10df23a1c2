/*
 * The standard streams of `keyhole exec`. The sandbox gets none of them, since it could keep one
 * after the command has ended. It gets pipes, or a terminal of its own, and we copy the bytes.
 */
#pragma once

#include <limits.h>
#include <poll.h>
#include <stddef.h>

#include "lib/base/error.h"

enum {
    STREAM_COUNT = 3,
};

struct stream_copy {
    int outer;            /* the caller's */
    int inner;            /* our end of the command's, which does not block; -1 once it has ended */
    size_t allowance;     /* how much more may be read */
    size_t start, end;    /* of what is unwritten */
    char bytes[PIPE_BUF]; /* no more than a writable pipe takes without blocking */
};

struct streams {
    struct stream_copy copies[STREAM_COUNT];
    int master;      /* of the command's terminal, or -1 */
    int keyboard;    /* standard input opened anew, if it is our controlling terminal; or -1 */
    int write_errno; /* why output was lost, or 0 */
};

/* Gives the monitor the command's streams. Whether or not this succeeds, close them. */
MUST_CHECK bool streams_open(struct streams *streams, int channel, struct error *error);
void streams_close(struct streams *streams);

/* What to wait for on behalf of one stream. */
struct pollfd streams_interest(const struct streams *streams, int number);
/* Reads or writes once. */
void streams_advance(struct streams *streams, int number);

/*
 * For a command that has ended or stopped. Others in the sandbox may write on without end, so from
 * now on we read only as much output as a pipe can hold.
 */
void streams_limit(struct streams *streams, bool is_limited);
/* Looks for more output without waiting. False if there is none, and all has been written. */
bool streams_have_output(struct streams *streams);
