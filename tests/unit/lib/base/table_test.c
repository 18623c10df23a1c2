#include "lib/base/table.h"

#include "lib/base/cache.h"
#include "tests/unit/support/unit.h"

static void a_table_agrees_with_an_array(UNUSED void **state)
{
    enum {
        KEYS = 61
    };
    uint32_t keys[KEYS];
    void *expected[KEYS] = {0};
    char values[7];
    struct table table = {0};
    for (uint32_t i = 0; i < KEYS; i++)
        keys[i] = i;
    uint32_t seed = 1;
    for (size_t round = 0; round < 3000; round++) {
        seed = seed * 1664525 + 1013904223;
        size_t at = (seed >> 8) % KEYS;
        expected[at] = seed >> 31 ? &values[round % sizeof values] : NULL;
        if (expected[at])
            table_put(&table, slice_bytes(&keys[at], sizeof *keys), expected[at]);
        else
            table_remove(&table, slice_bytes(&keys[at], sizeof *keys));

        size_t count = 0;
        for (uint32_t key = 0; key < KEYS; key++) {
            assert_ptr_equal(table_get(&table, slice_bytes(&key, sizeof key)), expected[key]);
            count += expected[key] != NULL;
        }
        assert_int_equal(table.count, count);
    }
    table_free(&table);
}

static void count_release(void *value)
{
    ++*(int *)value;
}

static void a_full_cache_drops_the_entry_used_longest_ago(UNUSED void **state)
{
    int releases[3] = {0};
    struct cache cache = {.limit = 2, .release = count_release};
    cache_put(&cache, SLICE("a"), &releases[0], 9);
    cache_put(&cache, SLICE("b"), &releases[1], 9);
    assert_non_null(cache_get(&cache, SLICE("a"), 0));
    cache_put(&cache, SLICE("c"), &releases[2], 9);
    assert_null(cache_get(&cache, SLICE("b"), 0));
    assert_memory_equal(releases, ((int[]){0, 1, 0}), sizeof releases);
    cache_clear(&cache);
    assert_memory_equal(releases, ((int[]){1, 1, 1}), sizeof releases);
}

static void a_cache_releases_what_is_replaced_or_expired(UNUSED void **state)
{
    int releases[2] = {0};
    char key[] = "a";
    struct cache cache = {.limit = 2, .release = count_release};
    cache_put(&cache, slice_of(key), &releases[0], 5);
    cache_put(&cache, slice_of(key), &releases[1], 9);
    key[0] = 'b';
    assert_ptr_equal(cache_get(&cache, SLICE("a"), 8), &releases[1]);
    assert_null(cache_get(&cache, SLICE("a"), 9));
    assert_memory_equal(releases, ((int[]){1, 1}), sizeof releases);
    cache_clear(&cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_agrees_with_an_array),
        cmocka_unit_test(a_full_cache_drops_the_entry_used_longest_ago),
        cmocka_unit_test(a_cache_releases_what_is_replaced_or_expired),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
