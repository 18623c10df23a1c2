#include "policy/rule_tunnels.h"
#include "tests/unit/support/fixture.h"

#define BOUND_TO(rule) "\nsecrets: {KEY: {file: /key, wildcard: true, to: ['" rule "']}}"

static void a_tunnel_that_would_skip_a_check_is_a_policy_error(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"allow: ['GET tls://a.test']", "no method, path or query"},
        {"deny: ['tcp://a.test:22/x']", "no method, path or query"},
        {"allow: ['tls://a.test?x=1']", "no method, path or query"},
        {"allow: ['tcp://*.a.test:22']", "no wildcard"},
        {"allow: ['tcp://*:22']", "no wildcard"},
        {"allow: ['tcp://a.test']", "no default port"},
        {"allow: ['tls://11.0.0.1']", "no server name"},
        {"allow: ['tls://a.test']" BOUND_TO("a.test"), "the secret bound to"},
        {"allow: ['tcp://b.a.test:443']" BOUND_TO("*.a.test"), "the secret bound to"},
        {"allow: ['tls://*']" BOUND_TO("a.test"), "the secret bound to"},
        {"allow: ['tls://*.a.test', 'GET c.b.a.test']", "could not apply"},
        {"allow: ['tls://*.b.a.test', '*.a.test/x']", "could not apply"},
        {"allow: ['tls://*.a.test', '*.a.test/x']", "could not apply"},
        {"allow: ['tcp://a.test:80', 'http://a.test/x']", "could not apply"},
        {"allow: ['tcp://a.test:22']\ndeny: ['DELETE *']", "its own port"},
        {"allow: ['tls://a.test']\ngraphql_read_only: [a.test]", "could not apply"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        struct policy_source source = source_of(cases[i][0]);
        if (policy_parse(&source, &error) || !strstr(error.message, cases[i][1]))
            fail_msg("%s is not refused with \"%s\"", cases[i][0], cases[i][1]);
    }
}

static void tunnels_are_judged_by_scheme_host_and_port(UNUSED void **state)
{
    static const struct {
        const char *policy;
        const char *url;
        enum refusal refusal;
    } cases[] = {
        {"allow: ['tcp://a.test:22']" BOUND_TO("a.test"), "tcp://a.test:22", REFUSAL_NONE},
        {"allow: ['tcp://a.test:22']\ndeny: ['a.test:443/x']", "tcp://a.test:22", REFUSAL_NONE},
        {"allow: ['tls://*.a.test', 'a.test/x', 'ba.test/x']", "tls://b.a.test", REFUSAL_NONE},
        {"allow: ['tcp://a.test:22']", "tcp://a.test:23", REFUSAL_NOT_ALLOWED},
        {"allow: ['tls://a.test']", "tcp://a.test:443", REFUSAL_NOT_ALLOWED},
        {"allow: ['*']", "tls://a.test", REFUSAL_NOT_ALLOWED},
        {"allow: ['tls://*']", "tls://11.0.0.1", REFUSAL_NOT_ALLOWED},
        {"allow: ['tcp://a.test:22']\ndeny: ['*.test']", "tcp://a.test:22", REFUSAL_DENIED},
        {"allow: ['tcp://a.test:22']\ndeny: ['tcp://a.test']", "tcp://a.test:22", REFUSAL_DENIED},
        {"allow: ['tls://*']\ndeny: [a.test]", "tls://a.test", REFUSAL_DENIED},
        {"allow: ['tcp://[64:ff9b::b00:1]:443']\ndeny: [11.0.0.1/x]", "tcp://[64:ff9b::b00:1]:443",
         REFUSAL_DENIED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct policy *policy = policy_of(cases[i].policy);
        struct url url;
        assert_int_equal(url_parse(slice_of(cases[i].url), &url), REFUSAL_MALFORMED);
        assert_int_equal(url_parse_with_tunnels(slice_of(cases[i].url), &url), REFUSAL_NONE);
        if (policy_decide_tunnel(policy, &url.destination, url.destination.scheme).refusal !=
            cases[i].refusal)
            fail_msg("case %zu has the wrong decision", i);
        policy_free(policy);
    }
}

static void each_tcp_host_has_its_own_address_up_to_the_limit(UNUSED void **state)
{
    static const struct address gateway = {ADDRESS_IPV4, {198, 18, 0, 1}};
    struct buffer text = {0};
    buffer_append(&text, SLICE("allow:\n"));
    for (int i = 0; i < 2 * TCP_HOST_LIMIT; i++)
        buffer_printf(&text, "- tcp://h%d.test:%d\n", i / 2, 22 + i % 2);
    struct policy *policy = policy_of(buffer_string(&text));

    struct tcp_host host;
    size_t count = 0;
    for (; policy_tcp_host(policy, &gateway, count, &host); count++) {
        struct slice name = destination_host(&host.destination);
        struct endpoint dialled = {policy_address_of(policy, &gateway, name), 22};
        struct destination found;
        assert_true(policy_find_dialled(policy, &gateway, &dialled, &found));
        assert_string_equal(found.host, host.destination.host);
    }
    assert_int_equal(count, TCP_HOST_LIMIT);
    policy_free(policy);

    struct error error;
    buffer_append(&text, SLICE("- tcp://one-more.test:22\n"));
    struct policy_source source = source_of(buffer_string(&text));
    assert_null(policy_parse(&source, &error));
    assert_non_null(strstr(error.message, "more than 128 hosts"));
    buffer_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tunnel_that_would_skip_a_check_is_a_policy_error),
        cmocka_unit_test(tunnels_are_judged_by_scheme_host_and_port),
        cmocka_unit_test(each_tcp_host_has_its_own_address_up_to_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
