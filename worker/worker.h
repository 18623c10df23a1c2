/* One thread of the proxy or broker: its loop, its wire, its policy contexts and its audit records.
 */
#pragma once

#include <pthread.h>

#include "ipc/audit_record.h"
#include "ipc/connection_stats.h"
#include "ipc/wire.h"
#include "lib/base/table.h"
#include "lib/net/stream.h"
#include "worker/asker.h"
#include "worker/policy_context.h"
#include "worker/tenant_quota.h"
#include "worker/ticket_cache.h"
#include "worker/trimmer.h"

/* What a worker knows of an exchange, which leaves the list when it ends. */
struct open_exchange {
    struct link link;
    void (*review)(struct open_exchange *open);  /* a policy or a ticket has changed */
    void (*cut_off)(struct open_exchange *open); /* the drain is over; this must end it */
};

struct worker {
    struct child_process *process;
    struct loop *loop;
    pthread_t thread;
    struct connect_client connector;
    struct list policy_contexts;
    struct table by_generation;            /* the same */
    struct table in_force;                 /* policy contexts, by their policy's name */
    struct policy_context *policy_context; /* the default policy's */
    struct wire *wire;                     /* null while the process at its other end is down */
    struct list exchanges;                 /* open ones, the oldest first */
    size_t client_count;                   /* of open client sockets */
    struct connection_stats_writer stats;
    struct trimmer trimmer;
    struct tenant_quotas quotas;
    uint64_t next_id;
    struct asker asker;
    struct ticket_cache ticket_cache;
    /* The proxy and the broker both count the wire's exchanges, so their records share an id. */
    uint64_t next_wire_id;

    struct stream *audit;
    struct buffer records;
    struct timer records_due;
    struct timer early_records_due;
    uint64_t lost_records; /* that the log has yet to be told of */

    bool draining;
    bool has_drained;
    uint64_t drain_deadline;
    struct timer drain_check;
};

/* Takes the socket for audit records. */
MUST_CHECK struct worker *worker_new(struct child_process *process, int audit, struct error *error);
/* Runs until every worker has drained. */
void worker_run(struct worker *worker);
MUST_CHECK bool worker_start_thread(struct worker *worker, struct error *error);

/* From the first worker's thread, these call `function` on this one's. The message is copied. */
void worker_post(struct worker *worker,
                 void (*function)(struct worker *worker, const void *message), const void *message,
                 size_t size);
void worker_give(struct worker *worker, void (*function)(struct worker *worker, int value),
                 int value);

void worker_attach_wire(struct worker *worker, int descriptor, uint64_t first_id);
/* Has each open exchange judged again. */
void worker_review_exchanges(struct worker *worker);
void worker_drain(struct worker *worker, int milliseconds);
/* Whether a drain has begun or is coming, so that clients should not use a connection again. */
bool worker_is_leaving(const struct worker *worker);

void worker_record(struct worker *worker, const struct audit_record *record);
/* Whether a new exchange could go unrecorded, and so must be refused. */
bool worker_audit_is_failing(const struct worker *worker);
