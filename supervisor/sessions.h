/*
 * Starts a session process (session/session.h) for each SSH or Postgres connection. The proxy asks
 * as it would ask the connector (ipc/connect.h), and gets one end of a socket pair. It is not
 * trusted: the policy must have a target there, and the session checks the tenant.
 *
 * A session gets one secret, and only one whose rule names its destination.
 */
#pragma once

#include "supervisor/child_config.h"
#include "supervisor/ref_keeper.h"
#include "supervisor/ticket_watch.h"

/* Set the first three. It lives in the supervisor. */
struct sessions {
    struct child_config config; /* its verifier is taken from `tickets` */
    const struct ticket_watch *tickets;
    struct ref_keeper *refs;

    struct list running;
    struct session_channel {
        struct watch readable;
        struct sessions *sessions;
    } channels[WORKER_LIMIT]; /* from the proxy's workers */
};

/* When a reload has settled which policies are in force. */
void sessions_follow_policies(struct sessions *sessions);
/* A child has become ready, and needs channels. */
void sessions_join(struct sessions *sessions, const struct child *child);
/* To each that is running. */
void sessions_tell(struct sessions *sessions, enum control_type type, uint32_t number,
                   int descriptor);
/* For the proxy's CONTROL_CANCEL. */
void sessions_cancel_direct(struct sessions *sessions, const char *key);
/* Once the proxy has gone. Runs the loop until no session is left. */
void sessions_close(struct sessions *sessions);
