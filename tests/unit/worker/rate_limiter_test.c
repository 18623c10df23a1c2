#include "worker/rate_limiter.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "tests/unit/support/fixture.h"
#include "worker/window.h"

enum {
    MINUTE = 60 * 1000,
    HOUR = 60 * MINUTE,
    FAILED = 2 * HOUR, /* in place of a wait */
};

static int file;
static struct rate_limiter limiter;
static struct rate_limiter other; /* stands for another process */
static struct policy *policy;

static void load(const char *text)
{
    policy_free(policy);
    policy = policy_of(text);
}

/* Locks belong to an open file, so this is as good as a new process. */
static void restart(struct rate_limiter *each)
{
    count_file_close(&each->file);
    rate_limiter_attach(each, open(descriptor_path(file).text, O_RDWR | O_CLOEXEC), "counts");
}

static int set_up(UNUSED void **state)
{
    struct error error;
    file = memory_file_empty("counts", &error);
    assert_true(count_file_prepare(file, "counts", &error));
    restart(&limiter);
    restart(&other);
    return 0;
}

static int clean_up(UNUSED void **state)
{
    count_file_close(&limiter.file);
    count_file_close(&other.file);
    descriptor_close(&file);
    policy_free(policy);
    policy = NULL;
    return 0;
}

static struct reservation *open_in(struct rate_limiter *each, const char *tenant)
{
    struct account account = {policy, slice_of(tenant), (1U << policy->limits->count) - 1};
    return reservation_open(each, &account);
}

/* One whole request. The wait is 0 if it passed. */
static struct shortfall send_whole(struct rate_limiter *each, const char *tenant,
                                   struct usage usage, uint64_t now)
{
    struct reservation *reservation = open_in(each, tenant);
    struct shortfall shortfall = {0};
    if (reservation_reserve(reservation, NULL, usage, now, &shortfall))
        reservation_spend(reservation, usage, now);
    else if (shortfall.cause == SHORTFALL_NO_COUNTS)
        shortfall.wait = FAILED;
    reservation_close(reservation, now);
    return shortfall;
}

static uint64_t attempt(const char *tenant, uint64_t bytes, uint64_t now)
{
    return send_whole(&limiter, tenant, (struct usage){{1, bytes}}, now).wait;
}

static struct reservation *hold(struct rate_limiter *each, struct usage usage, uint64_t now)
{
    struct shortfall shortfall;
    struct reservation *reservation = open_in(each, "a");
    assert_true(reservation_reserve(reservation, NULL, usage, now, &shortfall));
    return reservation;
}

static struct usage tokens(uint64_t count)
{
    return (struct usage){.of[UNIT_TOKENS] = count};
}

static size_t file_size(void)
{
    struct stat status;
    assert_int_equal(fstat(file, &status), 0);
    return (size_t)status.st_size;
}

static void a_window_forgets_nothing_early_and_little_late(UNUSED void **state)
{
    static const uint32_t periods[] = {1, 59, 61, 1000, HOUR};
    for (size_t p = 0; p < COUNT_OF(periods); p++) {
        struct window window = {.period = periods[p]};
        uint64_t slot = (window.period + 59) / 60;
        uint64_t times[600];
        uint64_t now = 0;
        for (size_t i = 0; i < COUNT_OF(times); i++) {
            now += random_below(i % 200 == 199 ? 3 * window.period : 2 * slot);
            times[i] = now;
            window_add(&window, now, 1);
            uint64_t least = 0;
            uint64_t most = 0;
            for (size_t j = 0; j <= i; j++) {
                least += now - times[j] < window.period;
                most += now - times[j] < window.period + slot;
            }
            uint64_t total = window_total(&window, now);
            assert_in_range(total, least, most);

            uint64_t fall = 1 + random_below(total);
            uint64_t wait = window_wait(&window, now, fall);
            assert_true(window_total(&window, now + wait) <= total - fall);
            assert_true(window_total(&window, now + wait - 1) > total - fall);
        }
    }
}

static void a_refusal_takes_nothing_and_names_the_longest_wait(UNUSED void **state)
{
    load("limits: [{rule: '*', requests: 2, per: 1m}, {rule: '*', bytes_up: 100, per: 1h}]");
    assert_int_equal(attempt("a", 60, 0), 0);
    assert_int_equal(attempt("a", 41, 1000), HOUR - 1000);
    assert_int_equal(attempt("a", 101, 1000), RATE_LIMITER_NEVER);
    assert_int_equal(attempt("a", INT64_MAX, 1000), RATE_LIMITER_NEVER);
    assert_int_equal(attempt("a", 30, 2000), 0);
    assert_int_equal(attempt("a", 10, 3000), MINUTE - 3000);
    assert_int_equal(attempt("a", 11, 3000), HOUR - 1000);
    assert_int_equal(attempt("a", 10, MINUTE - 1), 1);
    assert_int_equal(attempt("a", 10, MINUTE), 0);
}

static void a_reservation_neither_ages_nor_outlasts_its_reservation(UNUSED void **state)
{
    load("limits: {rule: '*', bytes_up: 100, per: 1m}");
    struct reservation *stalled = hold(&other, (struct usage){{1, 100}}, 0);
    assert_int_equal(attempt("b", 1, HOUR), 0);
    assert_int_equal(attempt("a", 1, HOUR), MINUTE);
    reservation_spend(stalled, (struct usage){{1, 40}}, HOUR);
    reservation_close(stalled, HOUR);
    assert_int_equal(attempt("a", 61, HOUR), MINUTE);
    assert_int_equal(attempt("a", 60, HOUR), 0);
}

static void counts_follow_the_policy_name_tenant_and_rule(UNUSED void **state)
{
    load("limits: {rule: a.example, requests: 1, per: 1m}");
    assert_int_equal(attempt("a", 0, 0), 0);
    assert_int_equal(attempt("b", 0, 0), 0);
    load("limits: [{rule: '*', requests: 9, per: 1m}, {rule: A.example, requests: 2, per: 60s}]");
    assert_int_equal(attempt("a", 0, 5000), 0);
    assert_int_equal(attempt("a", 0, 5000), MINUTE - 5000);
    load("limits: {rule: a.example, requests: 1, per: 1m}");
    assert_int_equal(attempt("a", 0, 5000), MINUTE);
    policy->name = SLICE("another");
    assert_int_equal(attempt("a", 0, 5000), 0);
}

static void a_call_is_admitted_while_any_tokens_are_left(UNUSED void **state)
{
    load("limits: {rule: '*', tokens: 1000, per: 1h}");
    struct reservation *first = hold(&limiter, tokens(999), 0);
    struct reservation *second = hold(&other, tokens(5000), 0);
    struct shortfall shortfall = send_whole(&limiter, "a", tokens(1), 0);
    assert_int_equal(shortfall.cause, SHORTFALL_OPEN_CALLS);
    assert_in_range(shortfall.wait, 1, MINUTE);
    assert_true(reservation_has_tokens(first, 0, &shortfall));

    reservation_spend(second, tokens(0), 0);
    reservation_close(second, 0);
    reservation_spend(first, tokens(400), 0);
    assert_int_equal(send_whole(&limiter, "a", tokens(1), 0).wait, 0);
    reservation_spend(first, tokens(UINT64_MAX), 5 * MINUTE);
    assert_false(reservation_has_tokens(first, 5 * MINUTE, &shortfall));
    reservation_close(first, 5 * MINUTE);
    shortfall = send_whole(&other, "a", tokens(1), 6 * MINUTE);
    assert_int_equal(shortfall.cause, SHORTFALL_USED_UP);
    assert_int_equal(shortfall.wait, HOUR - MINUTE);
    assert_int_equal(attempt("a", 1, 6 * MINUTE), 0);
}

static void what_a_dead_process_had_reserved_is_spent_and_then_ages(UNUSED void **state)
{
    load("limits: {rule: '*', tokens: 1000, per: 1h}");
    struct reservation *lost = hold(&other, tokens(1000), 0);
    assert_int_equal(send_whole(&limiter, "a", tokens(1), 0).cause, SHORTFALL_OPEN_CALLS);
    restart(&other);
    struct shortfall shortfall = send_whole(&limiter, "a", tokens(1), MINUTE);
    assert_int_equal(shortfall.cause, SHORTFALL_USED_UP);
    assert_int_equal(shortfall.wait, HOUR - MINUTE);
    assert_int_equal(send_whole(&other, "a", tokens(1), HOUR).wait, 0);
    reservation_close(lost, HOUR);
}

static void a_clock_that_is_set_back_neither_loses_a_count_nor_keeps_it(UNUSED void **state)
{
    load("limits: {rule: '*', requests: 2, per: 1m}");
    uint64_t later = (uint64_t)HOUR * 24 * 365;
    assert_int_equal(attempt("a", 0, later), 0);
    assert_int_equal(attempt("a", 0, later + 5000), 0);
    assert_int_equal(attempt("a", 0, HOUR), MINUTE);
    assert_int_equal(attempt("a", 0, HOUR + MINUTE - 1), 1);
    assert_int_equal(attempt("a", 0, HOUR + MINUTE), 0);
}

static uint64_t attempt_as(int number, uint64_t now)
{
    char name[16];
    (void)snprintf(name, sizeof name, "%d", number);
    return attempt(name, 0, now);
}

static void a_file_grows_with_its_counters_and_finds_each_again(UNUSED void **state)
{
    load("limits: {rule: '*', requests: 1, per: 1m}");
    assert_int_equal(attempt("a", 0, 0), 0);
    assert_in_range(file_size(), 1, 4 * COUNTER_RECORD_SIZE);
    for (int i = 0; i < 500; i++)
        assert_int_equal(attempt_as(i, 0), 0);
    restart(&limiter);
    for (int i = 0; i < 500; i++)
        assert_int_equal(attempt_as(i, 0), MINUTE);
}

static void a_full_file_refuses_only_newcomers_until_counters_expire(UNUSED void **state)
{
    load("limits: {rule: '*', requests: 2, per: 1m}");
    limiter.file.places = 4;
    struct reservation *stalled = hold(&other, (struct usage){{2}}, 0);
    for (int round = 0; round < 3; round++) {
        uint64_t now = (uint64_t)round * HOUR;
        assert_int_equal(attempt_as(10 * round, now), 0);
        assert_int_equal(attempt_as(10 * round + 1, now), 0);
        assert_int_equal(attempt_as(10 * round + 2, now), FAILED);
        assert_int_equal(attempt_as(10 * round, now), 0);
        assert_int_equal(attempt("a", 0, now), MINUTE);
    }
    assert_int_equal(file_size(), 4 * COUNTER_RECORD_SIZE);
    reservation_close(stalled, 0);
}

static void only_so_many_processes_can_reserve_at_once(UNUSED void **state)
{
    load("limits: {rule: '*', requests: 1000, per: 1m}");
    static struct rate_limiter crowd[COUNTER_HOLDER_LIMIT];
    struct reservation *held[COUNT_OF(crowd)];
    for (size_t i = 0; i < COUNT_OF(crowd); i++) {
        restart(&crowd[i]);
        held[i] = hold(&crowd[i], (struct usage){{1}}, 0);
    }
    assert_int_equal(attempt("a", 0, 0), FAILED);
    for (size_t i = 0; i < COUNT_OF(crowd); i++) {
        reservation_close(held[i], 0);
        assert_int_equal(attempt("a", 0, 0), 0);
        count_file_close(&crowd[i].file);
    }
}

static void flip(size_t offset)
{
    uint8_t byte = 0;
    assert_int_equal(pread(file, &byte, 1, (off_t)offset), 1);
    byte ^= 1;
    assert_int_equal(pwrite(file, &byte, 1, (off_t)offset), 1);
}

static void damage_to_any_byte_is_found_and_lets_nothing_pass(UNUSED void **state)
{
    load("limits: {rule: '*', requests: 9, per: 1m}");
    assert_int_equal(attempt("a", 0, 0), 0);
    struct error error;
    size_t size = file_size();
    for (size_t offset = 0; offset < size; offset++) {
        flip(offset);
        assert_false(count_file_prepare(file, "counts", &error));
        if (offset >= size - COUNTER_RECORD_SIZE)
            assert_int_equal(attempt("a", 0, 0), FAILED);
        flip(offset);
    }
    assert_true(count_file_prepare(file, "counts", &error));
    assert_int_equal(ftruncate(file, (off_t)size - 1), 0);
    assert_false(count_file_prepare(file, "counts", &error));
    assert_int_equal(attempt("a", 0, 0), FAILED);
}

static void nothing_passes_that_cannot_be_stored(UNUSED void **state)
{
    load("limits: {rule: '*', requests: 9, per: 1m}");
    assert_int_equal(fcntl(file, F_ADD_SEALS, F_SEAL_GROW), 0);
    assert_int_equal(attempt("a", 0, 0), FAILED);
    count_file_close(&limiter.file);
    assert_int_equal(attempt("a", 0, 0), FAILED);
}

static void what_could_not_be_stored_is_stored_later(UNUSED void **state)
{
    load("limits: {rule: '*', tokens: 1000, per: 1h}");
    struct reservation *ended = hold(&limiter, tokens(100), 0);
    struct reservation *open = hold(&limiter, tokens(5000), 0);
    size_t last_byte = file_size() - 1;
    flip(last_byte);
    reservation_spend(ended, tokens(600), 0);
    reservation_spend(open, tokens(399), 0);
    reservation_close(ended, 0);
    assert_int_equal(send_whole(&limiter, "a", tokens(1), 0).wait, FAILED);
    flip(last_byte);

    reservation_close(open, 0);
    assert_int_equal(send_whole(&limiter, "a", tokens(1), 0).wait, 0);
    assert_int_equal(send_whole(&limiter, "a", tokens(1), 0).wait, HOUR);
}

struct competitor {
    pthread_t thread;
    struct rate_limiter *limiter;
    size_t admitted;
};

static void *compete(void *argument)
{
    struct competitor *self = argument;
    for (uint64_t now = 0; now < 1000; now++)
        self->admitted += !send_whole(self->limiter, "a", (struct usage){{1}}, now).wait;
    return NULL;
}

static void threads_and_processes_share_one_exact_count(UNUSED void **state)
{
    load("limits: {rule: '*', requests: 3456, per: 1h}");
    struct competitor all[4];
    size_t total = 0;
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        all[i] = (struct competitor){.limiter = i % 2 ? &limiter : &other};
        assert_int_equal(pthread_create(&all[i].thread, NULL, compete, &all[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        pthread_join(all[i].thread, NULL);
        total += all[i].admitted;
    }
    assert_int_equal(total, 3456);
}

#define WITH_FILE(test) cmocka_unit_test_setup_teardown(test, set_up, clean_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_window_forgets_nothing_early_and_little_late),
        WITH_FILE(a_refusal_takes_nothing_and_names_the_longest_wait),
        WITH_FILE(a_reservation_neither_ages_nor_outlasts_its_reservation),
        WITH_FILE(counts_follow_the_policy_name_tenant_and_rule),
        WITH_FILE(a_call_is_admitted_while_any_tokens_are_left),
        WITH_FILE(what_a_dead_process_had_reserved_is_spent_and_then_ages),
        WITH_FILE(a_clock_that_is_set_back_neither_loses_a_count_nor_keeps_it),
        WITH_FILE(a_file_grows_with_its_counters_and_finds_each_again),
        WITH_FILE(a_full_file_refuses_only_newcomers_until_counters_expire),
        WITH_FILE(only_so_many_processes_can_reserve_at_once),
        WITH_FILE(damage_to_any_byte_is_found_and_lets_nothing_pass),
        WITH_FILE(nothing_passes_that_cannot_be_stored),
        WITH_FILE(what_could_not_be_stored_is_stored_later),
        WITH_FILE(threads_and_processes_share_one_exact_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
