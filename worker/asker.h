/*
 * A worker's stream of approval requests to the supervisor. Nothing else can carry an answer, so no
 * other process can approve on the operator's behalf.
 */
#pragma once

#include "ipc/approval_request.h"
#include "lib/net/stream.h"

/* {0} has no stream, and then nobody can be asked. */
struct asker {
    struct stream *stream;
    struct list waiting;
    uint64_t next_number;
};

/* It lives in its owner, who sets the callback. */
struct approval_wait {
    struct link link; /* while the request is with the supervisor */
    uint64_t number;
    /* `answer` is null if the stream has been lost. */
    void (*answered)(struct approval_wait *wait, const struct approval_message *answer);
};

struct worker;

/* Takes the socket. */
void ask_attach(struct worker *worker, int descriptor);
/* The asker must have a stream. */
void ask_send(struct asker *asker, struct approval_wait *wait, struct approval_request request);
/* False if it was not waiting. */
bool ask_withdraw(struct asker *asker, struct approval_wait *wait);
