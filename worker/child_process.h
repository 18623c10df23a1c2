/*
 * What the proxy and the broker have in common as processes: each takes its descriptors from the
 * supervisor, confines itself, and runs one event loop per worker. The first worker's thread also
 * listens to the supervisor.
 */
#pragma once

#include <stdatomic.h>

#include "ipc/control.h"
#include "worker/gate.h"
#include "worker/rate_limiter.h"
#include "worker/startup.h"
#include "worker/worker.h"

struct child_process;

struct child_process_type {
    enum child_kind kind;

    /* Gets the messages that only this kind of process takes, and may keep their descriptors. */
    bool (*take)(struct child_process *process, struct control_message *message,
                 struct error *error);
    /* Before confinement. May be null. */
    bool (*prepare)(struct child_process *process, struct error *error);

    /* On the first worker's thread. Each may be null. */
    void (*close_version)(struct policy_version *version);
    void (*stop_serving)(struct child_process *process);

    /* Of the proxy's or the broker's own structures, which start with the shared ones. */
    size_t worker_size;
    size_t version_size;
    size_t context_size;
    /* On the worker's own thread. Each may be null. */
    void (*open_context)(struct policy_context *policy_context);
    void (*close_context)(struct policy_context *policy_context);
    /* For the wire: see struct wire_owner. The context is the worker. */
    struct http_end *(*accept)(void *worker, const struct opening *opening);
    /* On the worker's own thread. Each may be null. */
    void (*review_tickets)(struct worker *worker); /* some may have lapsed */
    void (*drain)(struct worker *worker);          /* end what is idle */
};

struct child_process {
    /* Any thread may read these. */
    const struct child_process_type *type;
    char *sandbox;
    size_t tenant_connections; /* the cap for each; 0 unless it serves several tenants */
    size_t descriptor_limit;
    size_t memory; /* the whole service's budget */
    struct list gates;
    struct worker *workers[WORKER_LIMIT];
    size_t worker_count;
    struct rate_limiter limiter;
    struct accounts accounts;
    pthread_mutex_t created_refs_lock;
    struct buffer created_refs; /* see ipc/created_refs.h */
    atomic_bool audit_is_failing;
    atomic_bool is_withdrawn; /* see CONTROL_WITHDRAW */
    atomic_size_t unsynced;   /* workers that have yet to see a CONTROL_SYNC */
    atomic_size_t drained;    /* workers that have finished their drain */

    /* The first worker's. */
    struct startup startup;
    struct list versions;
    struct table by_generation; /* the same */
    uint32_t default_generation;
    struct buffer system_roots;
};

/* The whole life of the proxy or the broker. `process` is zeroed, and outlives the call. */
int child_process_main(struct child_process *process, const struct child_process_type *type);

/* The one that a message from the supervisor names. */
struct worker *child_process_worker(const struct child_process *process, uint32_t number);
