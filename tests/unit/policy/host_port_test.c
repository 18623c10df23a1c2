#include "policy/host_port.h"

#include "tests/unit/support/fixture.h"

static struct policy *sandbox_policy_of(const char *text, bool is_learning)
{
    struct error error;
    struct policy_source source = source_of(text);
    source.has_working_folder = true;
    source.is_learning = is_learning;
    struct policy *policy = policy_parse(&source, &error);
    if (!policy)
        fail_msg("%s", error.message);
    return policy;
}

static void a_rule_opens_loopback_for_its_own_scheme_host_and_port(void **state)
{
    (void)state;
    static const struct {
        const char *policy;
        const char *host, *address; /* reached by cleartext HTTP */
        bool is_open;
    } cases[] = {
        {"allow: ['http://localhost:81']", "localhost:81", "127.0.0.1", true},
        {"allow: ['http://localhost:81']", "LOCALHOST:81", "::1", true},
        {"allow: ['GET http://localhost/x']", "localhost", "::1", true},
        {"allow: ['http://[::1]:81']", "[::1]:81", "::1", true},
        {"ask: ['127.0.0.1:81']", "127.0.0.1:81", "127.0.0.1", true},
        {"allow: ['http://localhost:81']", "localhost:82", "127.0.0.1", false},
        {"allow: ['http://localhost:81']", "localhost:81", "127.0.0.2", false},
        {"allow: ['http://localhost:81']", "localhost:81", "10.0.0.1", false},
        {"allow: ['http://localhost:81']", "127.0.0.1:81", "127.0.0.1", false},
        {"allow: ['http://localhost:81']", "a.test:81", "127.0.0.1", false},
        {"allow: ['localhost:81', 'http://*:81']", "localhost:81", "127.0.0.1", false},
        {"allow: ['http://a.localhost:81']", "a.localhost:81", "127.0.0.1", false},
        {"allow: ['http://127.0.0.2:81']", "127.0.0.2:81", "127.0.0.2", false},
        {"ask: [localhost]", "localhost:81", "127.0.0.1", false},
        {"ask: ['*:81']", "localhost:81", "127.0.0.1", false},
        {"deny: ['localhost:81/x']", "localhost:81", "127.0.0.1", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct policy *policy = sandbox_policy_of(cases[i].policy, false);
        struct destination host;
        struct address address;
        assert_int_equal(destination_parse(SCHEME_HTTP, slice_of(cases[i].host), &host), 0);
        assert_true(address_parse(slice_of(cases[i].address), &address));
        if (policy_permits_address(policy, &host, &address, true) != cases[i].is_open)
            fail_msg("%s at %s under %s", cases[i].host, cases[i].address, cases[i].policy);
        policy->has_host_ports = false;
        assert_false(policy_permits_address(policy, &host, &address, true));
        policy_free(policy);
    }
}

static void learning_adds_nothing_to_a_host_port(void **state)
{
    (void)state;
    struct policy *policy = sandbox_policy_of("allow: ['GET http://localhost/x']", true);
    assert_int_equal(decide(policy, "GET", "http://localhost/x").refusal, REFUSAL_NONE);
    assert_int_equal(decide(policy, "POST", "http://localhost/y").refusal, REFUSAL_NOT_ALLOWED);
    policy_free(policy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rule_opens_loopback_for_its_own_scheme_host_and_port),
        cmocka_unit_test(learning_adds_nothing_to_a_host_port),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
