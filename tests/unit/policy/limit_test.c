#include "policy/limit.h"

#include "cli/advice/warnings.h"
#include "config/node.h"
#include "lib/base/memory.h"
#include "tests/unit/support/fixture.h"

static void expect_error(const char *text, const char *start)
{
    struct policy_source source = source_of(text);
    struct error error;
    assert_null(policy_parse(&source, &error));
    if (!slice_starts_with(slice_of(error.message), slice_of(start)))
        fail_msg("%s gave \"%s\"", text, error.message);
}

static void a_bad_limit_is_refused_where_it_is_written(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"limits: [a.example]", "p.yaml:1:10: this is not a limit"},
        {"limits: [{requests: 1, per: 1s}]", "p.yaml:1:10: this limit has no rule"},
        {"limits: [{rule: a.example, per: 1s}]", "p.yaml:1:10: this limit has no amount"},
        {"limits: [{rule: a.example, requests: 1}]", "p.yaml:1:10: this limit has no period"},
        {"limits: [{rule: ftp://a.example}]", "p.yaml:1:17: "},
        {"limits: [{rule: [a.example]}]", "p.yaml:1:17: expected one value"},
        {"limits: [{request: 1}]", "p.yaml:1:11: unknown key \"request\"; did you mean"},
        {"limits: [{requests: 0}]", "p.yaml:1:21: this is not a number of requests"},
        {"limits: [{requests: -1}]", "p.yaml:1:21: this is not a number of requests"},
        {"limits: [{tokens: 5,000,000}]", "p.yaml:1:19: a comma ends a value here"},
        {"limits: [{tokens: '5,000'}]", "p.yaml:1:19: this is not a number of tokens"},
        {"limits: [{tokens: 5m}]", "p.yaml:1:19: this is not a number of tokens"},
        {"limits: [{tokens: 1.5}]", "p.yaml:1:19: this is not a number of tokens"},
        {"limits: [{tokens: 0.0001k}]", "p.yaml:1:19: this is not a number of tokens"},
        {"limits: [{tokens: 5e6}]", "p.yaml:1:19: this is not a number of tokens"},
        {"limits: [{tokens: M}]", "p.yaml:1:19: this is not a number of tokens"},
        {"limits: [{tokens: 5 million}]", "p.yaml:1:19: this is not a number of tokens"},
        {"limits: [{tokens: 99999999999999999999M}]",
         "p.yaml:1:19: this is not a number of tokens"},
        {"allow: [tls://a.example]\nlimits: {rule: '*', tokens: 1, per: 1s}",
         "p.yaml:1:9: \"tls://a.example\" is not decrypted, so the limit on \"*\" could not"},
        {"limits: [{bytes_up: 0}]", "p.yaml:1:21: this is not a size"},
        {"limits: [{bytes_up: MiB}]", "p.yaml:1:21: this is not a size"},
        {"limits: [{bytes_up: 5Mb}]", "p.yaml:1:21: this is not a size"},
        {"limits: [{bytes_up: 1.5GiB}]", "p.yaml:1:21: this is not a size"},
        {"limits: [{bytes_up: 1025TiB}]", "p.yaml:1:21: this is not a size"},
        {"limits: [{per: 60}]", "p.yaml:1:16: this is not a duration"},
        {"limits:\n- {rule: a.example, requests: 1, per: 1m}\n"
         "- {rule: A.example, requests: 2, per: 60s}",
         "p.yaml:3:10: an earlier limit has the same rule and period"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_error(cases[i][0], cases[i][1]);

    struct buffer text = {0};
    buffer_append(&text, SLICE("limits:\n"));
    for (int i = 0; i <= POLICY_LIMIT_COUNT; i++)
        buffer_printf(&text, "- {rule: h%d.example, requests: 1, per: 1s}\n", i);
    expect_error(buffer_string(&text), "p.yaml:66:10: a policy has at most 64 limits");
    buffer_free(&text);
}

static void sizes_are_read_and_written_back(UNUSED void **state)
{
    static const struct {
        const char *text;
        uint64_t bytes;
        const char *described;
    } cases[] = {
        {"7", 7, "7B per 90s"},
        {"500kB", 500000, "500kB per 90s"},
        {"50 MiB", 50 << 20, "50MiB per 90s"},
        {"2GB", 2000000000, "2GB per 90s"},
        {"1024TiB", LIMIT_AMOUNT_MAXIMUM, "1024TiB per 90s"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t bytes = 0;
        struct buffer text = {0};
        assert_true(size_parse(slice_of(cases[i].text), &bytes));
        assert_int_equal(bytes, cases[i].bytes);
        limit_describe(UNIT_BYTES, bytes, 90000, &text);
        assert_slice(buffer_slice(&text), cases[i].described);
        buffer_free(&text);
    }
}

static void counts_are_read_as_people_write_them(UNUSED void **state)
{
    static const struct {
        const char *text;
        uint64_t count;
    } cases[] = {
        {"7", 7},        {"5_000_000", 5000000}, {"500k", 500000}, {"500K", 500000},
        {"5M", 5000000}, {"1.5M", 1500000},      {"0.001k", 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED_STRING text = format_string("limits: {rule: a, tokens: %s, per: 1d}", cases[i].text);
        struct policy *policy = policy_of(text);
        assert_int_equal(policy->limits->items[0].amounts[UNIT_TOKENS], cases[i].count);
        policy_free(policy);
    }
}

static void an_estimate_is_high_and_cannot_overflow(UNUSED void **state)
{
    assert_int_equal(call_estimate((struct call_size){1000, 50, .choices = 3}), 1150);
    assert_int_equal(call_estimate((struct call_size){1000, 0, .choices = 0}), 129000);
    assert_int_equal(call_estimate((struct call_size){1, 1ULL << 32, .choices = 1ULL << 32}),
                     LIMIT_AMOUNT_MAXIMUM);
    assert_int_equal(call_estimate((struct call_size){UINT64_MAX, 1, .choices = 1}),
                     LIMIT_AMOUNT_MAXIMUM);
}

static void no_spelling_hides_the_path_of_a_call(UNUSED void **state)
{
    static const char *const calls[] = {
        "/v1/messages?beta=true", "/v1/Chat/Completions//", "/v1/models/g-2.5:generateContent",
        "/v1/m%65ssages",         "/v1/messages/x/..",      "/v1/messages;/count_tokens",
        "/v1/messages.json",      "/v1/responses?/models",  "/v1/models/g%3AgenerateContent",
    };
    static const char *const others[] = {"/", "/v1/messages/count_tokens", "/v1/files",
                                         "/v1/models/g:countTokens", "/a/chat.git/git-upload-pack"};
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        assert_true(target_may_be_call(slice_of(calls[i])));
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_false(target_may_be_call(slice_of(others[i])));
}

static void a_limit_matches_every_spelling_and_allows_nothing(UNUSED void **state)
{
    static const struct {
        const char *method;
        const char *url;
        limit_set expected;
    } cases[] = {
        {"POST", "https://a.example/v1/send", 3},
        {"post", "https://A.EXAMPLE./V1/Send/", 3},
        {"POST", "http://a.example:8080/v1/%73end?x", 3},
        {"POST", "https://a.example/v1//send", 3},
        {"POST", "https://a.example/v1/send;x", 3},
        {"POST", "https://a.example/v1%2Fsend", 3},
        {"POST", "https://a.example/x/../v1/send", 3},
        {"GET", "https://a.example/v1/send?_method=POST", 3},
        {"GET", "https://a.example/v1/send", 1},
        {"POST", "https://a.example/v1/other", 1},
        {"GET", "https://x.b.example/", 5},
        {"GET", "http://x.b.example/", 1},
        {"GET", "https://[64:ff9b::808:808]/", 9},
    };
    struct policy *policy = policy_of("limits:\n"
                                      "- {rule: '*', bytes_up: 1MiB, per: 1h}\n"
                                      "- {rule: POST a.example/v1/send, requests: 1, per: 1h}\n"
                                      "- {rule: 'https://*.b.example', requests: 1, per: 1h}\n"
                                      "- {rule: 8.8.8.8, requests: 1, per: 1h}\n"
                                      "- {rule: '*', requests: 5, per: 1h}\n");
    assert_int_equal(policy->limits->items[0].amounts[UNIT_REQUESTS], 5);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct url url;
        struct request request = request_of(cases[i].method, cases[i].url, &url);
        if (limits_match(policy->limits, &request) != cases[i].expected)
            fail_msg("%s %s", cases[i].method, cases[i].url);
        assert_int_equal(policy_decide(policy, &request).refusal, REFUSAL_NOT_ALLOWED);
    }
    struct destination tunnel;
    assert_int_equal(destination_parse(SCHEME_TCP, SLICE("a.example:22"), &tunnel), REFUSAL_NONE);
    assert_int_equal(limits_match(policy->limits, &(struct request){.destination = &tunnel}), 3);
    policy_free(policy);
}

static void a_limit_on_nothing_that_is_allowed_is_found(UNUSED void **state)
{
    static const struct {
        const char *rule;
        bool applies;
    } cases[] = {
        {"*", true},
        {"*.example", true},
        {"x.b.example", true},
        {"a.example/x", true},
        {"b.example", false},
        {"xb.example", false},
        {"a.example:8", false},
        {"POST a.example", false},
        {"http://a.example", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer text = {0};
        buffer_printf(&text,
                      "allow: [GET a.example, '*.b.example']\n"
                      "limits: {rule: '%s', requests: 1, per: 1s}",
                      cases[i].rule);
        struct policy *policy = policy_of(buffer_string(&text));
        if (limit_may_apply(policy, policy->limits->items) != cases[i].applies)
            fail_msg("%s", cases[i].rule);
        policy_free(policy);
        buffer_free(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bad_limit_is_refused_where_it_is_written),
        cmocka_unit_test(sizes_are_read_and_written_back),
        cmocka_unit_test(counts_are_read_as_people_write_them),
        cmocka_unit_test(an_estimate_is_high_and_cannot_overflow),
        cmocka_unit_test(no_spelling_hides_the_path_of_a_call),
        cmocka_unit_test(a_limit_matches_every_spelling_and_allows_nothing),
        cmocka_unit_test(a_limit_on_nothing_that_is_allowed_is_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
