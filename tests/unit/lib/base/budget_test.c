#include "lib/base/budget.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "supervisor/memory_limit.h"
#include "tests/unit/support/unit.h"

static size_t fill(struct charge *charge, enum budget_level level)
{
    while (charge_try(charge, charge->bytes + 1, level))
        continue;
    return charge->bytes;
}

static void a_tenant_is_slowed_first_and_leaves_half_to_the_others(void **state UNUSED)
{
    struct budget budget = {.capacity = 800, .is_shared = true};
    struct budget_account accounts[] = {{.budget = &budget}, {.budget = &budget}};
    struct charge red = {.account = &accounts[0]};
    struct charge blue = {.account = &accounts[1]};
    assert_int_equal(fill(&red, BUDGET_READ_AHEAD), 100);
    assert_int_equal(fill(&red, BUDGET_BUFFER), 200);
    assert_int_equal(fill(&red, BUDGET_ADMIT), 350);
    assert_int_equal(fill(&red, BUDGET_KEEP), 400);
    assert_int_equal(fill(&blue, BUDGET_KEEP), 200);
    assert_true(charge_try(&red, 399, BUDGET_READ_AHEAD));
    charge_move(&red, &accounts[1]);
    assert_true(accounts[0].used == 0 && accounts[1].used == 599 && budget.used == 599);
}

static void without_tenants_one_account_has_it_all(void **state UNUSED)
{
    struct budget budget = {.capacity = 800};
    struct budget_account account = {.budget = &budget};
    assert_int_equal(fill(&(struct charge){.account = &account}, BUDGET_KEEP), 800);
}

static void put(const char *path, const char *text)
{
    struct error error;
    assert_true(file_replace(path, slice_of(text), 0600, &error));
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int type UNUSED,
                        struct FTW *place UNUSED)
{
    return remove(path);
}

static void the_default_is_half_of_the_lowest_limit_of_a_cgroup(void **state UNUSED)
{
    static const struct {
        const char *membership, *file, *limit;
        size_t mebibytes;
    } cases[] = {
        {"0::/a/b\n", "a/b/memory.max", "max\n", 512},
        {"0::/a/b\n", "a/b/memory.max", "4294967296\n", 512},
        {"0::/a/b\n", "a/b/memory.max", "268435456\n", 128},
        {"0::/a/b\n", "a/memory.max", "268435456\n", 128},
        {"0::/a\n", "a/b/memory.max", "268435456\n", 512},
        {"0::/\n", "memory.high", "134217728\n", 64},
        {"0::/\n", "memory.max", "4096\n", 16},
        {"5:cpu:/\n4:memory:/hidden\n", "memory/memory.limit_in_bytes", "134217728\n", 64},
        {"nonsense", "memory.max", "4096\n", 512},
    };
    char folder[] = "/tmp/keyhole-cgroup-XXXXXX";
    struct error error;
    assert_true(mkdtemp(folder) && chdir(folder) == 0);
    assert_true(folder_make("a/b", &error) && folder_make("memory", &error));
    assert_int_equal(memory_default("cgroup", folder), MEMORY_USUAL);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        put("cgroup", cases[i].membership);
        put(cases[i].file, cases[i].limit);
        assert_int_equal(memory_default("cgroup", folder) >> 20, cases[i].mebibytes);
        assert_int_equal(remove(cases[i].file), 0);
    }
    assert_int_equal(nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tenant_is_slowed_first_and_leaves_half_to_the_others),
        cmocka_unit_test(without_tenants_one_account_has_it_all),
        cmocka_unit_test(the_default_is_half_of_the_lowest_limit_of_a_cgroup),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
