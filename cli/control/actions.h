/* What a client of the control socket can ask an instance to do. */
#pragma once

#include "cli/control/protocol.h"
#include "cli/supervisor/supervisor.h"

/* A client that has been admitted. */
struct caller {
    struct supervisor *supervisor;
    struct stream *stream;
    struct audit_actor identity;
    struct reload_call *reload; /* while it waits for one; the stream is woken afterwards */
};

/* Sends the reply, now or when the reload has ended. */
void actions_perform(struct caller *caller, const json_t *request);

/* For a caller that is going. What it began goes on. */
void actions_forget(struct caller *caller);
