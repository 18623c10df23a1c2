#include "worker/window.h"

#include <stdbool.h>

/* Above any limit, and so low that the sum of all slots cannot overflow. */
#define SLOT_MAXIMUM ((uint64_t)1 << 56)

static unsigned index_at(const struct window *window, uint64_t time)
{
    uint64_t width =
        ((uint64_t)window->period + WINDOW_SLOTS_PER_PERIOD - 1) / WINDOW_SLOTS_PER_PERIOD;
    return (unsigned)(time / width % WINDOW_SLOT_COUNT);
}

static bool is_recent(const struct window *window, uint64_t time, uint64_t now)
{
    return now - time < window->period;
}

static uint64_t held(const struct window *window, const struct window_slot *slot, uint64_t now)
{
    return is_recent(window, slot->latest, now) ? slot->amount : 0;
}

uint64_t window_total(const struct window *window, uint64_t now)
{
    uint64_t total = 0;
    for (unsigned i = 0; i < WINDOW_SLOT_COUNT; i++)
        total += held(window, &window->slots[i], now);
    return total;
}

void window_add(struct window *window, uint64_t now, uint64_t amount)
{
    struct window_slot *slot = &window->slots[index_at(window, now)];
    uint64_t sum = held(window, slot, now) + (amount < SLOT_MAXIMUM ? amount : SLOT_MAXIMUM);
    *slot = (struct window_slot){now, sum < SLOT_MAXIMUM ? sum : SLOT_MAXIMUM};
}

void window_turn_back(struct window *window, uint64_t now)
{
    uint64_t latest = now;
    for (unsigned i = 0; i < WINDOW_SLOT_COUNT; i++)
        latest = window->slots[i].latest > latest ? window->slots[i].latest : latest;
    uint64_t moved = 0;
    for (unsigned i = 0; i < WINDOW_SLOT_COUNT; i++) {
        if (window->slots[i].latest > now) {
            moved += held(window, &window->slots[i], latest);
            window->slots[i] = (struct window_slot){0};
        }
    }
    if (moved)
        window_add(window, now, moved);
}

uint64_t window_wait(const struct window *window, uint64_t now, uint64_t amount)
{
    unsigned oldest = index_at(window, now) + 1;
    uint64_t freed = 0;
    for (unsigned i = 0; i < WINDOW_SLOT_COUNT; i++) {
        const struct window_slot *slot = &window->slots[(oldest + i) % WINDOW_SLOT_COUNT];
        freed += held(window, slot, now);
        if (freed >= amount)
            return slot->latest + window->period - now;
    }
    return window->period;
}
