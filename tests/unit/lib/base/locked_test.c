#include "lib/base/locked.h"

#include <sodium.h>
#include <sys/resource.h>

#include "lib/base/memory.h"
#include "tests/unit/support/unit.h"

static size_t size_of(size_t index)
{
    return index * 37 % 5000;
}

static void assert_filled(const unsigned char *bytes, size_t size, size_t value)
{
    for (size_t i = 0; i < size; i++)
        assert_int_equal(bytes[i], value);
}

static unsigned char *take(size_t index)
{
    struct error error;
    unsigned char *piece = locked_allocate(size_of(index), &error);
    assert_non_null(piece);
    assert_int_equal((uintptr_t)piece % 64, 0);
    assert_filled(piece, size_of(index), 0);
    return memset(piece, (int)index + 1, size_of(index));
}

static void pieces_come_zeroed_and_never_overlap(void **state UNUSED)
{
    unsigned char *pieces[200];
    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        pieces[i] = take(i);
    for (size_t i = 0; i < COUNT_OF(pieces); i += 3)
        locked_free(pieces[i]);
    for (size_t i = 0; i < COUNT_OF(pieces); i += 3)
        pieces[i] = take(i);
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        assert_filled(pieces[i], size_of(i), i + 1);
        locked_free(pieces[i]);
    }
}

static void a_small_piece_shares_its_page_and_is_wiped_when_freed(void **state UNUSED)
{
    unsigned char *first = take(1);
    unsigned char *second = take(2);
    assert_ptr_equal(second, first + 64);
    locked_free(second);
    assert_filled(first + 64, size_of(2), 0);
    locked_free(first);
}

static void what_is_optional_gets_a_quarter_of_the_limit(void **state UNUSED)
{
    assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){1 << 16, 1 << 16}), 0);
    void *first = locked_allocate_optional(10000);
    assert_non_null(first);
    assert_null(locked_allocate_optional(10000));
    locked_free(first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pieces_come_zeroed_and_never_overlap),
        cmocka_unit_test(a_small_piece_shares_its_page_and_is_wiped_when_freed),
        cmocka_unit_test(what_is_optional_gets_a_quarter_of_the_limit),
    };
    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
