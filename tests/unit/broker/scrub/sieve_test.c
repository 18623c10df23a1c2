#include <sodium.h>
#include <stdlib.h>

#include "broker/scrub/patterns.h"
#include "lib/base/memory.h"
#include "tests/unit/support/unit.h"

#define STEM "sk+Test/0123456789+abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define LONG STEM "9876543210zyxwvuts"

enum {
    TEXT_SIZE = 400,
    SLACK = 64 + 16, /* the longest stride and a window */
};

/* On the heap, so that reading past its end is noticed. */
static size_t count_clean_around(const struct sieve *sieve, struct slice middle, size_t offset,
                                 size_t size, size_t spoilt)
{
    char *text = memset(allocate_raw(size), '.', size);
    memcpy(text + offset, middle.data, middle.length);
    size_t clean = sieve_count_clean(sieve, slice_bytes(text, size), spoilt);
    free(text);
    return clean;
}

static void expect_stop_before(const struct sieve *sieve, struct slice echo, size_t spoilt)
{
    for (size_t offset = 0; offset < 2 * SLACK; offset++) {
        size_t end = offset + echo.length;
        size_t least = end - size_min(end, SLACK);
        assert_in_range(count_clean_around(sieve, echo, offset, end, spoilt), least, end - 1);
        assert_in_range(count_clean_around(sieve, echo, offset, TEXT_SIZE, spoilt), least, end - 1);
    }
}

static void it_stops_just_before_the_end_of_a_pattern_at_any_offset(UNUSED void **state)
{
    for (size_t length = 31; length < sizeof LONG; length++) {
        struct slice pattern = slice_take(SLICE(LONG), length);
        struct sieve *sieve = sieve_new(&pattern, 1);
        expect_stop_before(sieve, pattern, 0);
        if (length >= 37)
            expect_stop_before(sieve, slice_drop(pattern, 6), 6);
        sieve_free(sieve);
    }
}

static void patterns_that_differ_only_at_the_end_are_all_found(UNUSED void **state)
{
    const struct slice patterns[] = {SLICE(STEM "="), SLICE(STEM "%3D"), SLICE(STEM "%3D"),
                                     SLICE(STEM "other")};
    struct sieve *sieve = sieve_new(patterns, COUNT_OF(patterns));
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        expect_stop_before(sieve, patterns[i], 0);
    sieve_free(sieve);
}

static void it_folds_each_byte_as_the_search_does(UNUSED void **state)
{
    for (int number = 0; number < 256; number++) {
        char echo[] = STEM;
        char folded[] = STEM;
        echo[sizeof STEM - 3] = (char)number;
        folded[sizeof STEM - 3] = (char)pattern_fold((char)number);
        struct sieve *sieve = sieve_new(&(struct slice){folded, sizeof STEM - 1}, 1);
        assert_non_null(sieve);
        assert_in_range(
            count_clean_around(sieve, slice_bytes(echo, sizeof STEM - 1), 0, TEXT_SIZE, 0), 1,
            sizeof STEM - 2);
        sieve_free(sieve);
    }
}

static void a_guess_with_one_of_its_last_bytes_wrong_does_not_stop_it(UNUSED void **state)
{
    struct sieve *sieve = sieve_new(&SLICE(STEM), 1);
    size_t usual = count_clean_around(sieve, SLICE("."), 0, TEXT_SIZE, 0);
    assert_in_range(usual, TEXT_SIZE - SLACK, TEXT_SIZE);
    for (size_t wrong = 1; wrong <= 16; wrong++) {
        char guess[] = STEM;
        guess[sizeof STEM - 1 - wrong] = '0';
        for (size_t offset = 0; offset < SLACK; offset++)
            assert_int_equal(count_clean_around(sieve, slice_of(guess), offset, TEXT_SIZE, 0),
                             usual);
    }
    sieve_free(sieve);
}

static void without_a_sieve_nothing_counts_as_clean(UNUSED void **state)
{
    const struct slice one_is_short[] = {SLICE(STEM), slice_take(SLICE(STEM), 30)};
    const struct slice alike[] = {SLICE(STEM "a"), SLICE(STEM "b"), SLICE(STEM "c"),
                                  SLICE(STEM "d")};
    assert_null(sieve_new(one_is_short, COUNT_OF(one_is_short)));
    assert_null(sieve_new(alike, COUNT_OF(alike)));
    assert_null(sieve_new(NULL, 0));
    assert_int_equal(sieve_count_clean(NULL, SLICE(LONG), 0), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_stops_just_before_the_end_of_a_pattern_at_any_offset),
        cmocka_unit_test(patterns_that_differ_only_at_the_end_are_all_found),
        cmocka_unit_test(it_folds_each_byte_as_the_search_does),
        cmocka_unit_test(a_guess_with_one_of_its_last_bytes_wrong_does_not_stop_it),
        cmocka_unit_test(without_a_sieve_nothing_counts_as_clean),
    };
    REQUIRE(sodium_init() >= 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
