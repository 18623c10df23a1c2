/* What a child process that lies can and cannot do to the metrics. */
#include "supervisor/monitor/metrics.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "tests/unit/support/unit.h"

static int open_metrics(void **state)
{
    struct error error;
    *state = metrics_new(&error);
    return *state == NULL;
}

static int close_metrics(void **state)
{
    metrics_free(*state);
    return 0;
}

static bool shows(const struct metrics *metrics, const char *text)
{
    struct buffer output = {0};
    metrics_write(metrics, true, &output);
    bool found = strstr(buffer_string(&output), text) != NULL;
    buffer_free(&output);
    return found;
}

static void refuse(struct metrics *metrics, const char *policy)
{
    metrics_count_record(
        metrics, &(struct audit_record){.policy = slice_of(policy), .refusal = REFUSAL_DENIED});
}

static void only_a_name_that_the_supervisor_gave_becomes_a_label(void **state)
{
    metrics_add_policy(*state, SLICE("ours"));
    refuse(*state, "ours");
    refuse(*state, "invented");
    refuse(*state, "");
    assert_true(shows(*state, "{policy=\"ours\",decision=\"deny\",reason=\"denied\"} 1\n"));
    assert_true(shows(*state, "{policy=\"\",decision=\"deny\",reason=\"denied\"} 2\n"));
    assert_false(shows(*state, "invented"));
}

static void a_name_stays_inside_its_quotes(void **state)
{
    metrics_add_policy(*state, SLICE("a\"\\\n%\xff"));
    assert_true(shows(*state, "{policy=\"a%22%5C%0A%25%FF\",direction=\"up\"} 0\n"));
}

static void names_past_the_limit_share_the_empty_label(void **state)
{
    char name[16];
    for (unsigned i = 1; i <= 1025; i++) {
        assert_true(snprintf(name, sizeof name, "p%u", i) > 0);
        metrics_add_policy(*state, slice_of(name));
    }
    refuse(*state, name);
    assert_true(shows(*state, "\"p1024\""));
    assert_true(shows(*state, "{policy=\"\",decision=\"deny\",reason=\"denied\"} 1\n"));
}

static void early_records_and_losses_are_not_decisions(void **state)
{
    metrics_count_record(*state, &(struct audit_record){.is_early = true, .bytes_up = 9});
    metrics_count_record(*state, &(struct audit_record){.lost = 7});
    assert_true(shows(*state, "keyhole_audit_records_lost_total 7\n"));
    assert_true(shows(*state, "direction=\"up\"} 0\n"));
    assert_false(shows(*state, "deny"));
}

static void a_bucket_includes_its_bound(void **state)
{
    static const uint64_t durations[] = {1000, 1001, 300000001};
    for (size_t i = 0; i < COUNT_OF(durations); i++) {
        struct audit_record record = {.allowed = true, .scheme = SLICE("https")};
        record.duration = durations[i];
        metrics_count_record(*state, &record);
    }
    assert_true(shows(*state, "{le=\"0.001\"} 1\n") && shows(*state, "{le=\"0.005\"} 2\n"));
    assert_true(shows(*state, "{le=\"300\"} 2\n") && shows(*state, "{le=\"+Inf\"} 3\n"));
    assert_true(shows(*state, "_sum 300.002002\n"));
}

static void the_shared_page_cannot_be_shrunk(void **state)
{
    assert_int_equal(ftruncate(metrics_stats_file(*state), 0), -1);
    assert_int_equal(errno, EPERM);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_metrics, close_metrics)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_a_name_that_the_supervisor_gave_becomes_a_label),
        TEST(a_name_stays_inside_its_quotes),
        TEST(names_past_the_limit_share_the_empty_label),
        TEST(early_records_and_losses_are_not_decisions),
        TEST(a_bucket_includes_its_bound),
        TEST(the_shared_page_cannot_be_shrunk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
