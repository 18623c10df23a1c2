/*
 * Keeps the refs that pushes have created (ipc/created_refs.h) across restarts of the proxy and the
 * broker, and under `run` in a file. Each process gets back only what its own kind has reported, so
 * the proxy has no say about a host with a secret.
 */
#pragma once

#include "supervisor/child.h"

struct supervisor_options;

/* It lives in the supervisor. */
struct ref_keeper {
    const struct supervisor_options *options;
    struct buffer sets[CHILD_KIND_COUNT];
    struct buffer unsaved; /* changes */
    struct timer save;
};

/* A file that cannot be read or written gives a notice. Its refs then count as other people's. */
void ref_keeper_open(struct ref_keeper *keeper, struct loop *loop,
                     const struct supervisor_options *options);
/* For a child that is starting. */
MUST_CHECK bool ref_keeper_tell(const struct ref_keeper *keeper, struct child *child,
                                struct error *error);
/* False if the message is not about a ref, or makes no sense. */
MUST_CHECK bool ref_keeper_take(struct ref_keeper *keeper, const struct child *child,
                                const struct control_message *message);
void ref_keeper_close(struct ref_keeper *keeper);
