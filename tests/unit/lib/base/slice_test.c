#include "lib/base/slice.h"

#include "lib/base/buffer.h"
#include "lib/base/memory.h"
#include "lib/base/reader.h"
#include "tests/unit/support/unit.h"

static void views_never_reach_past_the_end(UNUSED void **state)
{
    assert_slice(slice_take(SLICE("ab"), 3), "ab");
    assert_slice(slice_drop(SLICE("ab"), 3), "");
    assert_slice(slice_trim(SLICE(" \ta b\n\t ")), "a b\n");
    assert_slice(slice_trim((struct slice){0}), "");
    assert_false(slice_starts_with(SLICE("a"), SLICE("ab")));
    assert_false(slice_ends_with(SLICE("b"), SLICE("ab")));
    assert_int_equal(slice_search(SLICE("a\0bc"), SLICE("bc")), 2);
    assert_int_equal(slice_search(SLICE("ab"), SLICE("bc")), 2);
}

static void folding_touches_only_ascii_letters(UNUSED void **state)
{
    assert_true(slice_equal_fold(SLICE("aZ-"), SLICE("Az-")));
    assert_false(slice_equal_fold(SLICE("["), SLICE("{")));
    assert_false(slice_equal_fold(SLICE("\xc9"), SLICE("\xe9")));
    assert_false(slice_equal_fold(SLICE("a"), SLICE("a\0")));
}

static void splitting_keeps_inner_empty_pieces(UNUSED void **state)
{
    static const char *const expected[] = {"a", "", "b"};
    struct slice rest = SLICE("a,,b,");
    struct slice piece;
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_true(slice_next(&rest, ',', &piece));
        assert_slice(piece, expected[i]);
    }
    assert_false(slice_next(&rest, ',', &piece));
    assert_false(slice_cut(SLICE("a"), ',', &piece, &rest));
    assert_slice(piece, "a");
}

static void a_number_is_digits_within_a_maximum(UNUSED void **state)
{
    static const char *const bad[] = {
        "", "+1", "-1", " 1", "1 ", "0x1", "18446744073709551616", "184467440737095516150",
    };
    uint64_t number = 0;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(slice_to_number(slice_of(bad[i]), UINT64_MAX, &number));
    assert_false(slice_to_number(SLICE("256"), 255, &number));
    assert_true(slice_to_number(SLICE("0255"), 255, &number));
    assert_int_equal(number, 255);
}

static void a_cut_string_is_terminated_and_reported(UNUSED void **state)
{
    char string[3];
    assert_true(slice_to_string(SLICE("xy"), string, sizeof string));
    assert_false(slice_to_string(SLICE("abc"), string, sizeof string));
    assert_string_equal(string, "ab");
}

static void a_token_has_only_the_characters_of_rfc_9110(UNUSED void **state)
{
    for (unsigned byte = 0; byte < 256; byte++) {
        char c = (char)byte;
        bool allowed =
            ascii_is_letter(c) || ascii_is_digit(c) || slice_has(SLICE("!#$%&'*+-.^_`|~"), c);
        assert_int_equal(slice_is_http_token(slice_bytes((char[]){'a', c}, 2)), allowed);
    }
    assert_false(slice_is_http_token(SLICE("")));
}

static void a_reader_reads_what_a_buffer_wrote(UNUSED void **state)
{
    struct buffer buffer = {0};
    buffer_put_u16(&buffer, 0x01fe);
    buffer_put_u64(&buffer, UINT64_MAX - 1);
    buffer_put_string(&buffer, SLICE("ab"));
    assert_memory_equal(buffer.data, "\1\xfe", 2);
    struct reader reader = reader_of(buffer_slice(&buffer));
    assert_int_equal(reader_u16(&reader), 0x01fe);
    assert_int_equal(reader_u64(&reader), UINT64_MAX - 1);
    assert_false(reader_done(&reader));
    assert_slice(reader_string(&reader), "ab");
    assert_true(reader_done(&reader));
    buffer_free(&buffer);
}

static void a_failed_reader_stays_failed_and_gives_zeros(UNUSED void **state)
{
    struct reader reader = reader_of(SLICE("\xff\xff\xff\xffxy"));
    assert_slice(reader_string(&reader), "");
    assert_int_equal(reader_u8(&reader), 0);
    assert_false(reader_done(&reader));

    reader = reader_of(SLICE("\1\2"));
    assert_int_equal(reader_choice(&reader, 2), 1);
    assert_int_equal(reader_choice(&reader, 2), 0);
    assert_false(reader_done(&reader));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(views_never_reach_past_the_end),
        cmocka_unit_test(folding_touches_only_ascii_letters),
        cmocka_unit_test(splitting_keeps_inner_empty_pieces),
        cmocka_unit_test(a_number_is_digits_within_a_maximum),
        cmocka_unit_test(a_cut_string_is_terminated_and_reported),
        cmocka_unit_test(a_token_has_only_the_characters_of_rfc_9110),
        cmocka_unit_test(a_reader_reads_what_a_buffer_wrote),
        cmocka_unit_test(a_failed_reader_stays_failed_and_gives_zeros),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
