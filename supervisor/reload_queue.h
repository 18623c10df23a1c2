/*
 * The queue of requests to reload. One reload runs at a time, and all that arrive meanwhile share
 * the next. This reads the files, and answers and logs each request. reload.h tells the children.
 */
#pragma once

#include "supervisor/reload.h"
#include "supervisor/supervisor.h"
#include "supervisor/ticket_watch.h"

/* Set the first four, and call reload_queue_init(). It lives in the supervisor. */
struct reload_queue {
    const struct supervisor_options *options;
    struct audit_log *log;
    struct ticket_watch *tickets;
    bool (*processes_are_ready)(struct reload_queue *queue);

    struct reload reload;
    struct list under_way; /* those who wait for it */
    struct words caveats;  /* and what they will be told */
    struct list next;
    struct timer due;
};

void reload_queue_init(struct reload_queue *queue, struct policy_registry *registry);
/* Never calls back before it returns. */
void reload_queue_add(struct reload_queue *queue, struct reload_wait *wait, bool may_begin);

/* When stopping: the first fails the current reload, and the second those that are queued. */
void reload_queue_abandon(struct reload_queue *queue);
void reload_queue_close(struct reload_queue *queue);
