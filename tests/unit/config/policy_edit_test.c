#include "config/policy_edit.h"
#include "lib/base/memory.h"
#include "tests/unit/support/unit.h"

static void expect(const char *before, const char *rule, const char *after)
{
    SCOPED(buffer_free) struct buffer text = {0};
    struct error error;
    buffer_append(&text, slice_of(before));
    assert_int_equal(policy_edit_allow("p.yaml", &text, slice_of(rule), &error), after != NULL);
    assert_string_equal(buffer_string(&text), after ? after : before);
}

static void a_rule_is_inserted_and_no_other_byte_changes(void **state UNUSED)
{
    static const char *const cases[][2] = {
        {"", "allow:\n  - n.test\n"},
        {"# only a comment", "# only a comment\nallow:\n  - n.test\n"},
        {"deny: [a.test]  # why\n", "deny: [a.test]  # why\nallow:\n  - n.test\n"},
        {"allow:  # none\n  # - a.test\n", "allow:  # none\n  - n.test\n  # - a.test\n"},
        {"allow:\n    - a.test # é\n\ndeny: b",
         "allow:\n    - a.test # é\n    - n.test\n\ndeny: b"},
        {"allow:\n- a.test", "allow:\n- a.test\n- n.test\n"},
        {"allow:\r\n  - a.test\r\n", "allow:\r\n  - a.test\r\n  - n.test\r\n"},
        {"allow:\n  - GET\n    a.test\n", "allow:\n  - n.test\n  - GET\n    a.test\n"},
        {"allow: a.test # one\ndeny: b\n", "allow:\n  - n.test\n  - a.test # one\ndeny: b\n"},
        {"allow: [a.test] # flow\n", "allow: [\"n.test\", a.test] # flow\n"},
        {"allow: []", "allow: [\"n.test\"]"},
        {"{\"é\": 1, \"allow\": []}", "{\"é\": 1, \"allow\": [\"n.test\"]}"},
        {"{\"version\": 1}", "{\"allow\": [\"n.test\"], \"version\": 1}"},
        {"allow: ['n.test']", "allow: ['n.test']"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect(cases[i][0], "n.test", cases[i][1]);
}

static void a_rule_is_never_read_as_yaml(void **state UNUSED)
{
    expect("", "*.test", "allow:\n  - \"*.test\"\n");
    expect("", "null", "allow:\n  - \"null\"\n");
    expect("", "a.test/\"\ndeny: x", "allow:\n  - \"a.test/\\\"\\u000adeny: x\"\n");
}

static void what_cannot_be_edited_stays_as_it_is(void **state UNUSED)
{
    static const char *const texts[] = {"allow: [", "allow: ~\n", "deny: b\n...\n", "- a.test\n",
                                        "deny: |\n  no last newline"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        expect(texts[i], "n.test", NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rule_is_inserted_and_no_other_byte_changes),
        cmocka_unit_test(a_rule_is_never_read_as_yaml),
        cmocka_unit_test(what_cannot_be_edited_stays_as_it_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
