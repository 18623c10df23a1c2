/*
 * Counts for `limits`, in one process's count file. A counter is named by policy name, tenant,
 * rule, period and unit. Its amount is no part of the name, and it belongs to no policy version, so
 * an edit keeps it.
 *
 * An exchange reserves before it sends, and spends as it sends. A reservation does not age, so
 * neither parallel nor stalled requests can add up to more than the amount in one period.
 *
 * Requests and bytes are reserved only if they fit. Tokens are an estimate, and are reserved in
 * full while any are left.
 *
 * Any thread may call these. `now` is in milliseconds since 1970, which a reboot does not reset.
 */
#pragma once

#include <pthread.h>

#include "policy/limit.h"
#include "worker/count_file.h"

#define RATE_LIMITER_NEVER UINT64_MAX

/* {0} has no file, and refuses everything. An unlocked mutex is {0} on Linux. */
struct rate_limiter {
    pthread_mutex_t lock;
    struct count_file file;
    struct reservation *unclosed; /* ended while the file was failing; tried again later */
    uint64_t next_report;         /* until then, the operator is told of no further failure */
};

/* Takes the descriptor of a prepared count file. Only the first that works is used. */
void rate_limiter_attach(struct rate_limiter *limiter, int descriptor, const char *path);

struct usage {
    uint64_t of[UNIT_COUNT];
};

/* Whose counters, and for which of the policy's limits. */
struct account {
    const struct policy *policy;
    struct slice tenant; /* empty for the instance itself, whatever its sandbox is called */
    limit_set limits;
};

/* One exchange's hold on its counters. It keeps nothing of the policy. */
struct reservation;

/* Why a reservation failed: of the limits that it exceeds, the one with the longest wait. */
struct shortfall {
    enum {
        SHORTFALL_USED_UP,
        SHORTFALL_OPEN_CALLS, /* tokens are left, but calls that are still open may need them */
        SHORTFALL_NO_COUNTS,  /* the file has failed, and no other member is set */
    } cause;
    uint64_t wait;     /* in milliseconds, or RATE_LIMITER_NEVER */
    struct slice rule; /* lasts as long as the reservation */
    enum unit unit;
    uint64_t amount;
    uint32_t period;
};

ALLOCATES struct reservation *reservation_open(struct rate_limiter *limiter,
                                               const struct account *account);
/* Frees it and what it has reserved. Takes null. */
void reservation_close(struct reservation *reservation, uint64_t now);

/*
 * Reserves more on all of its counters or on none. The wait is for a new attempt, which would need
 * all that this reservation has had as well. `replaced`, if not null, gives up its reservation in
 * the same step.
 */
MUST_CHECK bool reservation_reserve(struct reservation *reservation, struct reservation *replaced,
                                    struct usage more, uint64_t now, struct shortfall *shortfall);
/* False if the tokens of one of its limits are spent. Reserves nothing. */
MUST_CHECK bool reservation_has_tokens(struct reservation *reservation, uint64_t now,
                                       struct shortfall *shortfall);
/* Out of what it has reserved, as far as that goes. */
void reservation_spend(struct reservation *reservation, struct usage usage, uint64_t now);
