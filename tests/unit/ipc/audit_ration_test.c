#include "ipc/audit_ration.h"
#include "lib/base/memory.h"
#include "tests/unit/support/unit.h"

enum {
    LINE = 1024,
    HOUR = 3600 * 1000,
    YEAR_IN_HOURS = 365 * 24,
};

/* The bytes that are listed of as many lines as would fill a file. */
static size_t flood(struct ration *ration, struct file_share *all, uint64_t file, uint64_t now)
{
    size_t listed = 0;
    while (listed < AUDIT_FILE_SIZE && ration_take(ration, all, file, LINE, now))
        listed += LINE;
    return listed;
}

static size_t flood_for_a_year(struct ration *ration, struct file_share *all, uint64_t file)
{
    size_t listed = 0;
    for (uint64_t hour = 0; hour < YEAR_IN_HOURS && listed < AUDIT_FILE_SIZE; hour++)
        listed += flood(ration, all, file, hour * HOUR);
    return listed;
}

static void a_flood_gets_the_burst_and_then_what_time_earns(void **state UNUSED)
{
    struct ration ration = {0};
    struct file_share all = {0};
    assert_int_equal(flood(&ration, &all, 0, 0), RATION_BURST);
    assert_int_equal(flood(&ration, &all, 0, 1000 * LINE), RATION_PER_SECOND * LINE);
    assert_int_equal(flood(&(struct ration){0}, &all, 0, 0), RATION_BURST);
}

static void no_length_of_flood_fills_a_file_that_is_rotated(void **state UNUSED)
{
    struct ration ration = {0};
    struct file_share all = {0};
    assert_int_equal(flood_for_a_year(&ration, &all, 1), RATION_FILE_SHARE);
    assert_int_equal(flood(&ration, &all, 2, (uint64_t)YEAR_IN_HOURS * HOUR), RATION_BURST);
    assert_true(flood_for_a_year(&(struct ration){0}, &all, 0) >= AUDIT_FILE_SIZE);
}

static void nor_do_many_sandboxes_and_each_still_gets_a_few_lines(void **state UNUSED)
{
    struct file_share all = {0};
    size_t listed = 0;
    for (int sandbox = 0; sandbox < 4096; sandbox++) {
        size_t more = flood(&(struct ration){0}, &all, 1, 0);
        assert_true(more >= RATION_SMALL_SHARE);
        listed += more;
    }
    assert_true(listed < AUDIT_FILE_SIZE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flood_gets_the_burst_and_then_what_time_earns),
        cmocka_unit_test(no_length_of_flood_fills_a_file_that_is_rotated),
        cmocka_unit_test(nor_do_many_sandboxes_and_each_still_gets_a_few_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
