#include "policy/session_target.h"

#include "tests/unit/support/fixture.h"

#define TO(rules) "secrets: {DB: {file: p, to: [" rules "]}}\n"

static void rules_have_one_canonical_text(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {TO("'postgresql://app@DB.test/shop'"), "postgres://app@db.test:5432/shop"},
        {TO("'postgres://a%40b@[2600::1]:6432/x%20y'"), "postgres://a%40b@[2600::1]:6432/x%20y"},
        {TO("'ssh://git@git.test'"), "ssh://git@git.test:22"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct policy *policy = policy_of(cases[i][0]);
        assert_slice(policy->targets->text, cases[i][1]);
        struct decision decision =
            policy_decide_tunnel(policy, &policy->targets->destination, SCHEME_TCP);
        assert_true(!decision.refusal && !decision.bound);
        policy_free(policy);
    }
}

static void expect_error(const struct policy_source *source, const char *part)
{
    struct error error;
    assert_null(policy_parse(source, &error));
    if (!strstr(error.message, part) || strstr(error.message, "hunter2"))
        fail_msg("%s", error.message);
}

static void a_bad_rule_is_explained_without_its_password(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {TO("'postgres://app:hunter2@db.test/shop'"), "holds no password"},
        {TO("'postgres://db.test/shop'"), "write postgres://USER@"},
        {TO("'postgres://app@db.test'"), "write postgres://USER@"},
        {TO("'postgres://app@db.test/*'"), "no wildcard"},
        {TO("'postgres://app@*.test/shop'"), "no wildcard"},
        {TO("'postgres://app@db.test/shop?password=hunter2'"), "or query"},
        {TO("'postgres://app%00@db.test/shop'"), "write postgres://USER@"},
        {TO("'postgres://app@db.test/"
            "0123456789012345678901234567890123456789012345678901234567890123'"),
         "63 bytes"},
        {TO("'postgres://app@db.test/shop', api.test"), "two protocols"},
        {TO("api.test, 'ssh://git@git.test'"), "two protocols"},
        {"secrets: {A: {to: 'ssh://a@h.test:1'}, B: {to: 'postgres://a@h.test:1/d'}}",
         "same host and port"},
        {"secrets: {A: {to: 'postgres://a@h.test/d', in: ['header:X']}}", "is for HTTPS"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct policy_source source = source_of(cases[i][0]);
        expect_error(&source, cases[i][1]);
    }
}

static void a_later_file_takes_no_password_elsewhere(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {TO("'postgres://app@db.test/shop'"), "'postgres://app@db.test/books'"},
        {TO("'postgres://app@db.test/shop'"), "api.test"},
        {TO("api.test"), "'postgres://app@db.test/shop'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct policy_source source = source_of(cases[i][0]);
        SCOPED_STRING later = format_string("secrets: {OTHER: {file: p, to: [%s]}}", cases[i][1]);
        struct policy_layer layer = {
            .file = SLICE("later.yaml"), .text = slice_of(later), .folder = source.folder};
        source.layers = &layer;
        source.layer_count = 1;
        expect_error(&source, "cannot widen");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rules_have_one_canonical_text),
        cmocka_unit_test(a_bad_rule_is_explained_without_its_password),
        cmocka_unit_test(a_later_file_takes_no_password_elsewhere),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
