#include "worker/rate_limiter.h"

#include <sodium.h>
#include <stdlib.h>

#include "lib/base/file.h"

enum {
    OPEN_CALL_WAIT = 5000, /* milliseconds; a guess at when an open call will have ended */
    REPORT_INTERVAL = 60 * 1000,
};

/* A reservation's part in one counter. */
struct stake {
    struct counter_address address;
    struct slice rule;
    enum unit unit;
    uint64_t amount;
    uint64_t reserved;
    uint64_t spent;
    uint64_t unstored; /* spent, but the file has failed to take it */
};

struct reservation {
    struct rate_limiter *limiter;
    struct reservation *next_unclosed;
    size_t count;
    struct stake items[]; /* and then the texts of their rules */
};

/* One step on the file, which is locked when first needed. After an error, nothing is done. */
struct transaction {
    struct rate_limiter *limiter;
    uint64_t now;
    enum {
        TRANSACTION_IDLE,
        TRANSACTION_LOCKED,
        TRANSACTION_NO_LOCK,
    } state;
    bool has_failed;
    struct error error;
};

static bool load(struct transaction *step, struct stake *stake, struct counter *counter)
{
    struct count_file *file = &step->limiter->file;
    if (step->state == TRANSACTION_IDLE) {
        pthread_mutex_lock(&step->limiter->lock);
        step->has_failed = !count_file_lock(file, &step->error);
        step->state = step->has_failed ? TRANSACTION_NO_LOCK : TRANSACTION_LOCKED;
    }
    step->has_failed = step->has_failed ||
                       !count_file_load(file, &stake->address, step->now, counter, &step->error);
    return !step->has_failed;
}

static bool finish(struct transaction *step)
{
    struct rate_limiter *limiter = step->limiter;
    if (step->state == TRANSACTION_IDLE)
        return true;
    if (step->state == TRANSACTION_LOCKED)
        count_file_unlock(&limiter->file);
    if (step->has_failed && step->now >= limiter->next_report) {
        limiter->next_report = step->now + REPORT_INTERVAL;
        report("%s", step->error.message);
    }
    pthread_mutex_unlock(&limiter->lock);
    return !step->has_failed;
}

/* Sets what the stake has reserved, and adds to what it has spent. */
static void change(struct transaction *step, struct stake *stake, uint64_t reserved, uint64_t spent)
{
    const struct count_file *file = &step->limiter->file;
    struct counter counter;
    stake->unstored += spent;
    if ((reserved == stake->reserved && !stake->unstored) || !load(step, stake, &counter))
        return;
    struct holder *holder = counter_holder(&counter, file->owner);
    if (holder) {
        holder->amount -= holder->amount < stake->reserved ? holder->amount : stake->reserved;
        holder->amount += reserved;
    } else if (reserved) {
        step->has_failed = true;
        error_format(&step->error, "more than %d instances of one policy have requests open",
                     COUNTER_HOLDER_LIMIT);
        return;
    }
    if (stake->unstored)
        window_add(&counter.spent, step->now, stake->unstored);
    step->has_failed =
        !count_file_store(file, stake->address.place, step->now, &counter, &step->error);
    if (step->has_failed)
        return;
    stake->reserved = reserved;
    stake->spent += stake->unstored;
    stake->unstored = 0;
}

void rate_limiter_attach(struct rate_limiter *limiter, int descriptor, const char *path)
{
    struct error error;
    pthread_mutex_lock(&limiter->lock);
    if (limiter->file.path)
        descriptor_close(&descriptor);
    else if (!count_file_open(&limiter->file, descriptor, path, &error))
        report("%s", error.message);
    pthread_mutex_unlock(&limiter->lock);
}

static void name_counter(const struct account *account, const struct limit *limit, enum unit unit,
                         struct counter_address *address)
{
    SCOPED(buffer_free) struct buffer name = {0};
    buffer_put_string(&name, account->policy->name);
    buffer_put_string(&name, account->tenant);
    buffer_put_u32(&name, limit->period);
    buffer_put_u8(&name, (uint8_t)unit);
    buffer_append(&name, limit->rule.text);
    crypto_generichash(address->key, sizeof address->key, (const uint8_t *)buffer_slice(&name).data,
                       buffer_length(&name), NULL, 0);
    address->period = limit->period;
}

struct reservation *reservation_open(struct rate_limiter *limiter, const struct account *account)
{
    size_t room = UNIT_COUNT * (size_t)__builtin_popcountll(account->limits);
    size_t size = sizeof(struct reservation) + room * sizeof(struct stake);
    for (limit_set rest = account->limits; rest; rest &= rest - 1)
        size += limits_first(account->policy->limits, rest)->rule.text.length;
    struct reservation *reservation = allocate(size);
    reservation->limiter = limiter;

    char *text = (char *)&reservation->items[room];
    for (limit_set rest = account->limits; rest; rest &= rest - 1) {
        const struct limit *limit = limits_first(account->policy->limits, rest);
        struct slice rule = slice_bytes(text, limit->rule.text.length);
        text = mempcpy(text, limit->rule.text.data, rule.length);
        for (enum unit unit = 0; unit < UNIT_COUNT; unit++) {
            if (!limit->amounts[unit])
                continue;
            struct stake *stake = &reservation->items[reservation->count++];
            *stake = (struct stake){.rule = rule, .unit = unit, .amount = limit->amounts[unit]};
            name_counter(account, limit, unit, &stake->address);
        }
    }
    return reservation;
}

static void give_up(struct transaction *step, struct reservation *reservation)
{
    for (size_t i = 0; i < reservation->count; i++)
        change(step, &reservation->items[i], 0, 0);
}

/* If the file fails, the reservation is kept. Its place there would otherwise never be freed. */
static bool try_to_close(struct reservation *reservation, uint64_t now)
{
    struct rate_limiter *limiter = reservation->limiter;
    struct transaction step = {limiter, .now = now};
    give_up(&step, reservation);
    if (finish(&step)) {
        free(reservation);
        return true;
    }
    pthread_mutex_lock(&limiter->lock);
    reservation->next_unclosed = limiter->unclosed;
    limiter->unclosed = reservation;
    pthread_mutex_unlock(&limiter->lock);
    return false;
}

void reservation_close(struct reservation *reservation, uint64_t now)
{
    if (reservation)
        try_to_close(reservation, now);
}

static void close_the_unclosed(struct rate_limiter *limiter, uint64_t now)
{
    struct reservation *first = NULL;
    do {
        pthread_mutex_lock(&limiter->lock);
        first = limiter->unclosed;
        limiter->unclosed = first ? first->next_unclosed : NULL;
        pthread_mutex_unlock(&limiter->lock);
    } while (first && try_to_close(first, now));
}

/* Others' reservations are taken to be spent now, as most are about to be. */
static uint64_t wait_for_room(const struct stake *stake, const struct counter *counter,
                              uint64_t more, uint64_t now)
{
    uint64_t wanted = stake->spent + stake->reserved + more;
    if (wanted > stake->amount)
        return RATE_LIMITER_NEVER;
    uint64_t total =
        window_total(&counter->spent, now) + counter_reserved(counter) - stake->reserved + wanted;
    return total > stake->amount ? window_wait(&counter->spent, now, total - stake->amount) : 0;
}

/* Keeps whichever has the longer wait: `longest`, or what this stake's counter says. */
static void measure(const struct stake *stake, const struct counter *counter, uint64_t more,
                    uint64_t now, struct shortfall *longest)
{
    struct shortfall found = {.rule = stake->rule,
                              .unit = stake->unit,
                              .amount = stake->amount,
                              .period = stake->address.period};
    uint64_t spent = window_total(&counter->spent, now);
    if (stake->unit != UNIT_TOKENS) {
        found.wait = wait_for_room(stake, counter, more, now);
    } else if (spent >= stake->amount) {
        found.wait = window_wait(&counter->spent, now, spent - stake->amount + 1);
    } else if (more && spent + counter_reserved(counter) >= stake->amount) {
        found.cause = SHORTFALL_OPEN_CALLS;
        found.wait = OPEN_CALL_WAIT;
    }
    if (found.wait > longest->wait)
        *longest = found;
}

static bool fits(struct transaction *step, struct reservation *reservation, struct usage more)
{
    for (size_t i = 0; i < reservation->count; i++) {
        struct stake *stake = &reservation->items[i];
        uint64_t wanted = more.of[stake->unit];
        struct counter counter;
        if (!wanted)
            continue;
        uint64_t needed = stake->unit == UNIT_TOKENS ? 1 : wanted;
        if (needed > stake->amount || !load(step, stake, &counter) ||
            window_total(&counter.spent, step->now) + counter_reserved(&counter) >
                stake->amount - needed)
            return false;
    }
    return true;
}

static bool conclude(struct transaction *step, bool ok, struct shortfall *shortfall)
{
    if (finish(step))
        return ok;
    *shortfall = (struct shortfall){.cause = SHORTFALL_NO_COUNTS};
    return false;
}

bool reservation_reserve(struct reservation *reservation, struct reservation *replaced,
                         struct usage more, uint64_t now, struct shortfall *shortfall)
{
    close_the_unclosed(reservation->limiter, now);
    struct transaction step = {reservation->limiter, .now = now};
    if (replaced)
        give_up(&step, replaced);
    bool ok = fits(&step, reservation, more);
    *shortfall = (struct shortfall){0};
    for (size_t i = 0; i < reservation->count; i++) {
        struct stake *stake = &reservation->items[i];
        uint64_t wanted = more.of[stake->unit];
        struct counter counter;
        if (ok)
            change(&step, stake, stake->reserved + wanted, 0);
        else if ((wanted || stake->unit != UNIT_TOKENS) && load(&step, stake, &counter))
            measure(stake, &counter, wanted, now, shortfall);
    }
    return conclude(&step, ok, shortfall);
}

bool reservation_has_tokens(struct reservation *reservation, uint64_t now,
                            struct shortfall *shortfall)
{
    struct transaction step = {reservation->limiter, .now = now};
    *shortfall = (struct shortfall){0};
    for (size_t i = 0; i < reservation->count; i++) {
        struct stake *stake = &reservation->items[i];
        struct counter counter;
        if (stake->unit == UNIT_TOKENS && load(&step, stake, &counter))
            measure(stake, &counter, 0, now, shortfall);
    }
    return conclude(&step, !shortfall->wait, shortfall);
}

void reservation_spend(struct reservation *reservation, struct usage usage, uint64_t now)
{
    struct transaction step = {reservation->limiter, .now = now};
    for (size_t i = 0; i < reservation->count; i++) {
        struct stake *stake = &reservation->items[i];
        uint64_t spent = usage.of[stake->unit];
        change(&step, stake, stake->reserved > spent ? stake->reserved - spent : 0, spent);
    }
    finish(&step);
}
