/*
 * The one client of this process, to which it is an SSH server. It asks for no credential: the
 * session (session/session.h) has already been allowed. The origin is dialled when a command is.
 */
#pragma once

#include "session/session.h"
#include "ssh/peer.h"

#define SERVER_HAS_GONE "the server has closed the connection"

enum origin_state {
    ORIGIN_UNUSED,
    ORIGIN_DIALLING,
    ORIGIN_GREETING,
    ORIGIN_AWAITING_SIGNER,
    ORIGIN_LOGGING_IN,
    ORIGIN_READY,
};

struct connection {
    /* Null once it has ended. The connection lasts a moment longer, to tell the client why. */
    struct session *session;
    struct failure failure;
    struct worker *worker;
    struct arena arena;
    struct timer wake;
    struct timer deadline; /* of the client's login, and then of ours */

    struct peer client;
    struct slice user; /* empty until the client has logged in */
    struct list commands;

    const struct session_target *target; /* of the first command that was allowed, and of all */
    struct peer origin;
    enum origin_state origin_state;
};

/* `host_key` is the one that clients know keyhole by. It is taken. */
void connection_begin(struct connection *connection, struct session *session, ssh_key host_key);
void connection_end(struct connection *connection, struct failure failure);
