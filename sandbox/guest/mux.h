/*
 * Carries several streams, and messages between them, over one byte stream. Each stream has its own
 * credit, so one that is not being read holds up no other. The other end may be hostile.
 */
#pragma once

#include <poll.h>

#include "lib/base/buffer.h"
#include "lib/base/list.h"

enum frame_kind {
    /* The mux's own. */
    FRAME_DATA,
    FRAME_CREDIT, /* value: how many bytes have been delivered */
    FRAME_END,    /* value: 1 after a failure */
    FRAME_UNREAD, /* nobody reads the stream any more */

    /* On the link. */
    FRAME_READY,   /* from the guest, once */
    FRAME_SESSION, /* to the guest: a new stream, for a command; value: the umask */
    FRAME_LISTEN,  /* to the guest; value: a port of its loopback that is to lead to ours */
    FRAME_DIAL,    /* a new stream; value: the receiver's loopback and port that it leads to */

    /* On a command's stream, which is a mux again. To the guest: */
    FRAME_TERMINAL, /* first, if it gets one; bytes: struct termios */
    FRAME_SIZE,     /* bytes: struct winsize */
    FRAME_ERRORS,   /* its standard error does not go with its output */
    FRAME_START,    /* bytes: a launch file; value: bit N is set if signal N is to be ignored */
    FRAME_SIGNAL,   /* value: the signal */
    /* From the guest. The last two follow what the command wrote before. */
    FRAME_STARTED,
    FRAME_FAILED,      /* bytes: a message */
    FRAME_EXEC_FAILED, /* value: errno */
    FRAME_KILLS,       /* value: how many processes were killed for memory while it ran */
    FRAME_STOPPED,
    FRAME_EXITED, /* value: the status */

    FRAME_KIND_COUNT,
};

/* The streams within a command's. */
enum {
    STREAM_MAIN, /* standard input one way, and standard output the other */
    STREAM_ERRORS,
};

struct frame {
    enum frame_kind kind;
    uint32_t stream;
    uint32_t value;
    struct slice bytes;
};

struct mux_stream {
    int source;     /* what is read here goes to the other end; -1 once it has ended */
    int target;     /* likewise for what comes from there; it may be the same descriptor */
    bool is_paused; /* set by the owner: the source is not read */

    /* Private. */
    struct link link;
    uint32_t id;
    bool is_socket;
    size_t write_limit;
    int64_t credit;
    struct buffer pending;
    bool has_ended; /* nothing follows what is pending */
    bool has_failed;
    struct pollfd *waits;
};

struct mux {
    int descriptor; /* does not block; -1 once it has ended */
    /* For each frame that is not the mux's own. False ends the mux. It may add streams. */
    bool (*on_frame)(struct mux *mux, const struct frame *frame);
    /* If set, it is asked about each byte that arrives, and false drops the byte. */
    bool (*keeps)(struct mux *mux, char byte);
    bool is_paused;  /* set by the owner: no more frames are read while the other end lasts */
    int write_errno; /* why a target lost bytes, other than for lack of a reader; or 0 */
    struct list streams;
    struct buffer input;
    struct buffer output;
};

/* Takes the descriptor. A mux lasts as long as its process. */
struct mux mux_of(int descriptor, bool (*on_frame)(struct mux *mux, const struct frame *frame));
void mux_send(struct mux *mux, struct frame frame);

/* Takes the descriptors, either of which may be -1. A stream goes once both have ended. */
void mux_add(struct mux *mux, uint32_t id, int source, int target);
/* The same for a socket that does not block. Half-closes and resets are passed on. */
void mux_add_socket(struct mux *mux, uint32_t id, int socket);
/* Null if it has gone. Valid until the next turn. */
struct mux_stream *mux_find(const struct mux *mux, uint32_t id);

/* Waits as poll() does, also for `others`, and moves what can be moved. False once it has ended. */
bool mux_turn(struct mux *mux, struct pollfd *others, size_t count, int timeout);
/* Sends what the sources hold now, up to the capacity of a pipe. They must not block. */
void mux_drain(struct mux *mux);
/* Whether a target has yet to take something that has arrived. */
bool mux_has_pending(const struct mux *mux);
