#include "config/inquiry.h"
#include "tests/unit/config/fixture.h"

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(deny_beats_ask_which_beats_allow),
        cmocka_unit_test(ask_matches_as_broadly_as_deny),
        cmocka_unit_test(only_a_rule_that_names_a_tunnel_opens_one),
        cmocka_unit_test(a_tunnel_may_not_hide_requests_from_other_rules),
        cmocka_unit_test(asking_binds_no_secret_and_opens_no_address),
        cmocka_unit_test(the_timeout_counts_only_with_ask_rules),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
