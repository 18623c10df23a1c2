#include "lib/base/memory.h"
#include "proxy/record_budget.h"
#include "proxy/reset.h"
#include "tests/unit/support/unit.h"

#define IPV4_REST "\0\0\x28\0\0\x40\0\x40\6\0\0\xc6\x12\0\1\xc6\x12\0\1"
#define FROM_PORT_22 "\0\x16\x9c\x40"
#define REFUSAL FROM_PORT_22 "\0\0\0\0\1\2\3\4\x50\x14"

static void only_a_whole_refusal_gives_a_port(void **state UNUSED)
{
    const struct {
        struct slice packet;
        enum address_family family;
        bool is_refusal;
    } cases[] = {
        {SLICE(REFUSAL), ADDRESS_IPV6, true},
        {SLICE("\x45" IPV4_REST REFUSAL), ADDRESS_IPV4, true},
        {SLICE("\x46" IPV4_REST "\1\1\1\0" REFUSAL), ADDRESS_IPV4, true},
        {SLICE("\x4f" IPV4_REST REFUSAL), ADDRESS_IPV4, false},
        {SLICE("\x41\0\0\0" REFUSAL), ADDRESS_IPV4, false},
        {SLICE("\x65" IPV4_REST REFUSAL), ADDRESS_IPV4, false},
        {SLICE(FROM_PORT_22 "\0\0\0\1\1\2\3\4\x50\x14"), ADDRESS_IPV6, false},
        {SLICE(FROM_PORT_22 "\0\0\0\0\1\2\3\4\x50\x12"), ADDRESS_IPV6, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint16_t port = 0;
        assert_int_equal(reset_parse(cases[i].family, cases[i].packet, &port), cases[i].is_refusal);
        assert_true(!cases[i].is_refusal || port == 22);
        for (size_t length = 0; length < cases[i].packet.length; length++)
            assert_false(reset_parse(cases[i].family, slice_take(cases[i].packet, length), &port));
    }
}

static int count_logged(struct record_budget *budget, int first_port, int step, uint64_t now)
{
    int count = 0;
    for (int i = 0; i < 4 * RECORD_BURST; i++) {
        struct endpoint dialled = {{.family = ADDRESS_IPV4}, (uint16_t)(first_port + i * step)};
        count += record_budget_take(budget, &dialled, now);
    }
    return count;
}

static void a_scan_gets_the_burst_and_then_what_time_earns(void **state UNUSED)
{
    struct record_budget budget = {0};
    assert_int_equal(count_logged(&budget, 1000, 1, 0), RECORD_BURST);
    assert_int_equal(count_logged(&budget, 2000, 1, (uint64_t)3 * RECORD_INTERVAL), 3);
    assert_int_equal(count_logged(&budget, 3000, 1, UINT32_MAX), RECORD_BURST);
}

static void retries_leave_room_for_other_ports(void **state UNUSED)
{
    struct record_budget budget = {0};
    assert_int_equal(count_logged(&budget, 22, 0, 0), RECORD_BURST / 2);
    assert_int_equal(count_logged(&budget, 1000, 1, 0), RECORD_BURST / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_whole_refusal_gives_a_port),
        cmocka_unit_test(a_scan_gets_the_burst_and_then_what_time_earns),
        cmocka_unit_test(retries_leave_room_for_other_ports),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
