/*
 * How much was spent in the last period, in a fixed amount of memory. Time is cut into slots of a
 * sixtieth of the period, and all that a slot holds is forgotten one period after the latest of it.
 * So nothing is forgotten early, and nothing more than one slot late.
 *
 * Times are in milliseconds, and never go back without window_turn_back().
 */
#pragma once

#include <stdint.h>

#define WINDOW_SLOTS_PER_PERIOD 60
#define WINDOW_SLOT_COUNT (WINDOW_SLOTS_PER_PERIOD + 1)

/* Set the period. The rest starts as zero. */
struct window {
    uint32_t period;
    struct window_slot {
        uint64_t latest;
        uint64_t amount;
    } slots[WINDOW_SLOT_COUNT];
};

uint64_t window_total(const struct window *window, uint64_t now);
void window_add(struct window *window, uint64_t now, uint64_t amount);
/* The clock has been set back: what was spent after `now` counts as spent at `now`. */
void window_turn_back(struct window *window, uint64_t now);
/* How long until the total has fallen by `amount`, which is not 0. At most one period. */
uint64_t window_wait(const struct window *window, uint64_t now, uint64_t amount);
