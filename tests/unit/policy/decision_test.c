#include "policy/path.h"
#include "tests/unit/support/fixture.h"

struct verdict {
    const char *method;
    const char *url;
    const char *code; /* or "allow" */
};

static void expect_verdicts(const char *text, const struct verdict *cases, size_t count)
{
    struct policy *policy = policy_of(text);
    for (size_t i = 0; i < count; i++) {
        enum refusal refusal = decide(policy, cases[i].method, cases[i].url).refusal;
        const char *code = refusal ? refusal_code(refusal) : "allow";
        if (strcmp(code, cases[i].code) != 0)
            fail_msg("%s %s: %s, expected %s", cases[i].method, cases[i].url, code, cases[i].code);
    }
    policy_free(policy);
}

static void allowing_rules_cover_one_scheme_and_port(void **state UNUSED)
{
    static const struct verdict cases[] = {
        {"ANY", "https://A.test./a//../%zz\\", "allow"},
        {"GET", "http://a.test/", "not-allowed"},
        {"GET", "http://a.test:443/", "not-allowed"},
        {"GET", "https://a.test:444/", "not-allowed"},
        {"GET", "https://x.a.test/", "not-allowed"},
        {"GET", "https://x.y.b.test/", "allow"},
        {"GET", "https://b.test/", "not-allowed"},
        {"GET", "https://xb.test/", "not-allowed"},
        {"GET", "http://c.test:81/", "allow"},
        {"GET", "https://a.test/a#b", "malformed"},
        {"GET", "https://a.test/a\r\nb", "malformed"},
        {"G T", "https://a.test/", "malformed"},
        {"CONNECT", "https://a.test/", "malformed"},
    };
    expect_verdicts("allow: [a.test, '*.b.test', 'http://c.test:81']", cases, COUNT_OF(cases));
}

static void a_star_allows_public_hosts_and_denies_all(void **state UNUSED)
{
    static const struct verdict cases[] = {
        {"GET", "https://a.test/", "allow"},
        {"GET", "https://8.8.8.8/", "allow"},
        {"GET", "https://10.0.0.2/", "not-allowed"},
        {"GET", "https://[::ffff:169.254.169.254]/", "not-allowed"},
        {"GET", "https://10.0.0.1/", "allow"},
        {"PUT", "https://10.0.0.1/", "denied"},
        {"GET", "https://[64:ff9b::9.9.9.9]/", "denied"},
        {"GET", "http://d.test:81/", "denied"},
    };
    expect_verdicts("{allow: ['*', 10.0.0.1, 'http://*:81'], deny: [PUT *, 9.9.9.9, d.test]}",
                    cases, COUNT_OF(cases));
}

static void method_case_counts_against_the_request(void **state UNUSED)
{
    static const struct verdict cases[] = {
        {"gEt", "https://a.test/", "denied"},
        {"POST", "https://a.test/?method=GET", "allow"},
        {"POST", "https://a.test/?a&%5Fmethod=GET", "ambiguous-path"},
        {"GET", "https://b.test/a/../b", "allow"},
        {"get", "https://b.test/", "not-allowed"},
    };
    expect_verdicts("{allow: [a.test, GET b.test], deny: GET a.test}", cases, COUNT_OF(cases));
}

static void allow_must_hold_under_every_reading(void **state UNUSED)
{
    static const struct verdict cases[] = {
        {"GET", "https://a.test/a/x/b", "allow"},
        {"GET", "https://a.test/%61/.x/b/c//d%2fe;f/", "allow"},
        {"GET", "https://a.test/A/x/b", "not-allowed"},
        {"GET", "https://a.test/a/x/bc", "not-allowed"},
        {"GET", "https://a.test/a/x/y/b", "not-allowed"},
        {"GET", "https://a.test/a//b", "not-allowed"},
        {"GET", "https://a.test/a/x%2Fy/b", "not-allowed"},
        {"GET", "https://a.test/a%2Fx/b", "not-allowed"},
        {"GET", "https://a.test/a/x%252Fy/b", "not-allowed"},
        {"GET", "https://a.test/a/;x/b", "not-allowed"},
        {"GET", "https://a.test/f/a.txt.txt", "allow"},
        {"GET", "https://a.test/f/100%25.txt", "allow"},
        {"GET", "https://a.test/f/key;.txt", "not-allowed"},
        {"GET", "https://a.test/f/key%3b.txt", "not-allowed"},
        {"GET", "https://a.test/f/key?.txt", "not-allowed"},
        {"GET", "https://a.test/@scope%2Fname", "allow"},
        {"GET", "https://a.test/@scope/name", "not-allowed"},
        {"GET", "https://a.test/?q", "allow"},
        {"GET", "https://a.test/u/", "not-allowed"},
        {"GET", "https://a.test/m/x/y/x/z", "allow"},
        {"GET", "https://a.test/m/x/y/z", "not-allowed"},
    };
    expect_verdicts("allow: [a.test/a/*/b/**, a.test/f/*.txt, a.test/@scope%2f*, 'a.test/?', "
                    "a.test/u/*, a.test/m/**/x/z]",
                    cases, COUNT_OF(cases));
}

static void expect_for_paths(const char *const *paths, size_t count, const char *code)
{
    struct buffer url = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_clear(&url);
        buffer_printf(&url, "https://a.test%s", paths[i]);
        expect_verdicts("{allow: a.test, deny: a.test/a/b}",
                        &(struct verdict){"GET", buffer_string(&url), code}, 1);
    }
    buffer_free(&url);
}

static void deny_fires_under_any_reading(void **state UNUSED)
{
    static const char *const denied[] = {
        "/a/b",       "/A/B",     "/a/b/",    "/a/b?c",   "//a//b//",
        "/a%2fb",     "/%61/%42", "/a;x/b",   "/a/b%3Bx", "/a/;x/b",
        "/a;x%2fy/b", "/a;x%2fb", "/a%252fb", "/%2561/b", "/a%2f;x%2fy/b",
    };
    static const char *const allowed[] = {"/a", "/a/bc", "/a/b/c", "/x/a/b", "/a/..b", "/?/a/b"};
    expect_for_paths(denied, COUNT_OF(denied), "denied");
    expect_for_paths(allowed, COUNT_OF(allowed), "allow");
}

static void a_deny_rule_has_every_reading_too(void **state UNUSED)
{
    static const struct verdict cases[] = {
        {"GET", "https://a.test/@scope/name", "denied"},
        {"GET", "https://a.test/@scope%2Fname", "denied"},
        {"GET", "https://a.test/@scope/other", "allow"},
    };
    expect_verdicts("{allow: a.test, deny: a.test/@scope%2fname}", cases, COUNT_OF(cases));
}

static void paths_with_no_safe_meaning_are_refused(void **state UNUSED)
{
    static const char *const paths[] = {
        "/x/..",  "/./x",  "/x/%2e%2E/y", "/x/..;/y", "/x%2f..%2fy", "/x/%252e%252e/y", "/x\\y",
        "/x%5cy", "/x%00", "/x%0a",       "/x%",      "/%u002e",     "/%c0%ae",
    };
    expect_for_paths(paths, COUNT_OF(paths), "ambiguous-path");
}

static void overlong_utf8_is_refused_at_every_length(void **state UNUSED)
{
    static const char *const overlong[] = {
        "/%c1%9c", "/%e0%80%ae", "/%f0%80%80%ae", "/%f8%80%80%80%ae", "/%fc%80%80%80%80%ae",
    };
    static const char *const allowed[] = {"/%c2%80", "/%e0%a0%80", "/%f0%90%80%80", "/voil%e0"};
    expect_for_paths(overlong, COUNT_OF(overlong), "ambiguous-path");
    expect_for_paths(allowed, COUNT_OF(allowed), "allow");
}

static void query_rules_are_not_dodged_by_spelling(void **state UNUSED)
{
    static const struct verdict cases[] = {
        {"GET", "https://a.test/r?x=1&a_b=up", "allow"},
        {"GET", "https://a.test/r?%61_b=%75p", "allow"},
        {"GET", "https://a.test/r", "not-allowed"},
        {"GET", "https://a.test/r?a_b=UP", "not-allowed"},
        {"GET", "https://a.test/r?a_b=up&a_b=up", "not-allowed"},
        {"GET", "https://a.test/r?a_b=up&A.B=down", "not-allowed"},
        {"GET", "https://a.test/r?a_b=up&a_b[0]=down", "not-allowed"},
        {"GET", "https://a.test/r?a_b=up&x=1;a_b=down", "not-allowed"},
        {"GET", "https://a.test/r?x=1;a_b=up", "not-allowed"},
        {"GET", "https://a.test/r?a_b=up;x", "not-allowed"},
        {"GET", "https://a.test/s?q=a%20b", "allow"},
        {"GET", "https://a.test/s?q=a+b", "not-allowed"},
        {"GET", "https://b.test/?a_b=up&xa_b=down&a_b=downs", "allow"},
        {"GET", "https://b.test/?a_b=up&a_b=down", "denied"},
        {"GET", "https://b.test/?x;%41+b=D%4fwn", "denied"},
        {"GET", "https://b.test/?a_b%5B%5D=down+", "denied"},
        {"GET", "https://b.test/?a_b%00x=down%00x", "denied"},
    };
    expect_verdicts("{allow: ['a.test/r?a_b=up', 'a.test/s?q=a%20b', b.test], "
                    "deny: 'b.test?a_b=down'}",
                    cases, COUNT_OF(cases));
}

static void a_subscript_counts_as_the_name_however_that_ends(void **state UNUSED)
{
    static const struct verdict cases[] = {
        {"GET", "https://a.test/?f[owner]=me&f[state]=open&f[owners][0]=x", "allow"},
        {"GET", "https://a.test/?f[owner]=me&f[owner][0]=you", "not-allowed"},
        {"GET", "https://b.test/?f[owner][0]=you", "denied"},
        {"GET", "https://b.test/?id_%5B0%5D=1", "denied"},
        {"GET", "https://b.test/?id_x[0]=1", "allow"},
    };
    expect_verdicts("{allow: ['a.test?f[owner]=me', b.test], "
                    "deny: ['b.test?f[owner]=you', 'b.test?id_=1']}",
                    cases, COUNT_OF(cases));
}

static void bodies_and_overrides_matter_only_under_narrow_rules(void **state UNUSED)
{
    static const struct {
        const char *url;
        enum refusal with_body;
        enum refusal with_override;
    } cases[] = {
        {"https://any.test/", REFUSAL_NONE, REFUSAL_NONE},
        {"https://any.test:444/", REFUSAL_NOT_ALLOWED, REFUSAL_AMBIGUOUS_PATH},
        {"https://write.test/", REFUSAL_NONE, REFUSAL_AMBIGUOUS_PATH},
        {"https://to.test/v1", REFUSAL_NONE, REFUSAL_AMBIGUOUS_PATH},
    };
    struct policy *policy =
        policy_of("allow: [any.test, 'GET,HEAD any.test:444', 'GET,PUT write.test']\n"
                  "secrets: {K: {to: to.test/v1, file: k}}");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct url url;
        struct request request = request_of("GET", cases[i].url, &url);
        request.has_body = true;
        assert_int_equal(policy_decide(policy, &request).refusal, cases[i].with_body);
        request.has_body = false;
        request.has_override = true;
        assert_int_equal(policy_decide(policy, &request).refusal, cases[i].with_override);
    }
    policy_free(policy);
}

static void a_secret_is_usable_only_where_its_rules_match(void **state UNUSED)
{
    static const struct {
        const char *method;
        const char *url;
        secret_set bound;
        secret_set usable;
    } cases[] = {
        {"GET", "https://a.test/v1/x", 3, 3},     {"PUT", "https://a.test/v1/x", 3, 2},
        {"GET", "https://a.test/v1/x%2fy", 3, 2}, {"TRACE", "https://a.test/", 3, 0},
        {"trace", "https://a.test/", 3, 0},       {"GET", "https://a.test/v1/no", 3, 0},
        {"GET", "http://a.test/v1/x", 3, 0},      {"GET", "https://a.test:444/", 3, 0},
        {"GET", "https://b.test/v1/x", 0, 0},
    };
    struct policy *policy =
        policy_of("allow: [b.test, 'http://a.test']\ndeny: a.test/v1/no\n"
                  "secrets: {A: {to: GET a.test/v1/*, file: a}, B: {to: a.test, file: b}}");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct decision decision = decide(policy, cases[i].method, cases[i].url);
        if (decision.bound != cases[i].bound || decision.usable != cases[i].usable)
            fail_msg("%s %s", cases[i].method, cases[i].url);
    }
    policy_free(policy);
}

static void only_allowing_rules_name_a_destination(void **state UNUSED)
{
    struct policy *policy = policy_of("{allow: 'GET http://*.test:81/a', deny: 'a.test:82'}");
    struct destination destination;
    assert_int_equal(destination_parse(SCHEME_HTTPS, SLICE("a.test:81"), &destination), 0);
    assert_true(policy_names_destination(policy, &destination));
    destination.port = 82;
    assert_false(policy_names_destination(policy, &destination));
    policy_free(policy);
}

/* A matcher that backtracked into every star would not finish. */
static void the_longest_path_meets_a_pattern_full_of_stars(void **state UNUSED)
{
    struct policy *policy = policy_of("allow: [a.test/**/a/**/a/**/a/**/a/**/a/**/a/**/a/**/b, "
                                      "a.test/*a*a*a*a*a*a*a*a*a*a*a*a*b]");
    static const char *const pieces[] = {"a/", "aa"};
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        struct buffer url = {0};
        buffer_printf(&url, "https://a.test/");
        for (size_t length = 2; length < PATH_LIMIT; length += 2)
            buffer_append(&url, slice_of(pieces[i]));
        assert_int_equal(decide(policy, "GET", buffer_string(&url)).refusal, REFUSAL_NOT_ALLOWED);
        buffer_put_u8(&url, 'b');
        assert_int_equal(decide(policy, "GET", buffer_string(&url)).refusal, REFUSAL_NONE);
        buffer_put_u8(&url, ';');
        assert_int_equal(decide(policy, "GET", buffer_string(&url)).refusal,
                         REFUSAL_TARGET_TOO_LARGE);
        buffer_free(&url);
    }
    policy_free(policy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(allowing_rules_cover_one_scheme_and_port),
        cmocka_unit_test(a_star_allows_public_hosts_and_denies_all),
        cmocka_unit_test(method_case_counts_against_the_request),
        cmocka_unit_test(allow_must_hold_under_every_reading),
        cmocka_unit_test(deny_fires_under_any_reading),
        cmocka_unit_test(a_deny_rule_has_every_reading_too),
        cmocka_unit_test(paths_with_no_safe_meaning_are_refused),
        cmocka_unit_test(overlong_utf8_is_refused_at_every_length),
        cmocka_unit_test(query_rules_are_not_dodged_by_spelling),
        cmocka_unit_test(a_subscript_counts_as_the_name_however_that_ends),
        cmocka_unit_test(bodies_and_overrides_matter_only_under_narrow_rules),
        cmocka_unit_test(a_secret_is_usable_only_where_its_rules_match),
        cmocka_unit_test(only_allowing_rules_name_a_destination),
        cmocka_unit_test(the_longest_path_meets_a_pattern_full_of_stars),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
