/*
 * Gives free memory back to the system when a worker falls quiet. The C library would keep it: it
 * returns only the top of its heap, and one lasting block above a burst's blocks holds them all.
 * Once that is done, no timer runs until something else wakes the worker.
 */
#pragma once

#include "lib/net/loop.h"

struct trimmer {
    struct task after_turn;
    struct timer period;
    unsigned turns; /* in this period */
};

/* It lasts as long as the loop. */
void trimmer_start(struct trimmer *trimmer, struct loop *loop);
