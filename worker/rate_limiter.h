/*
 * One process's counters for `limits`, shared by its workers under one lock. A counter is named
 * by policy name, sandbox, rule, period and unit. Its amount is no part of the name, and it belongs
 * to no policy version, so a reload keeps it.
 *
 * An exchange reserves before it sends, and spends as it sends. A reservation does not age, so
 * neither parallel nor stalled requests can add up to more than the amount in one period.
 *
 * Any thread may call these. `now` is in milliseconds.
 */
#pragma once

#include <pthread.h>

#include "lib/base/list.h"
#include "lib/base/table.h"
#include "policy/limit.h"

#define RATE_LIMITER_COUNTER_LIMIT 65536
#define RATE_LIMITER_NEVER UINT64_MAX

/* {0} is empty: so is an unlocked mutex on Linux. */
struct rate_limiter {
    pthread_mutex_t lock;
    struct table by_name;
    struct list counters;
    uint64_t now;
    uint64_t next_sweep;
};

struct usage {
    uint64_t of[UNIT_COUNT];
};

/* Whose counters, and for which of the policy's limits. */
struct account {
    const struct policy *policy;
    struct slice sandbox;
    limit_set limits;
};

/* One exchange's hold on its counters. It keeps nothing of the policy. */
struct reservation;

/* Why a reservation failed: of the limits that it exceeds, the one with the longest wait. */
struct shortfall {
    uint64_t wait;     /* in milliseconds, or RATE_LIMITER_NEVER */
    struct slice rule; /* lasts as long as the reservation */
    enum unit unit;
    uint64_t amount;
    uint32_t period;
};

/* Null if that needs a new counter, and the table is full of ones that are in use. */
MUST_CHECK struct reservation *reservation_open(struct rate_limiter *limiter,
                                                const struct account *account, uint64_t now);
/* Frees it and what it has reserved. Takes null. */
void reservation_close(struct reservation *reservation);

/*
 * Reserves more on all of its counters or on none. The wait is for a new attempt, which would need
 * all that this reservation has had as well. `replaced`, if not null, gives up its reservation in
 * the same step.
 */
MUST_CHECK bool reservation_reserve(struct reservation *reservation, struct reservation *replaced,
                                    struct usage more, uint64_t now, struct shortfall *shortfall);
/* Of what it has reserved. */
void reservation_spend(struct reservation *reservation, struct usage usage, uint64_t now);

/* With no reservation open. */
void rate_limiter_free(struct rate_limiter *limiter);
