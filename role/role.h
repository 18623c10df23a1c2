/*
 * What the proxy and the broker have in common as processes: each takes its descriptors from the
 * supervisor, confines itself, and runs one event loop per worker. The first worker's thread also
 * listens to the supervisor.
 */
#pragma once

#include <stdatomic.h>

#include "lib/base/confine.h"
#include "role/control.h"
#include "role/worker.h"

struct role;

struct role_type {
    const char *process_name;
    enum confinement confinement;

    /* Before confinement, in this order. `configure` may keep the message's descriptor. */
    bool (*configure)(struct role *role, struct control_message *message, struct error *error);
    bool (*prepare)(struct role *role, struct error *error);

    /* On the first worker's thread. Each may be null. */
    void (*take_secret)(struct role *role, const struct control_message *message);
    void (*serve)(struct role *role);
    void (*stop_serving)(struct role *role);

    /* The role's own worker: this many bytes, starting with a `struct worker`. */
    size_t worker_size;
    /* For the wire: see struct wire_owner. The context is the worker. */
    struct http_end *(*accept)(void *worker, const struct opening *opening);
    bool (*certificate)(void *worker, const struct frame *frame);
    /* On the worker's own thread. They take the descriptor. The second is the broker's alone. */
    void (*attach_channel)(struct worker *worker, int descriptor);
    void (*attach_token_channel)(struct worker *worker, int descriptor);
    /* On the worker's own thread. Each may be null. */
    void (*wire_attached)(struct worker *worker);
    void (*drain)(struct worker *worker); /* end what is idle */
};

/* Only `audit_is_failing` changes once the workers run. */
struct role {
    const struct role_type *type;
    char *sandbox;
    struct policy *policy;
    uint32_t generation;
    struct worker *workers[WORKER_LIMIT];
    size_t worker_count;
    atomic_bool audit_is_failing;
    struct watch control;
};

/* The roots for upstream_new(), in PEM. Call it before confinement; free both in any case. */
MUST_CHECK bool role_read_roots(const struct policy *policy, struct buffer *system,
                                struct buffer *extra, struct error *error);

/* The whole life of a role's process. `role` is zeroed, and outlives it. */
int role_main(struct role *role, const struct role_type *type);
