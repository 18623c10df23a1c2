#include "lib/base/encoding.h"

#include "lib/base/memory.h"
#include "tests/unit/support/unit.h"

static void decode_path(struct buffer *output, struct slice text)
{
    decode_percent(output, text, false);
}

static void decode_form(struct buffer *output, struct slice text)
{
    decode_percent(output, text, true);
}

static void each_encoding_gives_its_known_text(UNUSED void **state)
{
    static const struct {
        void (*convert)(struct buffer *output, struct slice text);
        struct slice input;
        const char *output;
    } cases[] = {
        {encode_printable, SLICE_INIT("caf\xc3\xa9"), "caf\xc3\xa9"},
        {encode_printable, SLICE_INIT("\x1b[2J\n\0\x7f"), "\\x1b[2J\\x0a\\x00\\x7f"},
        {encode_printable, SLICE_INIT("\xc2\x9b\xe2\x80\x8f"), "\\xc2\\x9b\\xe2\\x80\\x8f"},
        {encode_printable, SLICE_INIT("\xc0\xaf\xe2\x82"), "\\xc0\\xaf\\xe2\\x82"},
        {encode_json_string, {0}, "\"\""},
        {encode_json_string, SLICE_INIT("a\"\\\n\0"), "\"a\\\"\\\\\\u000a\\u0000\""},
        {encode_json_string, SLICE_INIT("\xc3\xa9\xf0\x9f\x94\x91"), "\"\\u00e9\\ud83d\\udd11\""},
        {encode_json_string, SLICE_INIT("\xed\xa0\x80"), "\"\\ufffd\\ufffd\\ufffd\""},
        {encode_hex, SLICE_INIT("\0\xab"), "00ab"},
        {encode_base64, SLICE_INIT(""), ""},
        {encode_base64, SLICE_INIT("\xfb\xff"), "+/8="},
        {encode_percent, SLICE_INIT("aZ0-._~ /\0\xff"), "aZ0-._~%20%2F%00%FF"},
        {decode_path, SLICE_INIT("%2f+%zz%252F%41"), "/+%zz%2FA"},
        {decode_form, SLICE_INIT("+%2B%4"), " +%4"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer output = {0};
        cases[i].convert(&output, cases[i].input);
        assert_slice(buffer_slice(&output), cases[i].output);
        buffer_free(&output);
    }
}

static void base64_is_decoded_whole_or_not_at_all(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"", ""},        {"YWI=", "ab"}, {"YWI", "ab"},  {"YQ==", "a"},     {"YQ=", NULL},
        {"YWJjZ", NULL}, {"YW I", NULL}, {"YWI-", NULL}, {"YWI\xff", NULL}, {"YQ==YQ==", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer output = {0};
        assert_int_equal(decode_base64(&output, slice_of(cases[i][0])), cases[i][1] != NULL);
        assert_slice(buffer_slice(&output), cases[i][1] ? cases[i][1] : "");
        buffer_free(&output);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_encoding_gives_its_known_text),
        cmocka_unit_test(base64_is_decoded_whole_or_not_at_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
