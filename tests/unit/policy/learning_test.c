#include "tests/unit/support/fixture.h"

static struct policy *learning_policy_of(const char *text, struct error *error)
{
    struct policy_source source = source_of(text);
    source.is_learning = true;
    return policy_parse(&source, error);
}

#define SECRET(more) "secrets: {K: {to: [GET a.test/v1/**], file: k" more "}}"
#define PRIVATE "upstream: {private: {'*.test': [10.0.0.0/8]}}\nallow: [GET a.test/x]"

static void learning_lifts_only_not_allowed_and_only_for_the_web(void **state)
{
    (void)state;
    static const struct {
        const char *policy, *url;
        enum refusal refusal;
        bool is_learned;
    } cases[] = {
        {"", "https://a.test/x", REFUSAL_NONE, true},
        {"", "http://a.test/x", REFUSAL_NONE, true},
        {"", "https://a.test:8443/x", REFUSAL_NOT_ALLOWED, false},
        {"", "http://a.test:443/x", REFUSAL_NOT_ALLOWED, false},
        {"allow: [a.test/x]", "https://a.test/x", REFUSAL_NONE, false},
        {"allow: [a.test/x]", "https://a.test/y", REFUSAL_NONE, true},
        {"allow: [a.test/x]", "https://a.test/y/../x", REFUSAL_AMBIGUOUS_PATH, false},
        {"deny: [a.test]", "https://a.test/x", REFUSAL_DENIED, false},
        {"deny: [a.test/x/y]", "https://a.test/x%2Fy", REFUSAL_DENIED, false},
        {"ask: [a.test/x/y]", "https://a.test/x%2Fy", REFUSAL_NOT_APPROVED, false},
        {"allow: ['tcp://a.test:80']", "http://a.test/x", REFUSAL_NOT_ALLOWED, false},
        {"allow: ['tls://*.test']", "https://a.test/x", REFUSAL_NOT_ALLOWED, false},
        {"allow: ['tcp://a.test:22']", "https://a.test/x", REFUSAL_NONE, true},
        {SECRET(""), "https://a.test/v2", REFUSAL_NONE, true},
        {SECRET(""), "https://a.test/v1;x/y", REFUSAL_NONE, true},
        {SECRET(", in: ['path:2']"), "https://a.test/v2", REFUSAL_NOT_ALLOWED, false},
        {PRIVATE, "https://a.test/y", REFUSAL_NOT_ALLOWED, false},
        {PRIVATE, "https://b.test/y", REFUSAL_NONE, true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        struct policy *policy = learning_policy_of(cases[i].policy, &error);
        assert_non_null(policy);
        struct decision decision = decide(policy, "GET", cases[i].url);
        if (decision.refusal != cases[i].refusal || decision.is_learned != cases[i].is_learned ||
            (decision.is_learned && (decision.usable || decision.rule.length)))
            fail_msg("%s under %s", cases[i].url, cases[i].policy);
        policy_free(policy);
    }
}

static void learning_opens_no_tunnel_and_no_private_address(void **state)
{
    (void)state;
    struct error error;
    struct policy *policy = learning_policy_of(PRIVATE, &error);
    struct destination named;
    struct destination learned;
    struct address address;
    assert_int_equal(destination_parse(SCHEME_HTTPS, SLICE("a.test"), &named), REFUSAL_NONE);
    assert_int_equal(destination_parse(SCHEME_HTTPS, SLICE("b.test"), &learned), REFUSAL_NONE);
    assert_true(address_parse(SLICE("10.0.0.1"), &address));

    assert_true(policy_permits_address(policy, &named, &address, false));
    assert_false(policy_permits_address(policy, &learned, &address, false));
    assert_int_equal(policy_decide_tunnel(policy, &learned, SCHEME_TLS).refusal,
                     REFUSAL_NOT_ALLOWED);
    assert_int_equal(policy_decide_tunnel(policy, &learned, SCHEME_TCP).refusal,
                     REFUSAL_NOT_ALLOWED);
    policy_free(policy);
}

static void learning_refuses_an_upstream_proxy(void **state)
{
    (void)state;
    struct error error;
    assert_null(learning_policy_of("upstream: {proxy: 'http://p.test:8080'}", &error));
    assert_non_null(strstr(error.message, "keyhole log --suggest"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(learning_lifts_only_not_allowed_and_only_for_the_web),
        cmocka_unit_test(learning_opens_no_tunnel_and_no_private_address),
        cmocka_unit_test(learning_refuses_an_upstream_proxy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
