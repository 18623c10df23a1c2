#include <stdlib.h>

#include "config/policy.h"
#include "credentials/token/grant.h"
#include "credentials/token/reply.h"
#include "tests/unit/support/policy_text.h"

#define OAUTH "oauth: {token_url: 'https://a.test/t', client_id: c"
#define GITHUB "github_app: {app_id: 1, installation_id: 2"

static void a_recipe_that_cannot_work_is_an_error(void **state UNUSED)
{
    static const char *const cases[][2] = {
        {"oauth: {client_id: c}", "add \"token_url\""},
        {"oauth: {token_url: 'http://a.test/t', client_id: c}", "cannot go to this URL"},
        {OAUTH ", grant: password}", "not a grant"},
        {OAUTH ", scopes: a b}", "one word"},
        {OAUTH ", client_secret_file: f}", "own source"},
        {OAUTH ", grant: refresh_token, auth: post}", "no secret to send"},
        {OAUTH ", grant: refresh_token}, command: /bin/true", "could not be saved"},
        {GITHUB ", repositories: r}", "add \"permissions\""},
        {GITHUB ", permissions: {issues: read}}", "add \"repositories\""},
        {GITHUB ", repositories: owner/r}", "without its owner"},
        {GITHUB ", permissions: {issues: all}}", "not a permission"},
        {"github_app: {installation_id: ../2}", "not an installation"},
        {"google: {}", "add \"scopes\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *text = format_string("version: 1\nsecrets: {K: {to: a.test, %s}}", cases[i][0]);
        struct policy_source source = {.folder = SLICE("/"), .text = slice_of(text)};
        struct error error;
        assert_null(policy_parse(&source, &error));
        if (!strstr(error.message, cases[i][1]))
            fail_msg("%s: %s", cases[i][0], error.message);
        free(text);
    }
}

static void a_lifetime_is_read_defaulted_and_bounded(void **state UNUSED)
{
    static const struct {
        const char *member;
        enum token_grant grant;
        uint32_t lifetime; /* 0 if the reply is refused */
    } cases[] = {
        {"\"expires_in\":90", GRANT_GOOGLE, 90},
        {"\"expires_in\":\"90\"", GRANT_GOOGLE, 90},
        {"\"expires_in\":1e30", GRANT_GOOGLE, TOKEN_LIFETIME_LIMIT},
        {"\"other\":1", GRANT_GOOGLE, TOKEN_LIFETIME_DEFAULT},
        {"\"expires_in\":0", GRANT_GOOGLE, 0},
        {"\"access_token\":\"again\"", GRANT_GOOGLE, 0},
        {"\"expires_at\":\"1970-01-01T00:10:00Z\"", GRANT_GITHUB_APP, 500},
        {"\"expires_at\":\"1971-01-01T00:00:00Z\"", GRANT_GITHUB_APP, 3600},
        {"\"expires_at\":\"1970-01-01T00:00:00Z\"", GRANT_GITHUB_APP, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *body = format_string("{\"access_token\":\"t\",\"token\":\"t\",%s}", cases[i].member);
        struct tokens tokens = {0};
        struct error error;
        bool ok = token_reply_read(cases[i].grant, 200, slice_of(body), 100, &tokens, &error);
        assert_int_equal(ok, cases[i].lifetime != 0);
        assert_int_equal(tokens.lifetime, cases[i].lifetime);
        tokens_free(&tokens);
        free(body);
    }
}

#define ACCOUNT "{\"type\":\"service_account\",\"client_email\":\"e\",\"token_uri\":"

static void a_bad_key_file_is_an_error(void **state UNUSED)
{
    static const char *const cases[][2] = {
        {"not JSON", "not a service account's"},
        {ACCOUNT "\"http://a.test\"}", "not an https URL"},
        {ACCOUNT "\"https://a.test\"}", "not an unencrypted RSA key"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct token_recipe recipe = {.grant = GRANT_GOOGLE};
        struct grant_request request = {0};
        struct error error;
        assert_false(
            grant_request_make(&recipe, slice_of(cases[i][0]), SLICE(""), 0, &request, &error));
        assert_non_null(strstr(error.message, cases[i][1]));
        grant_request_free(&request);
    }
}

static void retry_after_is_seconds_or_a_date_within_a_limit(UNUSED void **state)
{
    assert_int_equal(token_retry_after(SLICE("120"), 100), 120);
    assert_int_equal(token_retry_after(SLICE("99999999999"), 100), TOKEN_RETRY_LIMIT);
    assert_int_equal(token_retry_after(SLICE("Thu, 01 Jan 1970 00:02:00 GMT"), 100), 20);
    assert_int_equal(token_retry_after(SLICE("Thu, 01 Jan 1970 00:01:00 GMT"), 100), 0);
    assert_int_equal(token_retry_after(SLICE("-1"), 100), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(retry_after_is_seconds_or_a_date_within_a_limit),
        cmocka_unit_test(a_recipe_that_cannot_work_is_an_error),
        cmocka_unit_test(a_lifetime_is_read_defaulted_and_bounded),
        cmocka_unit_test(a_bad_key_file_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
