#include "policy/graphql.h"

#include "lib/base/buffer.h"
#include "lib/base/memory.h"
#include "tests/unit/support/unit.h"

static bool permits(UNUSED void *context, struct slice name, UNUSED struct slice arguments)
{
    return slice_is(name, "comment") || slice_is(name, "open");
}

static struct graphql_finding judge(struct slice document)
{
    return graphql_judge(document, permits, NULL);
}

static void expect(enum graphql_verdict verdict, const char *const *documents, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct graphql_finding finding = judge(slice_of(documents[i]));
        if (finding.verdict != verdict)
            fail_msg("verdict %d for %s", (int)finding.verdict, documents[i]);
        if (verdict == GRAPHQL_MUTATION)
            assert_slice(finding.mutation, "erase");
    }
}

static void queries_and_listed_mutations_are_permitted(UNUSED void **state)
{
    static const char *const documents[] = {
        "{a}",
        "\xef\xbb\xbf, query Q($a: [Int!] = [1, -2.5e+3], $b: T = {c: \"}\"}) @d(e: 1) @f {a}",
        "query mutation { mutation { mutation } }",
        "fragment mutation on mutation @a {b} query {...mutation}",
        "{a(b: \"\\\" } mutation { erase }\", c: \"\", d: \"\\\\\")}",
        "{a(b: \"\"\"\n} mutation { erase } # \\n\"\"\")}",
        "# mutation { erase } \xc3\xa9\r\n{a} # the end",
        "mutation { open }",
        "mutation M($a: T!) { erase: open(b: {erase: $a}) @c { erase ...F }, comment }",
    };
    expect(GRAPHQL_PERMITTED, documents, COUNT_OF(documents));
}

static void another_mutation_is_found_wherever_it_stands(UNUSED void **state)
{
    static const char *const documents[] = {
        "mutation{erase}",
        "mutation query { erase }",
        "query A {a} mutation B {erase}",
        "mutation { open: erase }",
        "mutation { open # \n , : erase }",
        "mutation { open erase }",
        "mutation { open @a erase }",
        "mutation { open(a: \")\") {b} erase }",
        "mutation ($a: T = {open: 1}) { erase }",
        "mutation { open } mutation { erase }",
        "{a(b: \"\\\\\")} mutation {erase} # \")}",
        "{a(b: \"#\")} mutation {erase}",
        "{a # \"\n} mutation {erase} # \"}",
    };
    expect(GRAPHQL_MUTATION, documents, COUNT_OF(documents));
    assert_int_equal(judge(SLICE("mutation {Open}")).verdict, GRAPHQL_MUTATION);
    assert_int_equal(judge(SLICE("mutation {opened}")).verdict, GRAPHQL_MUTATION);
}

static void fragments_at_the_top_of_a_mutation_and_subscriptions_are_refused(UNUSED void **state)
{
    static const char *const documents[] = {
        "mutation {...open} fragment open on Mutation {erase}",
        "mutation {open ... on Mutation {erase}}",
        "mutation {... {erase}}",
    };
    expect(GRAPHQL_HIDDEN_MUTATION, documents, COUNT_OF(documents));
    assert_int_equal(judge(SLICE("{a} subscription {b}")).verdict, GRAPHQL_SUBSCRIPTION);
}

static void text_that_servers_may_read_differently_is_unreadable(UNUSED void **state)
{
    static const char *const documents[] = {
        "",
        "# nothing",
        "Mutation {erase}",
        "type T {a: Int}",
        "mutation {}",
        "mutation {open:}",
        "query @ {a}",
        "{a}}",
        "{a(]}",
        "{a} # \r mutation {erase}",
        "{a} # \xe2\x80\xa8 mutation {erase}",
        "{a \xc2\xa0}",
        "{a(b: 'c')}",
        "{a(b: \"\n\")}",
        "{a(b: \"\\q\")}",
        "{a(b: \"c\"\"d\")}",
        "{a(b: \"\"\" \" \"\"\")}",
        "{a(b: \"\"\"c\\\"\"\")}",
        "{a(b: \"\"\"c\"\"\"\"\")}",
    };
    expect(GRAPHQL_UNREADABLE, documents, COUNT_OF(documents));
    assert_int_equal(judge(SLICE("{a}\0mutation {erase}")).verdict, GRAPHQL_UNREADABLE);
}

static void a_document_that_is_cut_short_is_never_permitted(UNUSED void **state)
{
    struct slice whole = SLICE("mutation M($a: T) @b {c: open(d: \"\\\"\", e: \"\"\"f\"\"\") #\n}");
    assert_int_equal(judge(whole).verdict, GRAPHQL_PERMITTED);
    for (size_t length = 0; length < whole.length; length++)
        assert_int_not_equal(judge(slice_take(whole, length)).verdict, GRAPHQL_PERMITTED);
}

static void nesting_is_bounded(UNUSED void **state)
{
    for (size_t depth = 128; depth <= 129; depth++) {
        struct buffer document = {0};
        for (size_t i = 0; i < 2 * depth; i++)
            buffer_put_u8(&document, i < depth ? '{' : '}');
        assert_int_equal(judge(buffer_slice(&document)).verdict,
                         depth == 128 ? GRAPHQL_PERMITTED : GRAPHQL_UNREADABLE);
        buffer_free(&document);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(queries_and_listed_mutations_are_permitted),
        cmocka_unit_test(another_mutation_is_found_wherever_it_stands),
        cmocka_unit_test(fragments_at_the_top_of_a_mutation_and_subscriptions_are_refused),
        cmocka_unit_test(text_that_servers_may_read_differently_is_unreadable),
        cmocka_unit_test(a_document_that_is_cut_short_is_never_permitted),
        cmocka_unit_test(nesting_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
