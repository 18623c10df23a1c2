/* The start of every child process, and its end of the control channel. */
#pragma once

#include "ipc/control.h"

#include "lib/net/loop.h"

/* It lives in its owner for as long as the process does. The owner sets all but `control`. */
struct startup {
    enum child_kind kind;

    /* Whether it must tell local users apart, which it cannot in a user namespace of its own. */
    bool needs_user_ids;
    bool relays_tls; /* a connector that needs socket pairs: see connector/service_tls.h */
    /* Gets only what the table in ipc/control.c permits. It may take the descriptor. */
    bool (*take)(struct startup *startup, struct control_message *message, struct error *error);
    /* The last chance to open a file. */
    bool (*prepare)(struct startup *startup, struct error *error);
    /* The last chance to start a thread. If null, SYNC and DRAIN are answered without `take`. */
    bool (*start_threads)(struct startup *startup, struct error *error);

    struct watch control;
};

/* The first thing that a child does. Gives the number of descriptors that it may have open. */
size_t startup_begin(enum child_kind kind);

/* Takes the configuration, confines the process and reports that it is ready; or else exits. */
void startup_configure(struct startup *startup);

/* From now on `take` runs on this loop. If it fails, the supervisor is told. */
void startup_listen(struct startup *startup, struct loop *loop);

/* Tells the supervisor why this process cannot start, and exits. */
_Noreturn void startup_fail(const struct error *error);
