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
struct connection_stats_slot {
    alignas(64) _Atomic uint64_t open;
    _Atomic uint64_t accepted;
};

struct connection_stats {
    struct connection_stats_slot slots[WORKER_LIMIT];
};

/* A file that holds a connection statistics of zeros, and whose size no holder can change; or -1.
 */
MUST_CHECK int connection_stats_make_file(struct error *error);
/* The descriptor stays the caller's. A child process must do this before it is confined. */
MUST_CHECK struct connection_stats *connection_stats_map(int file, struct error *error);
/* Takes null. */
void connection_stats_unmap(struct connection_stats *stats);

/* A worker's part in it. {0} reports nothing. It lives in the worker. */
struct connection_stats_writer {
    struct connection_stats_slot *slot;
    const size_t *open;
    struct task report;
};

/* From now on, `*open` is copied to the slot at the end of each of the loop's turns. */
void connection_stats_writer_start(struct connection_stats_writer *taker, struct loop *loop,
                                   struct connection_stats_slot *slot, const size_t *open);

static inline void connection_stats_note_arrival(struct connection_stats_writer *taker)
{
    if (taker->slot)
        atomic_fetch_add_explicit(&taker->slot->accepted, 1, memory_order_relaxed);
}
