/*
 * How the supervisor counts the proxy's clients without asking: a page of counters that the proxy's
 * workers write and it reads. It holds only numbers, so a compromised proxy can do no more than
 * lie.
 */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "ipc/control.h"
#include "lib/net/loop.h"

/* A cache line for each worker. */
struct census_slot {
    alignas(64) _Atomic uint64_t open;
    _Atomic uint64_t accepted;
};

struct census {
    struct census_slot slots[WORKER_LIMIT];
};

/* A file that holds a census of zeros, and whose size no holder can change; or -1. */
MUST_CHECK int census_make_file(struct error *error);
/* The descriptor stays the caller's. A role must do this before it is confined. */
MUST_CHECK struct census *census_map(int file, struct error *error);
/* Takes null. */
void census_unmap(struct census *census);

/* A worker's part in it. {0} reports nothing. It lives in the worker. */
struct census_taker {
    struct census_slot *slot;
    const size_t *open;
    struct task report;
};

/* From now on, `*open` is copied to the slot at the end of each of the loop's turns. */
void census_taker_start(struct census_taker *taker, struct loop *loop, struct census_slot *slot,
                        const size_t *open);

static inline void census_note_arrival(struct census_taker *taker)
{
    if (taker->slot)
        atomic_fetch_add_explicit(&taker->slot->accepted, 1, memory_order_relaxed);
}
