/*
 * What the proxy and the broker have in common as processes: each takes its descriptors from the
 * supervisor, confines itself, and runs one event loop per worker. The first worker's thread also
 * listens to the supervisor.
 */
#pragma once

#include <stdatomic.h>

#include "ipc/control.h"
#include "lib/base/confine.h"
#include "worker/gate.h"
#include "worker/rate_limiter.h"
#include "worker/worker.h"

struct child_process;

struct child_process_type {
    const char *process_name;
    enum confinement confinement;

    /*
     * Before confinement, in this order, except that the store's key and the CA also come later.
     * `configure` may keep the message's descriptor.
     */
    bool (*configure)(struct child_process *process, struct control_message *message,
                      struct error *error);
    bool (*prepare)(struct child_process *process, struct error *error);

    /* On the first worker's thread. Each may be null. */
    void (*take_secret)(struct policy_version *version, const struct control_message *message);
    void (*close_version)(struct policy_version *version);
    void (*serve)(struct child_process *process);
    void (*stop_serving)(struct child_process *process);

    /* Of the child process's own structures, which start with the shared ones. */
    size_t worker_size;
    size_t version_size;
    size_t context_size;
    /* On the worker's own thread. */
    void (*open_context)(struct policy_context *policy_context);
    void (*close_context)(struct policy_context *policy_context);
    /* For the wire: see struct wire_owner. The context is the worker. */
    struct http_end *(*accept)(void *worker, const struct opening *opening);
    bool (*certificate)(void *worker, const struct frame *frame);
    /* On the worker's own thread. They take the descriptor. The second is the broker's alone. */
    void (*attach_channel)(struct policy_context *policy_context, int descriptor);
    void (*attach_token_channel)(struct policy_context *policy_context, int descriptor);
    /* On the worker's own thread. Each may be null. */
    void (*wire_attached)(struct worker *worker);
    void (*review_tickets)(struct worker *worker); /* some may have lapsed */
    void (*drain)(struct worker *worker);          /* end what is idle */
};

struct child_process {
    /* Any thread may read these. */
    const struct child_process_type *type;
    char *sandbox;
    uint16_t reserved_port;
    size_t tenant_connections; /* the cap for each; 0 unless it serves several tenants */
    size_t descriptor_limit;
    size_t memory; /* the whole service's budget */
    struct list gates;
    struct worker *workers[WORKER_LIMIT];
    size_t worker_count;
    struct rate_limiter limiter;
    struct accounts accounts;
    atomic_bool audit_is_failing;
    atomic_bool is_withdrawn; /* see CONTROL_WITHDRAW */
    atomic_size_t unsynced;   /* workers that have yet to see a CONTROL_SYNC */
    atomic_size_t drained;    /* workers that have finished their drain */

    /* The first worker's. */
    struct watch control;
    struct list versions;
    struct table by_generation; /* the same */
    uint32_t default_generation;
    struct buffer system_roots;
};

/* The whole life of a child process's process. `child process` is zeroed, and outlives it. */
int child_process_main(struct child_process *process, const struct child_process_type *type);
