#include "worker/rate_limiter.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "worker/window.h"

enum {
    SWEEP_INTERVAL = 1000, /* milliseconds; a full table must not cost a sweep per request */
};

struct counter {
    struct link link;
    size_t reservation_count;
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

struct reservation {
    struct rate_limiter *limiter;
    struct usage reserved;
    struct usage spent;
    size_t count;
    struct stake items[];
};

/* Threads read the clock before they queue for the lock, so their times arrive out of order. */
static uint64_t enter(struct rate_limiter *limiter, uint64_t now)
{
    pthread_mutex_lock(&limiter->lock);
    if (now > limiter->now)
        limiter->now = now;
    return limiter->now;
}

static void leave(struct rate_limiter *limiter)
{
    pthread_mutex_unlock(&limiter->lock);
}

static struct slice name_of(const struct counter *counter)
{
    return slice_bytes(counter->name, counter->name_length);
}

static void forget(struct rate_limiter *limiter, struct counter *counter)
{
    table_remove(&limiter->by_name, name_of(counter));
    list_remove(&counter->link);
    free(counter);
}

static void sweep(struct rate_limiter *limiter)
{
    if (limiter->now < limiter->next_sweep)
        return;
    limiter->next_sweep = limiter->now + SWEEP_INTERVAL;
    LIST_EACH (link, &limiter->counters) {
        struct counter *counter = CONTAINER_OF(link, struct counter, link);
        if (!counter->reservation_count && !window_total(&counter->spent, limiter->now))
            forget(limiter, counter);
    }
}

static struct counter *add_counter(struct rate_limiter *limiter, struct slice name,
                                   const struct limit *limit)
{
    sweep(limiter);
    if (limiter->counters.count == RATE_LIMITER_COUNTER_LIMIT)
        return NULL;
    struct counter *counter = allocate(sizeof *counter + name.length);
    memcpy(counter->name, name.data, name.length);
    counter->name_length = name.length;
    counter->rule = slice_drop(name_of(counter), name.length - limit->rule.text.length);
    counter->spent.period = limit->period;
    table_put(&limiter->by_name, name_of(counter), counter);
    list_append(&limiter->counters, &counter->link);
    return counter;
}

static bool join(struct reservation *reservation, const struct account *account,
                 const struct limit *limit, enum unit unit)
{
    struct buffer name = {0};
    buffer_put_string(&name, account->policy->name);
    buffer_put_string(&name, account->sandbox);
    buffer_put_u32(&name, limit->period);
    buffer_put_u8(&name, (uint8_t)unit);
    buffer_append(&name, limit->rule.text);
    struct counter *counter = table_get(&reservation->limiter->by_name, buffer_slice(&name));
    if (!counter)
        counter = add_counter(reservation->limiter, buffer_slice(&name), limit);
    buffer_free(&name);
    if (!counter)
        return false;
    counter->reservation_count++;
    reservation->items[reservation->count++] = (struct stake){counter, unit, limit->amounts[unit]};
    return true;
}

struct reservation *reservation_open(struct rate_limiter *limiter, const struct account *account,
                                     uint64_t now)
{
    size_t room = UNIT_COUNT * (size_t)__builtin_popcountll(account->limits);
    struct reservation *reservation =
        allocate(sizeof *reservation + room * sizeof *reservation->items);
    reservation->limiter = limiter;
    bool ok = true;
    enter(limiter, now);
    for (limit_set rest = account->limits; ok && rest; rest &= rest - 1) {
        const struct limit *limit = &account->policy->limits->items[__builtin_ctzll(rest)];
        for (enum unit unit = 0; ok && unit < UNIT_COUNT; unit++)
            ok = !limit->amounts[unit] || join(reservation, account, limit, unit);
    }
    leave(limiter);
    if (ok)
        return reservation;
    reservation_close(reservation);
    return NULL;
}

static void give_up_reservation(struct reservation *reservation)
{
    for (size_t i = 0; i < reservation->count; i++)
        reservation->items[i].counter->reserved -=
            reservation->reserved.of[reservation->items[i].unit];
    reservation->reserved = (struct usage){0};
}

void reservation_close(struct reservation *reservation)
{
    if (!reservation)
        return;
    enter(reservation->limiter, 0);
    give_up_reservation(reservation);
    for (size_t i = 0; i < reservation->count; i++)
        reservation->items[i].counter->reservation_count--;
    leave(reservation->limiter);
    free(reservation);
}

static uint64_t in_use(const struct counter *counter, uint64_t now)
{
    return counter->reserved + window_total(&counter->spent, now);
}

static bool fits(const struct reservation *reservation, struct usage more, uint64_t now)
{
    for (size_t i = 0; i < reservation->count; i++) {
        const struct stake *item = &reservation->items[i];
        uint64_t wanted = more.of[item->unit];
        if (wanted && (wanted > item->amount || in_use(item->counter, now) > item->amount - wanted))
            return false;
    }
    return true;
}

/* Others' reservations are taken to be spent now, as most are about to be. */
static uint64_t wait_for_room(const struct reservation *reservation, const struct stake *item,
                              uint64_t more, uint64_t now)
{
    uint64_t reserved = reservation->reserved.of[item->unit];
    uint64_t wanted = reservation->spent.of[item->unit] + reserved + more;
    if (wanted > item->amount)
        return RATE_LIMITER_NEVER;
    uint64_t total = in_use(item->counter, now) - reserved + wanted;
    return total > item->amount ? window_wait(&item->counter->spent, now, total - item->amount) : 0;
}

static struct shortfall find_shortfall(const struct reservation *reservation, struct usage more,
                                       uint64_t now)
{
    struct shortfall longest = {0};
    for (size_t i = 0; i < reservation->count; i++) {
        const struct stake *item = &reservation->items[i];
        uint64_t wait = wait_for_room(reservation, item, more.of[item->unit], now);
        if (wait > longest.wait)
            longest = (struct shortfall){wait, item->counter->rule, item->unit, item->amount,
                                         item->counter->spent.period};
    }
    return longest;
}

bool reservation_reserve(struct reservation *reservation, struct reservation *replaced,
                         struct usage more, uint64_t now, struct shortfall *shortfall)
{
    now = enter(reservation->limiter, now);
    if (replaced)
        give_up_reservation(replaced);
    bool ok = fits(reservation, more, now);
    if (!ok)
        *shortfall = find_shortfall(reservation, more, now);
    for (size_t i = 0; ok && i < reservation->count; i++)
        reservation->items[i].counter->reserved += more.of[reservation->items[i].unit];
    leave(reservation->limiter);
    for (size_t unit = 0; ok && unit < UNIT_COUNT; unit++)
        reservation->reserved.of[unit] += more.of[unit];
    return ok;
}

void reservation_spend(struct reservation *reservation, struct usage usage, uint64_t now)
{
    now = enter(reservation->limiter, now);
    for (size_t i = 0; i < reservation->count; i++) {
        struct counter *counter = reservation->items[i].counter;
        uint64_t amount = usage.of[reservation->items[i].unit];
        counter->reserved -= amount;
        if (amount)
            window_add(&counter->spent, now, amount);
    }
    leave(reservation->limiter);
    for (size_t unit = 0; unit < UNIT_COUNT; unit++) {
        REQUIRE(usage.of[unit] <= reservation->reserved.of[unit]);
        reservation->reserved.of[unit] -= usage.of[unit];
        reservation->spent.of[unit] += usage.of[unit];
    }
}

void rate_limiter_free(struct rate_limiter *limiter)
{
    LIST_EACH (link, &limiter->counters)
        forget(limiter, CONTAINER_OF(link, struct counter, link));
    table_free(&limiter->by_name);
}
