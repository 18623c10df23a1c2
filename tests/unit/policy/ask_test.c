#include "cli/advice/warnings.h"
#include "policy/inquiry.h"
#include "tests/unit/support/fixture.h"

struct verdict {
    const char *method;
    const char *url;
    const char *code; /* or "allow" */
};

#define ASK "not-approved"

static void expect_verdicts(const char *text, const struct verdict *cases, size_t count)
{
    struct policy *policy = policy_of(text);
    struct url_answer answer = {0};
    for (size_t i = 0; i < count; i++) {
        policy_decide_url(policy, slice_of(cases[i].url),
                          (struct request){.method = slice_of(cases[i].method)}, &answer);
        enum refusal refusal = answer.decision.refusal;
        const char *code = refusal ? refusal_code(refusal) : "allow";
        if (strcmp(code, cases[i].code) != 0)
            fail_msg("%s %s: %s, expected %s", cases[i].method, cases[i].url, code, cases[i].code);
    }
    buffer_free(&answer.target);
    policy_free(policy);
}

static void deny_beats_ask_which_beats_allow(void **state UNUSED)
{
    static const struct verdict cases[] = {
        {"GET", "https://a.test/", "allow"},       {"POST", "https://a.test/", ASK},
        {"POST", "https://a.test/keys", "denied"}, {"POST", "https://a.test//keys", "denied"},
        {"GET", "https://b.test/", ASK},           {"GET", "https://c.test/", "not-allowed"},
    };
    expect_verdicts("{allow: a.test, ask: [POST a.test, b.test], deny: a.test/keys}", cases,
                    COUNT_OF(cases));
}

static void ask_matches_as_broadly_as_deny(void **state UNUSED)
{
    static const struct verdict cases[] = {
        {"POST", "https://a.test/pay", ASK},
        {"pOsT", "https://a.test/pay", ASK},
        {"POST", "http://a.test:81/pay", ASK},
        {"POST", "https://a.test/pay/", ASK},
        {"POST", "https://a.test//pay", ASK},
        {"POST", "https://a.test/%70ay", ASK},
        {"POST", "https://a.test/PAY", ASK},
        {"POST", "https://a.test/x/../pay", "ambiguous-path"},
        {"GET", "https://a.test/pay?_method=POST", "ambiguous-path"},
        {"POST", "https://a.test/payment", "allow"},
        {"GET", "https://a.test/q?op=get&op=drop", ASK},
        {"GET", "https://a.test/q?op=get", "allow"},
        {"WEBSOCKET", "https://a.test/live", ASK},
        {"GET", "https://a.test/live", "allow"},
        {"GET", "https://[64:ff9b::9.9.9.9]/", ASK},
    };
    expect_verdicts("{allow: ['*', 'http://a.test:81'], ask: [POST a.test/pay, 'a.test/q?op=drop', "
                    "WEBSOCKET a.test/live, 9.9.9.9]}",
                    cases, COUNT_OF(cases));
}

static void only_a_rule_that_names_a_tunnel_opens_one(void **state UNUSED)
{
    static const struct verdict cases[] = {
        {"GET", "tls://a.test", "not-allowed"}, {"GET", "tcp://a.test:22", "not-allowed"},
        {"GET", "tcp://a.test:5432", ASK},      {"GET", "tls://b.test", ASK},
        {"GET", "https://b.test/", ASK},        {"GET", "tls://b.test:444", "not-allowed"},
        {"GET", "tcp://c.test:22", ASK},        {"GET", "tcp://c.test:23", "not-allowed"},
        {"GET", "tcp://d.test:22", ASK},        {"GET", "tcp://d.test:23", "not-allowed"},
    };
    expect_verdicts("{allow: ['tcp://a.test:5432', 'tcp://d.test:22'], "
                    "ask: [a.test, 'tls://b.test', 'tcp://c.test:22', 'tcp://d.test']}",
                    cases, COUNT_OF(cases));
}

static void a_tunnel_may_not_hide_requests_from_other_rules(void **state UNUSED)
{
    static const char *const policies[] = {
        "{allow: 'tls://a.test', ask: POST a.test}",
        "{ask: 'tls://a.test', deny: POST a.test}",
        "{ask: 'tcp://a.test:443', secrets: {KEY: {to: a.test}}}",
    };
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        struct policy_source source = source_of(policies[i]);
        struct error error;
        assert_null(policy_parse(&source, &error));
        assert_non_null(strstr(error.message, "is not decrypted"));
    }
}

static void asking_binds_no_secret_and_opens_no_address(void **state UNUSED)
{
    struct policy *policy =
        policy_of("{ask: [POST a.test, 10.0.0.1], secrets: {KEY: {to: a.test/v1/**}}}");
    assert_int_equal(decide(policy, "POST", "https://a.test/v1/x").usable, 1);
    assert_int_equal(decide(policy, "POST", "https://a.test/v2/x").usable, 0);
    assert_int_equal(decide(policy, "POST", "http://a.test/v1/x").usable, 0);
    policy_free(policy);

    static const struct verdict cases[] = {{"GET", "https://10.0.0.1/", "address-blocked"}};
    expect_verdicts("ask: 10.0.0.1", cases, COUNT_OF(cases));
}

static void the_timeout_counts_only_with_ask_rules(void **state UNUSED)
{
    static const struct {
        const char *text;
        uint32_t timeout;
    } cases[] = {
        {"ask: a.test", 120000}, {"{ask: a.test, ask_timeout: 5s}", 5000}, {"ask_timeout: 5s", 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct policy *policy = policy_of(cases[i].text);
        assert_int_equal(policy->timeouts.ask, cases[i].timeout);
        policy_free(policy);
    }
}

static void a_question_says_whether_an_allow_rule_covers_every_reading(void **state UNUSED)
{
    static const struct {
        const char *url;
        bool lacks_allow;
    } cases[] = {
        {"https://a.test/v1/x", false}, {"https://a.test/v1/%78", false},
        {"https://a.test/v2/x", true},  {"https://a.test/v1;a/x", true},
        {"http://a.test/v1/x", true},   {"https://b.test/v1/x", true},
    };
    struct policy *policy = policy_of("{allow: a.test/v1/**, ask: DELETE *}");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct decision decision = decide(policy, "DELETE", cases[i].url);
        if (!decision_asks(decision) || decision.lacks_allow != cases[i].lacks_allow)
            fail_msg("%s", cases[i].url);
    }
    policy_free(policy);
}

static void keep_if_about_asking(void *warnings, const char *text)
{
    if (strstr(text, "binds no secret") || strstr(text, "under ask"))
        buffer_append(warnings, slice_of(text));
}

static void ask_rules_that_would_surprise_get_a_warning(void **state UNUSED)
{
    static const struct {
        const char *text;
        const char *warning; /* or null */
    } cases[] = {
        {"ask: DELETE *", "offers every public host"},
        {"ask: DELETE a.test", NULL},
        {"{ask: POST a.test, secrets: {K: {to: GET a.test}}}", "; add the rule to secrets.K.to"},
        {"{ask: a.test/v2/*, secrets: {K: {to: a.test/v1/**}}}", "a request with K is refused"},
        {"{ask: a.test/v1/*/pay, secrets: {K: {to: a.test/v1/**}}}", NULL},
        {"{ask: a.test/*/pay, secrets: {K: {to: POST a.test/v1/pay}}}", NULL},
        {"{ask: POST a.test, secrets: {K: {to: a.test/v1/**}}}", NULL},
        {"{ask: POST b.test, secrets: {K: {to: GET a.test}}}", NULL},
        {"{ask: POST api.github.com/repos/*/*/pulls, presets: github, secrets: {GH_TOKEN: {}}}",
         "add the preset github-write"},
        {"{ask: DELETE api.github.com, presets: github, secrets: {GH_TOKEN: {}}}",
         "; add the rule to secrets.GH_TOKEN.to, which replaces"},
        {"{ask: POST api.github.com/repos/*/*/pulls, presets: github-write=a/b, "
         "secrets: {GH_TOKEN: {}}}",
         NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct policy *policy = policy_of(cases[i].text);
        struct buffer warnings = {0};
        (void)policy_warn(policy, keep_if_about_asking, &warnings);
        const char *said = buffer_string(&warnings);
        if (cases[i].warning ? !strstr(said, cases[i].warning) : *said != '\0')
            fail_msg("%s: %s", cases[i].text, said);
        buffer_free(&warnings);
        policy_free(policy);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(deny_beats_ask_which_beats_allow),
        cmocka_unit_test(ask_matches_as_broadly_as_deny),
        cmocka_unit_test(only_a_rule_that_names_a_tunnel_opens_one),
        cmocka_unit_test(a_tunnel_may_not_hide_requests_from_other_rules),
        cmocka_unit_test(asking_binds_no_secret_and_opens_no_address),
        cmocka_unit_test(the_timeout_counts_only_with_ask_rules),
        cmocka_unit_test(a_question_says_whether_an_allow_rule_covers_every_reading),
        cmocka_unit_test(ask_rules_that_would_surprise_get_a_warning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
