#include "config/rule_text.h"
#include "tests/unit/support/fixture.h"

static void expect_error(const char *text, enum effect effect, const char *part)
{
    struct arena arena = {0};
    struct error error;
    if (rule_parse(slice_of(text), effect, &arena, &error))
        fail_msg("%s is accepted", text);
    if (!strstr(error.message, part))
        fail_msg("%s: expected %s in: %s", text, part, error.message);
    arena_free(&arena);
}

static void expect_valid(const char *text, enum effect effect)
{
    struct arena arena = {0};
    struct error error;
    const struct rule *rule = rule_parse(slice_of(text), effect, &arena, &error);
    if (!rule || !rule_parse(rule->text, effect, &arena, &error))
        fail_msg("%s", error.message);
    arena_free(&arena);
}

static void another_syntax_is_an_error_that_gives_the_rule(void **state UNUSED)
{
    static const char *const cases[][2] = {
        {"/repos/{owner}/{repo}", "/repos/*/*"},
        {"/{{id}}/x", "/*/x"},
        {"/models/{model}:generate", "/models/*:generate"},
        {"/v1/{name=projects/*/keys/*}:undelete", "/v1/**/*:undelete"},
        {"/files/{id}.json", "/files/*.json"},
        {"/issues{?page,size}", "/issues"},
        {"/keys{/id}", "/keys/**"},
        {"/{proxy+}", "/**"},
        {"/a/{+path}", "/a/**"},
        {"/users/<int:id>", "/users/*"},
        {"/a/<path:rest>", "/a/**"},
        {"/users/[id]", "/users/*"},
        {"/a/[...slug]", "/a/**"},
        {"/users/:id/keys", "/users/*/keys"},
        {"/users/:id?/keys", "/users/*/keys"},
        {"/a/:rest*", "/a/**"},
        {"/users(.:format)", "/users"},
        {"/a/*filepath", "/a/**"},
        {"/a/...", "/a/**"},
        {"/a/$OWNER/${repo}/$id/$(id)", "/a/*/*/*/*"},
        {"/a/%s", "/a/*"},
        {"/{a,b}/x", "/*/x"},
        {"/(a|b)/x", "/*/x"},
        {"/v[12]/x", "/*/x"},
        {"/a/[^/]+/x", "/a/*/x"},
        {"/a/\\d+", "/a/*"},
        {"/a/.*", "/a/**"},
        {"/a/(.+)$", "/a/**"},
        {"/admin.*", "/admin*/**"},
        {"/admin$", "/admin"},
        {"/admin,", "/admin"},

    };
    struct buffer text = {0};
    struct buffer fixed = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        buffer_printf(&text, "DELETE a.test%s", cases[i][0]);
        buffer_printf(&fixed, "write \"DELETE a.test%s\"", cases[i][1]);
        expect_error(buffer_string(&text), EFFECT_DENY, buffer_string(&fixed));
        expect_error(buffer_string(&text), EFFECT_ASK, buffer_string(&fixed));
        buffer_clear(&text);
        buffer_printf(&text, "a.test%s", cases[i][1]);
        expect_valid(buffer_string(&text), EFFECT_DENY);
        buffer_clear(&text);
        buffer_clear(&fixed);
    }
    buffer_free(&text);
    buffer_free(&fixed);
    expect_error("a.test/a?id={id}", EFFECT_DENY, "its query has pattern syntax");
    expect_error("a.test/a?op=put|delete", EFFECT_DENY, "its query has pattern syntax");
    expect_valid("a.test/**/.*", EFFECT_DENY);
    expect_valid("a.test/**/.env.*", EFFECT_DENY);
    expect_error("a.test/repos/{owner}", EFFECT_ALLOW, "write \"a.test/repos/*\"");
}

static void a_range_or_a_stray_dash_is_an_error(void **state UNUSED)
{
    static const char *const ranges[] = {
        "10.2.0.0/24", "http://10.2.0.0/24:80", "10.2.0.0:80/24", "10.2.0.0/255.255.255.0",
        "[fd00::]/8",  "10.2.0.0/24/admin",     "10.2.0.1-9",     "10.2.x.x"};
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        expect_error(ranges[i], EFFECT_DENY, "no range");
    expect_error("10.2.0.0/24", EFFECT_ALLOW, "no range");
    expect_error("-a.test", EFFECT_DENY, "a space after the dash");
    expect_error("-DELETE a.test", EFFECT_ASK, "a space after the dash");
}

static void real_paths_can_be_written(void **state UNUSED)
{
    static const char *const rules[] = {
        "a.test/models/*:generate", "a.test/$batch",     "a.test/r/+/main", "a.test/*.*",
        "a.test/%7Bid%7D/%3Aid",    "a.test/*.json",     "10.2.0.7/%324",   "10.2.0.7/2024",
        "https://-a.test",          "a.test/a?f[x]=a:b", "1x.test/24"};
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        expect_valid(rules[i], EFFECT_ALLOW);
        expect_valid(rules[i], EFFECT_DENY);
    }
    expect_valid("a.test/wiki/C_(language)", EFFECT_ALLOW);
    expect_valid("http://10.2.0.7:8080/1/**", EFFECT_ALLOW);
}

static void a_suggested_rule_is_never_taken_for_another_syntax(void **state UNUSED)
{
    static const char *const urls[] = {"https://a.test/:id/a.:b/.+/.../{x}/$A/.*",
                                       "https://10.2.0.7/24", "https://-a.test/x"};
    for (size_t i = 0; i < COUNT_OF(urls); i++) {
        struct url url;
        struct request request = request_of("GET", urls[i], &url);
        struct buffer text = {0};
        buffer_printf(&text, "allow: '");
        assert_true(policy_suggest_rule(&request, &text));
        buffer_put_u8(&text, '\'');
        struct policy *suggested = policy_of(buffer_string(&text));
        assert_int_equal(policy_decide(suggested, &request).refusal, REFUSAL_NONE);
        policy_free(suggested);
        buffer_free(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(another_syntax_is_an_error_that_gives_the_rule),
        cmocka_unit_test(a_range_or_a_stray_dash_is_an_error),
        cmocka_unit_test(real_paths_can_be_written),
        cmocka_unit_test(a_suggested_rule_is_never_taken_for_another_syntax),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
