#include "credentials/aws.h"

#include "lib/base/memory.h"
#include "tests/unit/support/unit.h"

static void each_form_is_normalised(void **state UNUSED)
{
    static const char *const cases[][2] = {
        {"ID:se/cr+et", "ID:se/cr+et"},
        {"ID:secret:to/ken==", "ID:secret:to/ken=="},
        {"ID:secret:", "ID:secret"},
        {"\n{\"Version\": 1,\n \"AccessKeyId\": \"ID\", \"SecretAccessKey\": \"a\\/b\"}", "ID:a/b"},
        {"{\"AccessKeyId\":\"I\",\"SecretAccessKey\":\"s\",\"SessionToken\":\"t\"}", "I:s:t"},
        {"{\"AccessKeyId\":\"I\",\"SecretAccessKey\":\"s\",\"SessionToken\":null}", "I:s"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer value = {0};
        struct error error;
        assert_true(aws_credentials_normalise(slice_of(cases[i][0]), &value, &error));
        assert_slice(buffer_slice(&value), cases[i][1]);
        buffer_free(&value);
    }
}

static void bad_credentials_are_refused_without_being_quoted(void **state UNUSED)
{
    static const char *const cases[] = {
        "",
        "canary",
        ":canary",
        "canary:",
        "I/D:canary",
        "I,D:canary",
        "ID: canary",
        "ID:canary:token:more",
        "ID:canary\r\nField",
        "{\"AccessKeyId\": \"canary",
        "{\"AccessKeyId\": \"canary\"}",
        "{\"AccessKeyId\":\"I\",\"SecretAccessKey\":\"canary:x\"}",
        "{\"AccessKeyId\":\"I\",\"SecretAccessKey\":\"canary\\u0000\"}",
        "{\"AccessKeyId\":\"I\",\"SecretAccessKey\":\"canary\",\"SessionToken\":7}",
        "{\"AccessKeyId\":\"I\",\"AccessKeyId\":\"J\",\"SecretAccessKey\":\"canary\"}",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer value = {0};
        struct error error;
        if (aws_credentials_normalise(slice_of(cases[i]), &value, &error))
            fail_msg("took %s", cases[i]);
        assert_int_equal(buffer_length(&value), 0);
        assert_null(strstr(error.message, "canary"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_form_is_normalised),
        cmocka_unit_test(bad_credentials_are_refused_without_being_quoted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
