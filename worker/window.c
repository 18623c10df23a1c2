#include "worker/window.h"

#include <stdbool.h>

enum {
    SLOT_COUNT = WINDOW_SLOTS_PER_PERIOD + 1
};

static unsigned index_at(const struct window *window, uint64_t time)
{
    uint64_t width = (window->period + WINDOW_SLOTS_PER_PERIOD - 1) / WINDOW_SLOTS_PER_PERIOD;
    return (unsigned)(time / width % SLOT_COUNT);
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
    for (unsigned i = 0; i < SLOT_COUNT; i++)
        total += held(window, &window->slots[i], now);
    return total;
}

void window_add(struct window *window, uint64_t now, uint64_t amount)
{
    struct window_slot *slot = &window->slots[index_at(window, now)];
    *slot = (struct window_slot){now, held(window, slot, now) + amount};
}

uint64_t window_wait(const struct window *window, uint64_t now, uint64_t amount)
{
    unsigned oldest = index_at(window, now) + 1;
    uint64_t freed = 0;
    for (unsigned i = 0; i < SLOT_COUNT; i++) {
        const struct window_slot *slot = &window->slots[(oldest + i) % SLOT_COUNT];
        freed += held(window, slot, now);
        if (freed >= amount)
            return slot->latest + window->period - now;
    }
    return window->period;
}
