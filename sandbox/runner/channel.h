/*
 * The messages between `keyhole run` and its sandbox, over a blocking SOCK_SEQPACKET pair. The
 * other end is first the child that builds the gateway, and then the shim. The command never has
 * it.
 */
#pragma once

#include "lib/base/error.h"

enum note_kind {
    /* From the sandbox, in this order. NOTE_FAILED may come in place of any. */
    NOTE_SOCKET, /* value: a listener_kind; with the descriptor */
    NOTE_GATEWAY_READY,
    NOTE_SHIM_READY,
    NOTE_EXEC_FAILED,   /* value: errno */
    NOTE_STOPPED,       /* value: the signal */
    NOTE_CONTINUED,     /* answers each SIGCONT; a stop that it finds is reported anew */
    NOTE_TAKE_TERMINAL, /* see foreground.h */
    NOTE_EXITED,        /* value: the status, as a shell gives it */
    NOTE_EXITED_LAST,   /* in its place, if only the shim is left */
    NOTE_FAILED,        /* with a message */

    /* To the sandbox. */
    NOTE_BUILD,           /* the view is complete */
    NOTE_CGROUP,          /* if there is one; with its cgroup.procs */
    NOTE_KERNEL_SETTINGS, /* for root; with /proc/sys/kernel */
    NOTE_HOST_PID_MAX,    /* likewise; with pid_max there */
    NOTE_PROCESS_LIMIT,   /* value: the limit, or 0 */
    NOTE_STANDARD_ERROR,  /* with the descriptor */
    NOTE_START,  /* with the descriptor of a launch file; value: a bit for each signal to ignore */
    NOTE_SIGNAL, /* value: the signal */
    NOTE_EXEC,   /* with the channel for a monitor */

    /* Only on that channel: see exec.h. */
    NOTE_OPEN_TERMINAL,
    NOTE_TERMINAL,        /* with its master */
    NOTE_STREAM,          /* value: 0, 1 or 2; with the descriptor */
    NOTE_TERMINAL_SIGNAL, /* value: a signal for whichever job has the terminal */

    /* To a sandbox whose guest has its own loopback. */
    NOTE_PUBLISH, /* value: the port; with a pipe, which is closed once the port leads there */
    NOTE_DRAIN,   /* from the shim to the host, and back once no connection awaits more data */

    /* On a channel of its own, from the process of workspace/workspace.h. */
    NOTE_WORKSPACE_READY, /* with the lock that says that the run is going */

    /* On a channel of its own, from the process of network/publish/relay.h. */
    NOTE_RELAY_READY,

    NOTE_KIND_COUNT,
};

struct note {
    enum note_kind kind;
    int value;
    int descriptor; /* the receiver's to close, and close-on-exec; or -1 */
};

/* `descriptor` is -1 or stays the sender's. False if the other end has gone. */
bool channel_send(int channel, enum note_kind kind, int value, int descriptor);
void channel_send_failure(int channel, const struct error *error);

/*
 * False on NOTE_FAILED, with its message; on a note that does not fit its kind; and once the other
 * end has gone, with an empty message.
 */
MUST_CHECK bool channel_receive(int channel, struct note *note, struct error *error);
/* The same, and any other kind of note is an error. */
MUST_CHECK bool channel_expect(int channel, enum note_kind kind, struct note *note,
                               struct error *error);
