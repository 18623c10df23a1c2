#include "lib/http/json_stream.h"

#include "lib/base/buffer.h"
#include "lib/base/memory.h"
#include "tests/unit/support/unit.h"

/* The first token after the object's start. */
static enum json_token read_name(struct json_stream *stream, struct slice text, size_t piece_size)
{
    enum json_token token = JSON_TOKEN_MORE;
    for (; text.length && token <= JSON_TOKEN_OBJECT; text = slice_drop(text, piece_size)) {
        for (struct slice piece = slice_take(text, piece_size);
             piece.length && token <= JSON_TOKEN_OBJECT;)
            token = json_stream_next(stream, &piece);
    }
    return token;
}

static void put_letters(struct buffer *text, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buffer_put_u8(text, (uint8_t)('a' + i % 26));
}

static void compare_at(size_t offset, const char *middle)
{
    SCOPED(buffer_free) struct buffer text = {0};
    buffer_append(&text, SLICE("{\""));
    put_letters(&text, offset);
    buffer_append(&text, slice_of(middle));
    put_letters(&text, JSON_STREAM_BLOCK + 1);
    buffer_put_u8(&text, '"');

    struct json_stream split = {0};
    enum json_token token = read_name(&split, buffer_slice(&text), 1);
    assert_int_not_equal(token, JSON_TOKEN_MORE);

    /* A piece may end with a block, and in the middle of an escape. */
    static const size_t sizes[] = {JSON_STREAM_BLOCK, JSON_STREAM_BLOCK + 1, SIZE_MAX};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct json_stream stream = {0};
        assert_int_equal(token, read_name(&stream, buffer_slice(&text), sizes[i]));
        assert_int_equal(json_stream_text_is_cut(&stream), json_stream_text_is_cut(&split));
        assert_true(slice_equal(json_stream_text(&stream), json_stream_text(&split)));
    }
}

static void a_string_reads_the_same_in_blocks_as_byte_by_byte(void **state)
{
    (void)state;
    static const char *const middles[] = {"\"",       "\\\"", "\\\\\"", "\\n\\t", "\\x",  "\\u0041",
                                          "\xc3\xa9", "\x80", "\x1f",   "\nn",    "\x7f "};
    for (size_t i = 0; i < COUNT_OF(middles); i++) {
        for (size_t offset = 0; offset <= 2 * (size_t)JSON_STREAM_BLOCK; offset++) {
            compare_at(offset, middles[i]);
            compare_at(JSON_STREAM_TEXT_LIMIT + 2 - offset, middles[i]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_string_reads_the_same_in_blocks_as_byte_by_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
