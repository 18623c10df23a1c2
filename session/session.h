/*
 * What keyhole-postgres and keyhole-ssh have in common. Each serves one client's connection to one
 * host and port, and exits. It starts with no credential.
 *
 * The connection is an exchange, like a tunnel in the proxy. Its tenant and the rules are checked
 * again here, and the operator is asked from here. Only the proxy counts `limits`. It is judged
 * again after a reload or a revocation, and its record names the protocol and the secret.
 * exchange_end() ends the session.
 */
#pragma once

#include "filter/exchange.h"
#include "policy/session_target.h"
#include "worker/child_process.h"

/* A process may have a longer structure that starts with this. */
struct session {
    struct exchange exchange;
    int client;          /* a non-blocking stream socket; set it to -1 to keep it */
    struct buffer input; /* these two are always empty for SSH: see ipc/session_opening.h */
    struct buffer output;
    bool is_direct;
    const struct session_target *target; /* null until session_choose() */

    /* Private. */
    struct watch proxy; /* while the client's socket is our own */
    struct timer timer;
    struct pending_connect *dial;
    void (*review)(struct open_exchange *open);
};

struct session_type {
    enum child_kind kind;
    size_t size;
    /* Before confinement. May be null. */
    bool (*prepare)(struct child_process *process, struct error *error);
    /* The connection is allowed. Nothing has been read from the client. */
    void (*begin)(struct session *session);
    /* After session_choose(). The descriptor is closed afterwards, unless it is taken. */
    void (*on_secret)(struct session *session, struct control_message *message);
    /* After session_dial(). Takes the connected socket. */
    void (*on_connected)(struct session *session, int server);
    /* Whether to go on although session_dial() found no server. May be null. */
    bool (*survives_failed_dial)(struct session *session);
    /* Messages that only this kind takes. `session` is null before its start and after its end. */
    void (*take)(struct session *session, struct control_message *message);
    /*
     * Once, even if it never began, and before the record is written. The session is freed in a
     * later task. The process then waits a moment for streams that `client_count` counts.
     */
    void (*end)(struct session *session, struct failure failure);
};

/* The whole life of the process. */
int session_main(const struct session_type *type);

/* The targets that it may choose from: the one after `previous`, or with null the first. */
const struct session_target *session_next_target(const struct session *session,
                                                 const struct session_target *previous);
/* Asks the supervisor for the target's secret. Only once. A failure ends the session. */
void session_choose(struct session *session, const struct session_target *target);
/*
 * Connects to the server, one attempt at a time, and always to the address that answered first. A
 * failure ends the session. Set `exchange.report.sent` once the secret is used, so that the record
 * names it.
 */
void session_dial(struct session *session);
