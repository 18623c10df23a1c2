#include "lib/http/http2_fields.h"

#include "lib/base/buffer.h"
#include "tests/unit/support/unit.h"

#define GET ":method=GET|:scheme=https|:authority=h|:path=/"
#define POST ":method=POST|:scheme=https|:authority=h|:path=/"

/* `text` is name=value|name=value. */
static void fill(struct http2_block *block, const char *text)
{
    for (struct slice rest = slice_of(text); rest.length;) {
        struct slice field = slice_take(rest, slice_find(rest, '|'));
        struct slice name = slice_take(field, slice_find(field, '='));
        http2_block_add(block, name, slice_drop(field, name.length + 1));
        rest = slice_drop(rest, size_min(field.length + 1, rest.length));
    }
}

static void assert_sent_as(struct http2_block *block, const char *expected)
{
    struct http2_list list = http2_list_head(&block->head, &block->arena);
    struct buffer text = {0};
    for (size_t i = 0; i < list.count; i++) {
        buffer_append(&text, slice_of(i ? "|" : ""));
        buffer_append(&text, slice_bytes(list.items[i].name, list.items[i].namelen));
        buffer_put_u8(&text, '=');
        buffer_append(&text, slice_bytes(list.items[i].value, list.items[i].valuelen));
    }
    assert_slice(buffer_slice(&text), expected);
    buffer_free(&text);
}

static void passes_requests_on(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {GET "|a=1|a=2", GET "|a=1|a=2"},
        {GET "|cookie=a|b=1|cookie=|cookie=c", GET "|cookie=a; c|b=1"},
        {GET "|host=H", GET},
        {":method=GET|:scheme=https|:path=/|host=h", GET},
        {GET "|te=trailers|proxy-authorization=x|transfer-encoding=chunked", GET "|te=trailers"},
        {POST "|content-length=007", POST "|content-length=7"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct http2_block block = {0};
        fill(&block, cases[i][0]);
        assert_int_equal(http2_block_read_request(&block, false).refusal, REFUSAL_NONE);
        assert_sent_as(&block, cases[i][1]);
        http2_block_free(&block);
    }
}

static void refuses_bad_requests_without_the_help_of_nghttp2(UNUSED void **state)
{
    static const char *const cases[] = {
        GET "|a=1\r\nb: 2",
        GET "|a b=1",
        GET "|a= 1",
        GET " HTTP/1.1",
        GET "|host=h|host=other",
        GET "|host=other",
        POST "|content-length=5",
        POST "|content-length=-0",
        POST "|content-length=0|content-length=5",
        ":method=G T|:scheme=https|:authority=h|:path=/",
        ":method=CONNECT|:scheme=https|:authority=h|:path=/",
        ":method=GET|:scheme=http|:authority=h|:path=/",
        ":method=GET|:scheme=https|:path=/",
        ":method=GET|:scheme=https|:authority=h|:path=https://other/",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct http2_block block = {0};
        fill(&block, cases[i]);
        if (!http2_block_read_request(&block, true).refusal)
            fail_msg("accepted %s", cases[i]);
        http2_block_free(&block);
    }
}

static void knows_which_replies_have_a_body(UNUSED void **state)
{
    static const struct {
        const char *fields;
        bool is_last, answers_head, has_body;
        uint64_t length;
    } cases[] = {
        {":status=200", false, false, true, HTTP_LENGTH_UNKNOWN},
        {":status=200", true, false, false, 0},
        {":status=200|content-length=5", false, false, true, 5},
        {":status=200|content-length=5", true, true, false, 5},
        {":status=304|content-length=5", true, false, false, 5},
        {":status=204|content-length=0", true, false, false, HTTP_LENGTH_UNKNOWN},
        {":status=103", false, false, false, HTTP_LENGTH_UNKNOWN},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct http2_block block = {0};
        fill(&block, cases[i].fields);
        assert_true(http2_block_read_reply(&block, cases[i].is_last, cases[i].answers_head));
        assert_int_equal(block.head.has_body, cases[i].has_body);
        assert_int_equal(block.head.length, cases[i].length);
        http2_block_free(&block);
    }
}

static void refuses_a_reply_that_ends_before_its_declared_body(UNUSED void **state)
{
    struct http2_block block = {0};
    fill(&block, ":status=200|content-length=5");
    assert_false(http2_block_read_reply(&block, true, false));
    http2_block_free(&block);
}

static void keeps_no_more_fields_than_the_limit(UNUSED void **state)
{
    struct http2_block block = {0};
    fill(&block, GET);
    for (size_t i = 0; i <= HTTP_FIELD_LIMIT; i++)
        fill(&block, "a=1");
    assert_int_equal(block.head.fields.count, HTTP_FIELD_LIMIT);
    assert_int_equal(http2_block_read_request(&block, true).refusal, REFUSAL_HEAD_TOO_LARGE);
    assert_false(http2_block_read_trailers(&block));
    http2_block_free(&block);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(passes_requests_on),
        cmocka_unit_test(refuses_bad_requests_without_the_help_of_nghttp2),
        cmocka_unit_test(knows_which_replies_have_a_body),
        cmocka_unit_test(refuses_a_reply_that_ends_before_its_declared_body),
        cmocka_unit_test(keeps_no_more_fields_than_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
