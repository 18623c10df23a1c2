/*
 * The queue of requests that wait for the operator. Workers add and withdraw approval requests;
 * only a caller of approvals_answer() can let one through. The queue is bounded, in all and per
 * sandbox.
 */
#pragma once

#include "ipc/approval_request.h"
#include "supervisor/audit_log.h"

struct approvals;

/* An approval request in the queue. It may go in any turn of the loop. */
struct approval {
    char id[APPROVAL_ID_LENGTH + 1]; /* random lower-case letters and digits */
    struct approval_request request;
    uint64_t asked; /* both in microseconds since 1970 */
    uint64_t expires;
};

enum approval_answer {
    APPROVAL_ONCE,
    /*
     * And every other from that sandbox and policy with the same method, URL and secrets, whatever
     * its headers and body, until this process ends.
     */
    APPROVAL_RUN,
    APPROVAL_NO,
};

/* It lives in its owner, who removes the link to stop. The callback must not answer. */
struct approvals_watch {
    struct link link;
    /* `arrived` is null if one has gone. */
    void (*changed)(struct approvals_watch *watch, const struct approval *arrived);
};

struct approvals *approvals_new(struct loop *loop, struct audit_log *log);
/* Withdraws what still waits, and unlinks the watches. */
void approvals_free(struct approvals *approvals);

/* Takes a worker's socket. Only the broker's approval requests may name secrets. */
void approvals_add_feed(struct approvals *approvals, int descriptor, bool from_broker);

/*
 * The socket from which the connector reads the host of each approved request, or -1. It stays
 * ours, so what is approved while the connector restarts is not lost.
 */
MUST_CHECK int approvals_open_channel(struct approvals *approvals, struct error *error);

void approvals_watch(struct approvals *approvals, struct approvals_watch *watch);
/* Oldest first: the one after `previous`, or with null the first. Null at the end. */
const struct approval *approvals_next(const struct approvals *approvals,
                                      const struct approval *previous);
/* Null if none with this id waits here. */
const struct approval *approvals_find(const struct approvals *approvals, struct slice id);

/* Writes the audit event, and tells the worker and the watches. */
MUST_CHECK bool approvals_answer(struct approvals *approvals, struct slice id,
                                 enum approval_answer answer, const struct audit_actor *by,
                                 struct error *error);
