#include "broker/capture/reply.h"

#include "tests/unit/support/policy_text.h"

static const char policy_text[] =
    "secrets: {A: {to: [a.example]}}\n"
    "capture:\n"
    "  links: {from: a.example, values: json:/links/*/key, expires: [json:/links/*/in, json:/in],\n"
    "          url: json:/links/*/href}\n";

/* Each placeholder shows what was found: its value, its expiry and its URL. Null if refused. */
static const char *capture_all(const char *body, struct buffer *output)
{
    struct policy *policy = policy_from_text(policy_text);
    SCOPED(arena_free) struct arena arena = {0};
    struct http_fields fields = {0};
    SCOPED(minting_reply_free)
    struct minting_reply reply = {&arena, &fields, .body = slice_of(body)};
    const char *problem = minting_reply_read(&reply, policy, ~(capture_set)0);
    for (struct minted *each = reply.minted; !problem && each < reply.minted + reply.count; each++)
        each->placeholder =
            slice_of(arena_format(&arena, "-%.*s.%.*s.%.*s-", SLICE_PRINT(each->value),
                                  SLICE_PRINT(each->expiry), SLICE_PRINT(each->url)));
    if (!problem)
        minting_reply_write(&reply, output);
    policy_free(policy);
    return problem ? NULL : buffer_string(output);
}

static void values_are_replaced_however_they_are_spelt(void **state UNUSED)
{
    static const char *const cases[][2] = {
        {"{ \"access\\u005ftoken\" : \"a\\u0062\" }", "{ \"access\\u005ftoken\" : \"-ab..-\" }"},
        {"{\"id_token\":\"a\",\"id_token\":\"b\"}",
         "{\"id_token\":\"-a..-\",\"id_token\":\"-b..-\"}"},
        {"\xef\xbb\xbf{\"access_token\":\"a\"}", "\xef\xbb\xbf{\"access_token\":\"-a..-\"}"},
        {"{\"access_token\":\"Bearer a\"}", "{\"access_token\":\"Bearer -a..-\"}"},
        {"{\"access_token\":\"two words\"}", "{\"access_token\":\"-two words..-\"}"},
        {"{\"refresh_token\":\"r\",\"expires_in\":\"5\",\"access_token\":\"a\"}",
         "{\"refresh_token\":\"-r..-\",\"expires_in\":\"5\",\"access_token\":\"-a.5.-\"}"},
        {"access%5Ftoken=%61&expires_in=5\r\n", "access%5Ftoken=-a.5.-&expires_in=5\r\n"},
        {"{\"in\":9,\"links\":[{\"key\":\"a\",\"href\":\"x\"},{\"in\":2,\"key\":\"b\"}]}",
         "{\"in\":9,\"links\":[{\"key\":\"-a.9.x-\",\"href\":\"x\"},{\"in\":2,\"key\":\"-b.2.-\"}]"
         "}"},
        {"{\"access_token\":null,\"id_token\":\"\"}", "{\"access_token\":null,\"id_token\":\"\"}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(buffer_free) struct buffer output = {0};
        assert_slice(slice_of(capture_all(cases[i][0], &output)), cases[i][1]);
    }
}

static void a_value_that_could_not_go_into_a_header_is_refused(void **state UNUSED)
{
    static const char *const cases[] = {
        "{\"access_token\":\"a\\r\\nX: b\"}", "{\"access_token\":\"a\\u0000\"}",
        "{\"access_token\":\"\\u00e9\"}",     "{\"access_token\":12345}",
        "{\"access_token\":\"Bearer  a\"}",   "access_token=a%0Ab",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(buffer_free) struct buffer output = {0};
        assert_null(capture_all(cases[i], &output));
    }
}

static void an_expiry_is_a_lifetime_or_a_time(void **state UNUSED)
{
    const int64_t now = 1900000000; /* 2030-03-17T17:46:40Z */
    static const struct {
        const char *text;
        int64_t seconds; /* -1 if it says nothing */
    } cases[] = {
        {"3600", 3600},
        {"59.9", 59},
        {"1900000060", 60},
        {"1900000060000", 60},
        {"1800000000", 0},
        {"2030-03-17T17:47:40Z", 60},
        {"2030-03-17T19:17:40.123+01:30", 60},
        {"2030-03-17T12:47:40-05:00", 60},
        {"0", -1},
        {"", -1},
        {"soon", -1},
        {"2030-13-17T17:47:40Z", -1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t seconds = 0;
        bool is_read = expiry_parse(slice_of(cases[i].text), now, &seconds);
        assert_int_equal(is_read ? (int64_t)seconds : -1, cases[i].seconds);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_replaced_however_they_are_spelt),
        cmocka_unit_test(a_value_that_could_not_go_into_a_header_is_refused),
        cmocka_unit_test(an_expiry_is_a_lifetime_or_a_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
