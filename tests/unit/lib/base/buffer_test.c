/* Linked with --wrap=free, to see memory as it is given back. */
#include "lib/base/buffer.h"

#include "lib/base/arena.h"
#include "tests/unit/support/unit.h"

#define SECRET SLICE("hunter2")

static struct slice watched;
static const void *watched_block;
static bool was_wiped;

static bool is_zero(struct slice bytes)
{
    for (size_t i = 0; i < bytes.length; i++) {
        if (bytes.data[i])
            return false;
    }
    return true;
}

void real_free(void *block) __asm__("__real_free");
void checking_free(void *block) __asm__("__wrap_free");

void checking_free(void *block)
{
    if (block && block == watched_block) {
        was_wiped = is_zero(watched);
        watched_block = NULL;
    }
    real_free(block);
}

static void watch(const void *block, struct slice bytes)
{
    watched_block = block;
    watched = bytes;
    was_wiped = false;
}

static void memory_is_wiped_when_outgrown_shrunk_or_freed(UNUSED void **state)
{
    struct buffer buffer = {0};
    buffer_append(&buffer, SECRET);
    watch(buffer.data, buffer_slice(&buffer));
    buffer_consume(&buffer, 3);
    buffer_reserve(&buffer, 100000);
    assert_true(was_wiped);

    watch(buffer.data, buffer_slice(&buffer));
    buffer_shrink(&buffer);
    assert_true(was_wiped);
    assert_slice(buffer_slice(&buffer), "ter2");

    watch(buffer.data, buffer_slice(&buffer));
    buffer_free(&buffer);
    assert_true(was_wiped);
    assert_null(buffer.data);
}

static void truncating_and_clearing_wipe_in_place(UNUSED void **state)
{
    struct buffer buffer = {0};
    buffer_append(&buffer, SECRET);
    struct slice memory = buffer_slice(&buffer);
    buffer_consume(&buffer, 1);
    buffer_truncate(&buffer, 2);
    assert_slice(buffer_slice(&buffer), "un");
    assert_true(is_zero(slice_drop(memory, 3)));
    buffer_clear(&buffer);
    assert_true(is_zero(memory));
    buffer_free(&buffer);
}

static void a_buffer_used_as_a_queue_stays_small(UNUSED void **state)
{
    struct buffer buffer = {0};
    buffer_append(&buffer, SECRET);
    for (int round = 0; round < 10000; round++) {
        buffer_append(&buffer, SECRET);
        buffer_consume(&buffer, SECRET.length);
        assert_true(slice_equal(buffer_slice(&buffer), SECRET));
    }
    assert_true(buffer.capacity < 4096);
    buffer_free(&buffer);
}

static void writes_numbers_as_text(UNUSED void **state)
{
    struct buffer buffer = {0};
    assert_string_equal(buffer_string(&buffer), "");
    buffer_put_decimal(&buffer, 0);
    buffer_printf(&buffer, " %d ", -1);
    buffer_put_decimal(&buffer, UINT64_MAX);
    assert_string_equal(buffer_string(&buffer), "0 -1 18446744073709551615");
    buffer_free(&buffer);
}

static void an_arena_aligns_keeps_and_finally_wipes(UNUSED void **state)
{
    struct arena arena = {0};
    struct slice copy = arena_copy(&arena, SECRET);
    watch(arena.block, copy);
    for (size_t size = 1; size < 200000; size *= 3) {
        char *array = arena_array(&arena, size, 1);
        assert_int_equal((uintptr_t)array % _Alignof(max_align_t), 0);
        assert_true(is_zero(slice_bytes(array, size)));
        memset(array, 'x', size);
    }
    assert_string_equal(copy.data, "hunter2");
    arena_free(&arena);
    assert_true(was_wiped);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_is_wiped_when_outgrown_shrunk_or_freed),
        cmocka_unit_test(truncating_and_clearing_wipe_in_place),
        cmocka_unit_test(a_buffer_used_as_a_queue_stays_small),
        cmocka_unit_test(writes_numbers_as_text),
        cmocka_unit_test(an_arena_aligns_keeps_and_finally_wipes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
