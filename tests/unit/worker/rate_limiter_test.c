#include "worker/rate_limiter.h"

#include <stdio.h>

#include "lib/base/memory.h"
#include "tests/unit/support/fixture.h"
#include "worker/window.h"

enum {
    MINUTE = 60 * 1000,
    HOUR = 60 * MINUTE,
};

static struct rate_limiter limiter;
static struct policy *policy;

static void load(const char *text)
{
    policy_free(policy);
    policy = policy_of(text);
}

static int clean_up(UNUSED void **state)
{
    rate_limiter_free(&limiter);
    limiter = (struct rate_limiter){0};
    policy_free(policy);
    policy = NULL;
    return 0;
}

static struct reservation *open_for(const char *sandbox, uint64_t now)
{
    struct account account = {policy, slice_of(sandbox), (1U << policy->limits->count) - 1};
    return reservation_open(&limiter, &account, now);
}

/* One whole request. Returns 0, or how long it would have to wait. */
static uint64_t attempt(const char *sandbox, uint64_t bytes, uint64_t now)
{
    struct reservation *reservation = open_for(sandbox, now);
    struct usage usage = {{1, bytes}};
    struct shortfall shortfall = {0};
    if (reservation_reserve(reservation, NULL, usage, now, &shortfall))
        reservation_spend(reservation, usage, now);
    reservation_close(reservation);
    return shortfall.wait;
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
    struct shortfall shortfall;
    struct reservation *stalled = open_for("a", 0);
    assert_true(reservation_reserve(stalled, NULL, (struct usage){{1, 100}}, 0, &shortfall));
    assert_int_equal(attempt("b", 1, HOUR), 0);
    assert_int_equal(attempt("a", 1, HOUR), MINUTE);
    reservation_spend(stalled, (struct usage){{1, 40}}, HOUR);
    reservation_close(stalled);
    assert_int_equal(attempt("a", 61, HOUR), MINUTE);
    assert_int_equal(attempt("a", 60, HOUR), 0);
}

static void counts_follow_the_policy_name_sandbox_and_rule(UNUSED void **state)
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

static void a_full_table_refuses_only_newcomers_until_counters_expire(UNUSED void **state)
{
    load("limits: {rule: '*', requests: 2, per: 1m}");
    for (int i = 0; i < RATE_LIMITER_COUNTER_LIMIT; i++) {
        char name[16];
        (void)snprintf(name, sizeof name, "%d", i);
        assert_int_equal(attempt(name, 0, 0), 0);
    }
    assert_null(open_for("new", 5000));
    assert_int_equal(attempt("7", 0, 5000), 0);
    assert_int_equal(attempt("7", 0, 5000), MINUTE - 5000);
    assert_int_equal(attempt("new", 0, MINUTE), 0);
    assert_int_equal(limiter.counters.count, 2);
}

static void *compete(void *admitted)
{
    for (uint64_t now = 0; now < 5000; now++)
        *(size_t *)admitted += attempt("a", 0, now) == 0;
    return NULL;
}

static void threads_share_one_exact_count(UNUSED void **state)
{
    load("limits: {rule: '*', requests: 12345, per: 1h}");
    pthread_t threads[4];
    size_t admitted[COUNT_OF(threads)] = {0};
    size_t total = 0;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, compete, &admitted[i]), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        pthread_join(threads[i], NULL);
        total += admitted[i];
    }
    assert_int_equal(total, 12345);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_window_forgets_nothing_early_and_little_late),
        cmocka_unit_test_teardown(a_refusal_takes_nothing_and_names_the_longest_wait, clean_up),
        cmocka_unit_test_teardown(a_reservation_neither_ages_nor_outlasts_its_reservation,
                                  clean_up),
        cmocka_unit_test_teardown(counts_follow_the_policy_name_sandbox_and_rule, clean_up),
        cmocka_unit_test_teardown(a_full_table_refuses_only_newcomers_until_counters_expire,
                                  clean_up),
        cmocka_unit_test_teardown(threads_share_one_exact_count, clean_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
