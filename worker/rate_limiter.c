#include "worker/rate_limiter.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "worker/window.h"

enum {
    SWEEP_INTERVAL = 1000, /* milliseconds; a full table must not cost a sweep per request */
};

struct counter {
    struct link link;
    size_t claim_count;
    uint64_t reserved;
    struct window spent;
    struct slice rule; /* the end of the name */
    size_t name_length;
    char name[];
};

struct stake {
    struct counter *counter;
    enum unit unit;
    uint64_t amount;
};

struct claim {
    struct ledger *ledger;
    struct usage reserved;
    struct usage spent;
    size_t count;
    struct stake items[];
};

/* Threads read the clock before they queue for the lock, so their times arrive out of order. */
static uint64_t enter(struct ledger *ledger, uint64_t now)
{
    pthread_mutex_lock(&ledger->lock);
    if (now > ledger->now)
        ledger->now = now;
    return ledger->now;
}

static void leave(struct ledger *ledger)
{
    pthread_mutex_unlock(&ledger->lock);
}

static struct slice name_of(const struct counter *counter)
{
    return slice_bytes(counter->name, counter->name_length);
}

static void forget(struct ledger *ledger, struct counter *counter)
{
    table_remove(&ledger->by_name, name_of(counter));
    list_remove(&counter->link);
    free(counter);
}

static void sweep(struct ledger *ledger)
{
    if (ledger->now < ledger->next_sweep)
        return;
    ledger->next_sweep = ledger->now + SWEEP_INTERVAL;
    LIST_EACH (link, &ledger->counters) {
        struct counter *counter = CONTAINER_OF(link, struct counter, link);
        if (!counter->claim_count && !window_total(&counter->spent, ledger->now))
            forget(ledger, counter);
    }
}

static struct counter *add_counter(struct ledger *ledger, struct slice name,
                                   const struct limit *limit)
{
    sweep(ledger);
    if (ledger->counters.count == LEDGER_COUNTER_LIMIT)
        return NULL;
    struct counter *counter = allocate(sizeof *counter + name.length);
    memcpy(counter->name, name.data, name.length);
    counter->name_length = name.length;
    counter->rule = slice_drop(name_of(counter), name.length - limit->rule.text.length);
    counter->spent.period = limit->period;
    table_put(&ledger->by_name, name_of(counter), counter);
    list_append(&ledger->counters, &counter->link);
    return counter;
}

static bool join(struct claim *claim, const struct account *account, const struct limit *limit,
                 enum unit unit)
{
    struct buffer name = {0};
    buffer_put_string(&name, account->policy->name);
    buffer_put_string(&name, account->sandbox);
    buffer_put_u32(&name, limit->period);
    buffer_put_u8(&name, (uint8_t)unit);
    buffer_append(&name, limit->rule.text);
    struct counter *counter = table_get(&claim->ledger->by_name, buffer_slice(&name));
    if (!counter)
        counter = add_counter(claim->ledger, buffer_slice(&name), limit);
    buffer_free(&name);
    if (!counter)
        return false;
    counter->claim_count++;
    claim->items[claim->count++] = (struct stake){counter, unit, limit->amounts[unit]};
    return true;
}

struct claim *claim_open(struct ledger *ledger, const struct account *account, uint64_t now)
{
    size_t room = UNIT_COUNT * (size_t)__builtin_popcountll(account->limits);
    struct claim *claim = allocate(sizeof *claim + room * sizeof *claim->items);
    claim->ledger = ledger;
    bool ok = true;
    enter(ledger, now);
    for (limit_set rest = account->limits; ok && rest; rest &= rest - 1) {
        const struct limit *limit = &account->policy->limits->items[__builtin_ctzll(rest)];
        for (enum unit unit = 0; ok && unit < UNIT_COUNT; unit++)
            ok = !limit->amounts[unit] || join(claim, account, limit, unit);
    }
    leave(ledger);
    if (ok)
        return claim;
    claim_close(claim);
    return NULL;
}

static void give_up_reservation(struct claim *claim)
{
    for (size_t i = 0; i < claim->count; i++)
        claim->items[i].counter->reserved -= claim->reserved.of[claim->items[i].unit];
    claim->reserved = (struct usage){0};
}

void claim_close(struct claim *claim)
{
    if (!claim)
        return;
    enter(claim->ledger, 0);
    give_up_reservation(claim);
    for (size_t i = 0; i < claim->count; i++)
        claim->items[i].counter->claim_count--;
    leave(claim->ledger);
    free(claim);
}

static uint64_t in_use(const struct counter *counter, uint64_t now)
{
    return counter->reserved + window_total(&counter->spent, now);
}

static bool fits(const struct claim *claim, struct usage more, uint64_t now)
{
    for (size_t i = 0; i < claim->count; i++) {
        const struct stake *item = &claim->items[i];
        uint64_t wanted = more.of[item->unit];
        if (wanted && (wanted > item->amount || in_use(item->counter, now) > item->amount - wanted))
            return false;
    }
    return true;
}

/* Others' reservations are taken to be spent now, as most are about to be. */
static uint64_t wait_for_room(const struct claim *claim, const struct stake *item, uint64_t more,
                              uint64_t now)
{
    uint64_t reserved = claim->reserved.of[item->unit];
    uint64_t wanted = claim->spent.of[item->unit] + reserved + more;
    if (wanted > item->amount)
        return LEDGER_NEVER;
    uint64_t total = in_use(item->counter, now) - reserved + wanted;
    return total > item->amount ? window_wait(&item->counter->spent, now, total - item->amount) : 0;
}

static struct shortfall find_shortfall(const struct claim *claim, struct usage more, uint64_t now)
{
    struct shortfall longest = {0};
    for (size_t i = 0; i < claim->count; i++) {
        const struct stake *item = &claim->items[i];
        uint64_t wait = wait_for_room(claim, item, more.of[item->unit], now);
        if (wait > longest.wait)
            longest = (struct shortfall){wait, item->counter->rule, item->unit, item->amount,
                                         item->counter->spent.period};
    }
    return longest;
}

bool claim_reserve(struct claim *claim, struct claim *replaced, struct usage more, uint64_t now,
                   struct shortfall *shortfall)
{
    now = enter(claim->ledger, now);
    if (replaced)
        give_up_reservation(replaced);
    bool ok = fits(claim, more, now);
    if (!ok)
        *shortfall = find_shortfall(claim, more, now);
    for (size_t i = 0; ok && i < claim->count; i++)
        claim->items[i].counter->reserved += more.of[claim->items[i].unit];
    leave(claim->ledger);
    for (size_t unit = 0; ok && unit < UNIT_COUNT; unit++)
        claim->reserved.of[unit] += more.of[unit];
    return ok;
}

void claim_spend(struct claim *claim, struct usage usage, uint64_t now)
{
    now = enter(claim->ledger, now);
    for (size_t i = 0; i < claim->count; i++) {
        struct counter *counter = claim->items[i].counter;
        uint64_t amount = usage.of[claim->items[i].unit];
        counter->reserved -= amount;
        if (amount)
            window_add(&counter->spent, now, amount);
    }
    leave(claim->ledger);
    for (size_t unit = 0; unit < UNIT_COUNT; unit++) {
        REQUIRE(usage.of[unit] <= claim->reserved.of[unit]);
        claim->reserved.of[unit] -= usage.of[unit];
        claim->spent.of[unit] += usage.of[unit];
    }
}

void ledger_free(struct ledger *ledger)
{
    LIST_EACH (link, &ledger->counters)
        forget(ledger, CONTAINER_OF(link, struct counter, link));
    table_free(&ledger->by_name);
}
