/* What a client of the control socket can ask an instance to do. */
#pragma once

#include "supervisor/approvals.h"
#include "supervisor/control/protocol.h"
#include "supervisor/supervisor.h"

/* A client that has been admitted. */
struct caller {
    struct link link;
    struct supervisor *supervisor;
    const struct supervisor_options *options;
    struct stream *stream;
    int connection; /* the stream's socket, for a reply that carries a descriptor */
    struct audit_actor identity;
    struct reload_call *reload; /* while it waits for one; the stream is woken afterwards */
    struct approvals_watch watch;
    bool queue_has_changed; /* the queue that it watches has changed; the stream has been woken */
};

/* Sends the reply, now or when the reload has ended. */
void actions_perform(struct caller *caller, const json_t *request);

/* Sends the queue to a caller that has news. */
void actions_send_queue(struct caller *caller);

/* For a caller that is going. What it began goes on. */
void actions_forget(struct caller *caller);
