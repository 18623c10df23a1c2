/*
 * A role's counters for `limits`, shared by its workers under one lock. A counter is named by
 * policy name, sandbox, rule, period and unit. Its amount is no part of the name, and it belongs to
 * no edition, so a reload keeps it.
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

#define LEDGER_COUNTER_LIMIT 65536
#define LEDGER_NEVER UINT64_MAX

/* {0} is empty: so is an unlocked mutex on Linux. */
struct ledger {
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
struct claim;

/* Why a reservation failed: of the limits in the way, the one that stays there longest. */
struct shortfall {
    uint64_t wait;     /* in milliseconds, or LEDGER_NEVER */
    struct slice rule; /* lasts as long as the claim */
    enum unit unit;
    uint64_t amount;
    uint32_t period;
};

/* Null if that needs a new counter, and the table is full of ones that are in use. */
MUST_CHECK struct claim *claim_open(struct ledger *ledger, const struct account *account,
                                    uint64_t now);
/* Frees it and what it has reserved. Takes null. */
void claim_close(struct claim *claim);

/*
 * Reserves more on all of its counters or on none. The wait is for a new attempt, which would need
 * all that this claim has had as well. `replaced`, if not null, gives up its reservation in the
 * same step.
 */
MUST_CHECK bool claim_reserve(struct claim *claim, struct claim *replaced, struct usage more,
                              uint64_t now, struct shortfall *shortfall);
/* Of what it has reserved. */
void claim_spend(struct claim *claim, struct usage usage, uint64_t now);

/* With no claim open. */
void ledger_free(struct ledger *ledger);
