#include "tests/unit/support/fixture.h"

#define SECRET(keys) "secrets: {K: {to: a.test, file: k, " keys "}}"
#define SOURCELESS(keys) "secrets: {K: {to: a.test, " keys "}}"

static void every_key_is_read(void **state UNUSED)
{
    struct policy *policy =
        policy_of("version: 1\n"
                  "allow: ['b.test:8443', 'http://b.test', b.test]\n"
                  "deny: b.test:9\n"
                  "secrets:\n"
                  "  A: {to: a.test, file: ~/a}\n"
                  "  B: {to: '*.a.test', wildcard: true, file: keys/b, in: 'header:X-Token',\n"
                  "      placeholder: sixteen-letters!, exclusive: false}\n"
                  "upstream: {dns: [10.0.0.2, '[::1]:5353'], ca_file: /ca.pem}\n"
                  "sandbox: {share: [~/a, b], share_rw: /c, share-rw: [/d]}\n"
                  "timeouts: {connect: 200ms, head: 5s, reply: 1h}\n");
    assert_int_equal(policy->port_count, 3);
    assert_memory_equal(policy->ports, ((uint16_t[]){80, 443, 8443}), 3 * sizeof(uint16_t));
    assert_int_equal(policy->secret_count, 2);

    const struct secret *a = &policy->secrets[0];
    assert_slice(a->name, "A");
    assert_string_equal(a->file, "/home/user/a");
    assert_true(a->exclusive && a->places == credential_headers && a->place_count == 5);
    const struct secret *b = &policy->secrets[1];
    assert_string_equal(b->file, "/etc/keyhole/keys/b");
    assert_slice(b->placeholder, "sixteen-letters!");
    assert_true(!b->exclusive && b->place_count == 1);
    assert_slice(b->places[0].name, "X-Token");

    assert_true(policy->dns_count == 2 && policy->dns[0].port == 53 && policy->dns[1].port == 5353);
    assert_string_equal(policy->ca_file, "/ca.pem");
    static const struct share shares[] = {
        {"/home/user/a", false}, {"/etc/keyhole/b", false}, {"/c", true}, {"/d", true}};
    assert_int_equal(policy->share_count, COUNT_OF(shares));
    for (size_t i = 0; i < COUNT_OF(shares); i++) {
        assert_string_equal(policy->shares[i].path, shares[i].path);
        assert_int_equal(policy->shares[i].writable, shares[i].writable);
    }
    struct timeouts timeouts = {.connect = 200, .head = 5000, .reply = 3600000, .idle = 120000};
    assert_memory_equal(&policy->timeouts, &timeouts, sizeof timeouts);
    policy_free(policy);
}

static void each_source_and_place_is_read(void **state UNUSED)
{
    struct policy *policy =
        policy_of("secrets:\n"
                  "  A: {to: a.test, in: ['query:k', 'path:2', 'form:f', 'json:/a/b']}\n"
                  "  B: {to: a.test, store: OTHER}\n"
                  "  C: {to: a.test, command: [~/helper, ' a b'], env: [X, Y=1], ttl: 2s}\n");
    const struct secret *a = &policy->secrets[0];
    assert_int_equal(a->source, SOURCE_STORE);
    assert_slice(a->store_name, "A");
    static const enum place_kind kinds[] = {PLACE_QUERY, PLACE_PATH, PLACE_FORM, PLACE_JSON};
    assert_int_equal(a->place_count, COUNT_OF(kinds));
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        assert_int_equal(a->places[i].kind, kinds[i]);
    assert_int_equal(a->places[1].segment, 2);
    assert_slice(a->places[3].name, "/a/b");
    assert_slice(policy->secrets[1].store_name, "OTHER");

    const struct secret *c = &policy->secrets[2];
    assert_true(c->source == SOURCE_COMMAND && c->store_name.length == 0);
    assert_string_equal(c->command[0], "/home/user/helper");
    assert_string_equal(c->command[1], " a b");
    assert_string_equal(c->command_variables[1], "Y=1");
    assert_true(!c->command[2] && !c->command_variables[2]);
    assert_true(c->ttl == 2000 && c->timeout == 30000);
    policy_free(policy);
}

static void the_first_aws_secret_sets_the_clients_variables(void **state UNUSED)
{
    struct policy *policy =
        policy_of("secrets:\n"
                  "  AWS_SECRET_ACCESS_KEY: {to: a.test, aws: {services: s3, regions: [r1, r2]},\n"
                  "                          placeholder: sixteen-letters!}\n"
                  "  B: {to: b.test, aws: {services: s3, regions: r3}}\n");
    static const char *const expected[][2] = {{"AWS_SECRET_ACCESS_KEY", "sixteen-letters!"},
                                              {"AWS_ACCESS_KEY_ID", "sixteen-letters!"},
                                              {"AWS_REGION", "r1"},
                                              {"AWS_DEFAULT_REGION", "r1"}};
    assert_int_equal(policy->variable_count, COUNT_OF(expected) + 1);
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_slice(policy->variables[i].name, expected[i][0]);
        assert_slice(policy->variables[i].value, expected[i][1]);
    }
    policy_free(policy);
}

static void an_empty_policy_allows_nothing(void **state UNUSED)
{
    static const char *const cases[] = {NULL, "", "# a comment\n", "---\n", "allow:\nsecrets:\n"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct policy *policy = policy_of(cases[i]);
        assert_int_equal(decide(policy, "GET", "https://a.test/").refusal, REFUSAL_NOT_ALLOWED);
        policy_free(policy);
    }
}

static void an_untidy_policy_reads_like_a_clean_one(void **state UNUSED)
{
    static const char *const cases[] = {
        "\ufeffallow:\n- a.test\n", "allow:\r\n  - a.test\r\n",      "allow: [A.TEST.]",
        "allow: https://a.test/",   "allow: ' HTTPS://a.test:443 '", "{\"allow\": [\"a.test\"]}",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct policy *policy = policy_of(cases[i]);
        assert_slice(decide(policy, "GET", "https://a.test/x/../y").rule, "a.test");
        policy_free(policy);
    }
}

/* The text, the line and column, and a part of the message. */
static const char *const bad_policies[][3] = {
    {"allow:\n  - *.a.test", "2:5", "put the value in quotes"},
    {"allow: [*]", "1:9", "put the value in quotes"},
    {"allow: &a [a.test]\ndeny: *a", "2:7", "alias"},
    {"allow:\n\t- a.test", "2:1", "tab"},
    {"allow:\n  - a.test\n\t- b.test", "3:1", "tab"},
    {"allow: []\ndeney: []", "2:1", "did you mean \"deny\"?"},
    {"Allow: []", "1:1", "did you mean \"allow\"?"},
    {"hosts: []", "1:1", "the keys here are version, presets, allow, deny"},
    {"deny: []\ndeny: []", "2:1", "repeated"},
    {"allow: []\n---\ndeny: []", "2:1", "second document"},
    {"allow: [[[[[[[[[[[[[[[[[[[[", "1:23", "nested"},
    {"allow: [!a.test b.test]", "1:9", "tag"},
    {"allow: \"a.test\\0\"", "1:8", "NUL"},
    {"allow:\n- \xff", "2:3", "UTF-8"},
    {"version:\u00a01\nallow: []", "1:1", "no-break space"},
    {"allow:\n\u00a0\u00a0- a.test", "2:1", "no-break space"},
    {"```yaml\nallow: []\n```", "1:1", "Markdown fence"},
    {"timeouts:\n  idle:\n", "2:8", "missing"},
    {"- a.test", "1:1", "expected keys"},
    {"deny:\n-\n", "2:2", "missing"},
    {"version: 2", "1:10", "version: 1"},
    {"allow: [GET,HEAD a.test]", "1:9", "put quotes around"},
    {"deny: DELTE a.test", "1:7", "not a method"},
    {"deny:\n  a.test\n  b.test", "2:3", "list item of its own"},
    {"allow: a.*.test", "1:8", "whole first label"},
    {"allow: '*.1.2.3.4'", "1:8", "no names below"},
    {"allow: a.test:0", "1:8", "port"},
    {"allow: ftp://a.test", "1:8", "scheme"},
    {"allow: b\xc3\xbc.test", "1:8", "xn--"},
    {"deny: a.test/a#b", "1:7", "#"},
    {"deny: a.test/a**", "1:7", "whole segment"},
    {"deny: a.test/a/../b", "1:7", ".. segment"},
    {"deny: a.test?a=1&b=2", "1:7", "one query parameter"},
    {"deny: a.test?a=*", "1:7", "no wildcards"},
    {"deny: a.test?a", "1:7", "?name=value"},
    {"secrets: {1K: {}}", "1:11", "environment variable"},
    {"secrets: {K: {file: k}}", "1:11", "add \"to\""},
    {"secrets: {K: {to: 'http://a.test', file: k}}", "1:19", "cleartext"},
    {"secrets: {K: {to: '*.a.test', file: k}}", "1:19", "wildcard: true"},
    {"secrets: {K: {to: a.test, file: ~x/k}}", "1:33", "only ~/"},
    {SECRET("placeholder: fifteen-letters"), "1:49", "16 to"},
    {SECRET("placeholder: 'sixteen letters!'"), "1:49", "no space"},
    {SECRET("placeholder: 'sixteen:letters!'"), "1:49", "or colon"},
    {SECRET("exclusive: maybe"), "1:47", "true or false"},
    {SECRET("in: []"), "1:36", "1 to 16 places"},
    {SECRET("in: 'header:HOST'"), "1:40", "cannot carry"},
    {SECRET("in: 'header:Transfer-Encoding'"), "1:40", "cannot carry"},
    {SECRET("in: 'header:a b'"), "1:40", "header:NAME"},
    {SECRET("in: 'cookie:a'"), "1:40", "query:NAME"},
    {SECRET("in: 'query:'"), "1:40", "no name"},
    {SECRET("in: 'path:0'"), "1:40", "path:1"},
    {SECRET("in: 'json:key'"), "1:40", "JSON pointer"},
    {SECRET("in: 'json:/a~2'"), "1:40", "JSON pointer"},
    {SECRET("command: [/bin/true]"), "1:36", "one source"},
    {SECRET("store: K"), "1:36", "one source"},
    {SECRET("ttl: 1m"), "1:36", "add \"command\""},
    {SECRET("env: A"), "1:36", "add \"command\""},
    {SECRET("timeout: 1m"), "1:11", "no helper"},
    {SECRET("aws: {services: s3}"), "1:36", "both"},
    {SECRET("aws: {services: S3}"), "1:52", "in s3 or"},
    {SECRET("aws: {services: s3, regions: r}, in: 'query:k'"), "1:11", "remove \"in\""},
    {SOURCELESS("store: a-b"), "1:34", "stored secret"},
    {SOURCELESS("command: []"), "1:27", "1 to 256"},
    {SOURCELESS("command: [gh, auth]"), "1:37", "absolute path"},
    {SOURCELESS("command: /bin/gh auth"), "1:36", "no shell"},
    {SOURCELESS("command: /bin/gh, env: 1A"), "1:50", "NAME=VALUE"},
    {"secrets:\n A: {to: a.test, file: a, placeholder: sixteen-letters!}\n"
     " B: {to: b.test, file: b, placeholder: sixteen-letters!}",
     "3:2", "same placeholder"},
    {"upstream: {dns: dns.test}", "1:17", "not an IP address"},
    {"upstream: {private: {a.test: 10.1.2.3/8}}", "1:30", "10.0.0.0/8"},
    {"upstream: {private: {a.test: 10.0.0.0/33}}", "1:30", "prefix length"},
    {"upstream: {private: {a.test: 169.254.0.0/16}}", "1:30", "never opened"},
    {"upstream: {private: {'a.test:1': 10.0.0.1}}", "1:22", "host is not valid"},
    {"timeouts: {idle: 30}", "1:18", "duration"},
    {"timeouts: {idle: 0s}", "1:18", "duration"},
    {"timeouts: {idle: 1194h}", "1:18", "duration"},
    {"sandbox: {shares: a}", "1:11", "did you mean \"share\"?"},
    {"sandbox: {share: $HOME}", "1:18", "only ~/"},
};

static void a_bad_policy_gets_its_place_and_cause(void **state UNUSED)
{
    for (size_t i = 0; i < COUNT_OF(bad_policies); i++) {
        struct policy_source source = source_of(bad_policies[i][0]);
        struct error error = {0};
        struct error start;
        error_format(&start, "p.yaml:%s: ", bad_policies[i][1]);
        if (policy_parse(&source, &error) ||
            !slice_starts_with(slice_of(error.message), slice_of(start.message)) ||
            !strstr(error.message, bad_policies[i][2]) || !strstr(error.message, "; "))
            fail_msg("%s gives: %s", bad_policies[i][0], error.message);
    }
}

static void a_pasted_key_is_not_repeated_in_the_error(void **state UNUSED)
{
    static const char *const cases[] = {
        "secrets: {K: CANARY}",          SECRET("value: CANARY"),
        SECRET("placeholder: CANARY"),   "allow: https://user:CANARY@a.test",
        "allow: a.test/?a=1&key=CANARY",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct policy_source source = source_of(cases[i]);
        struct error error;
        assert_null(policy_parse(&source, &error));
        assert_null(strstr(error.message, "CANARY"));
    }
}

static bool has_placeholder(const struct policy_source *source, struct slice placeholder)
{
    struct error error;
    struct policy *policy = policy_parse(source, &error);
    REQUIRE(policy);
    bool same = slice_equal(policy->secrets[0].placeholder, placeholder);
    policy_free(policy);
    return same;
}

static void a_default_placeholder_depends_on_seed_policy_and_name_alone(void **state UNUSED)
{
    struct policy *policy = policy_of(SECRET(""));
    struct slice placeholder = policy->secrets[0].placeholder;
    assert_true(slice_starts_with(placeholder, SLICE("keyhole-placeholder-")));
    assert_int_equal(placeholder.length, 52);

    struct policy_source source = source_of("secrets: {K: {to: b.test, file: other}}");
    assert_true(has_placeholder(&source, placeholder));
    source.seed[POLICY_SEED_SIZE - 1] = 1;
    assert_false(has_placeholder(&source, placeholder));
    source = source_of(SECRET(""));
    source.name = SLICE("q");
    assert_false(has_placeholder(&source, placeholder));
    source = source_of("secrets: {L: {to: a.test, file: k}}");
    assert_false(has_placeholder(&source, placeholder));
    policy_free(policy);
}

static void the_last_secret_that_fits_is_usable_and_one_more_is_an_error(void **state UNUSED)
{
    struct buffer text = {0};
    buffer_printf(&text, "secrets:\n");
    for (int i = 1; i <= POLICY_SECRET_LIMIT; i++)
        buffer_printf(&text, " K%d: {to: h%d.test, file: k}\n", i, i);
    struct policy *policy = policy_of(buffer_string(&text));
    assert_true(decide(policy, "GET", "https://h64.test/").usable == (secret_set)1 << 63);
    policy_free(policy);

    buffer_printf(&text, " MORE: {to: a.test, file: k}\n");
    struct policy_source source = source_of(buffer_string(&text));
    struct error error;
    assert_null(policy_parse(&source, &error));
    assert_non_null(strstr(error.message, "over 64 secrets"));
    buffer_free(&text);
}

static void a_hundred_thousand_rules_are_all_found(void **state UNUSED)
{
    enum {
        COUNT = 100000
    };
    struct buffer text = {0};
    buffer_printf(&text, "allow:\n");
    for (int i = 0; i < COUNT; i++)
        buffer_printf(&text, "- '%s.h%d.test'\n", i % 2 ? "*" : "a", i);
    struct policy *policy = policy_of(buffer_string(&text));
    for (int i = 0; i <= COUNT; i++) {
        buffer_clear(&text);
        buffer_printf(&text, "https://a.h%d.test/", i);
        assert_int_equal(decide(policy, "GET", buffer_string(&text)).refusal,
                         i < COUNT ? REFUSAL_NONE : REFUSAL_NOT_ALLOWED);
    }
    policy_free(policy);
    buffer_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_is_read),
        cmocka_unit_test(each_source_and_place_is_read),
        cmocka_unit_test(the_first_aws_secret_sets_the_clients_variables),
        cmocka_unit_test(an_empty_policy_allows_nothing),
        cmocka_unit_test(an_untidy_policy_reads_like_a_clean_one),
        cmocka_unit_test(a_bad_policy_gets_its_place_and_cause),
        cmocka_unit_test(a_pasted_key_is_not_repeated_in_the_error),
        cmocka_unit_test(a_default_placeholder_depends_on_seed_policy_and_name_alone),
        cmocka_unit_test(the_last_secret_that_fits_is_usable_and_one_more_is_an_error),
        cmocka_unit_test(a_hundred_thousand_rules_are_all_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
