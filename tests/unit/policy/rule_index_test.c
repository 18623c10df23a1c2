/* The matcher and the index against references that are too plain to be wrong, and too slow. */
#include "policy/rule_index.h"
#include "tests/unit/support/fixture.h"

enum {
    ROUNDS = 400,
    REQUESTS = 40,
};

typedef bool item_matcher(struct slice wanted, struct slice item, bool loose);

struct items {
    struct slice items[2 * PATH_PATTERN_LIMIT];
    size_t count;
};

/* The textbook table, a row at a time: row[j] says that the pattern so far matches j items. */
static bool table_matches(const struct items *pattern, const struct items *text, const char *star,
                          item_matcher *matches, bool loose)
{
    bool row[COUNT_OF(text->items) + 1] = {true};
    for (size_t i = 0; i < pattern->count; i++) {
        if (slice_is(pattern->items[i], star)) {
            for (size_t j = 1; j <= text->count; j++)
                row[j] |= row[j - 1];
            continue;
        }
        for (size_t j = text->count; j > 0; j--)
            row[j] = row[j - 1] && matches(pattern->items[i], text->items[j - 1], loose);
        row[0] = false;
    }
    return row[text->count];
}

static bool byte_matches(struct slice wanted, struct slice byte, bool loose)
{
    return loose ? slice_equal_fold(wanted, byte) : slice_equal(wanted, byte);
}

static bool segment_matches(struct slice wanted, struct slice segment, bool loose)
{
    static struct items bytes[2];
    if (slice_is(wanted, "\2"))
        return loose || segment.length;
    for (size_t i = 0; i < 2; i++) {
        struct slice text = i ? segment : wanted;
        for (bytes[i].count = 0; text.length; text = slice_drop(text, 1))
            bytes[i].items[bytes[i].count++] = slice_take(text, 1);
    }
    return table_matches(&bytes[0], &bytes[1], "\2", byte_matches, loose);
}

static bool reference_matches(struct slice pattern, struct slice path, bool loose)
{
    static struct items segments[2];
    for (size_t i = 0; i < 2; i++) {
        struct slice text = i ? path : pattern;
        text = loose ? without_trailing_slashes(text) : text;
        for (segments[i].count = 0; text.length;)
            segments[i].items[segments[i].count++] = next_segment(&text);
    }
    return table_matches(&segments[0], &segments[1], "\3", segment_matches, loose);
}

/* A pattern's segment, and three of a path, of which the last seldom fits. */
static const char *const pieces[][4] = {
    {"/a", "/a", "/a", "/A"},
    {"/", "/", "/", ""},
    {"/\2", "/a", "/bq", "/"},
    {"/\3", "", "/a/b", "/"},
    {"/a\2", "/a", "/aab", "/q"},
    {"/\2aB", "/aaB", "/aB", "/aR"},
    {"/\2a\2\xe9", "/a\xe9", "/\xe9qa\xe9", "/a/\xe9"},
};

static void a_match_is_what_the_reference_finds(void **state UNUSED)
{
    size_t counts[2] = {0};
    for (size_t round = 0; round < ROUNDS * REQUESTS; round++) {
        struct buffer pattern = {0};
        struct buffer path = {0};
        size_t count = 1 + random_below(round % 100 ? 6 : PATH_PATTERN_LIMIT / 5);
        for (size_t i = 0; i < count; i++) {
            const char *const *piece = RANDOM_ITEM(pieces);
            buffer_append(&pattern, slice_of(piece[0]));
            piece = random_below(2 * count) ? piece : RANDOM_ITEM(pieces);
            buffer_append(&path, slice_of(piece[random_below(count) ? 1 + random_below(2) : 3]));
        }
        bool loose = random_below(2);
        bool expected = reference_matches(buffer_slice(&pattern), buffer_slice(&path), loose);
        if (wildcards_match(buffer_slice(&pattern), buffer_slice(&path), loose) != expected)
            fail_msg("%s against %s", buffer_string(&pattern), buffer_string(&path));
        counts[expected]++;
        buffer_free(&pattern);
        buffer_free(&path);
    }
    assert_true(counts[0] > ROUNDS * 10 && counts[1] > ROUNDS * 10);
}

static void the_longest_pattern_fits_the_automaton(void **state UNUSED)
{
    char pattern[PATH_PATTERN_LIMIT];
    char path[PATH_PATTERN_LIMIT];
    for (size_t i = 0; i < sizeof pattern; i++) {
        pattern[i] = i % 2 ? WILDCARD_STAR : '/';
        path[i] = i % 2 ? 'a' : '/';
    }
    struct slice wanted = slice_bytes(pattern, sizeof pattern);
    assert_true(wildcards_match(wanted, slice_bytes(path, sizeof path), false));
    assert_false(wildcards_match(wanted, slice_bytes(path, sizeof path - 1), false));
}

static void put_path(struct buffer *text, size_t most, bool is_pattern)
{
    static const char *const plain[] = {"/a", "/a", "/A", "/b", "/", "/ab", "/aAB"};
    static const char *const odd[] = {"/a%2fb", "/a;b", "/%61", "/%2561", "/;b", "/a%3Bb"};
    static const char *const wild[] = {"/*",    "/*",     "/**",     "/**",  "/a*",
                                       "/*;b",  "/*b",    "/A*B",    "/a*a", "/*a*",
                                       "/%61*", "/a%2f*", "/a*%2Fb", "/a;*"};
    for (size_t count = most - random_below(3); count; count--) {
        size_t kind = random_below(8);
        buffer_append(text, slice_of(kind == 0                ? RANDOM_ITEM(odd)
                                     : kind < 4 && is_pattern ? RANDOM_ITEM(wild)
                                                              : RANDOM_ITEM(plain)));
    }
    buffer_append(text, random_below(6) ? SLICE("") : SLICE("?q=1"));
}

static void put_rules(struct buffer *text, size_t count, bool for_secret)
{
    static const char *const methods[] = {"", "", "GET ", "POST "};
    static const char *const hosts[] = {"a.test", "a.test", "a.test:81",    "*.test",
                                        "*",      "b.test", "http://a.test"};
    for (size_t i = 0; i < count; i++) {
        buffer_printf(text, "%s'%s%s", i ? ", " : "[", RANDOM_ITEM(methods),
                      hosts[random_below(for_secret ? 3 : COUNT_OF(hosts))]);
        put_path(text, random_below(4) ? 3 : 2, true);
        buffer_put_u8(text, '\'');
    }
    buffer_printf(text, "]\n");
}

/* Gives each rule a group of its own, filed at the root, so that every decision visits them all. */
static void flatten(struct policy *policy, const struct destination *destination)
{
    struct host_entries entries;
    rule_index_find(policy->index, destination, &entries);
    for (size_t i = 0; i < entries.count; i++) {
        struct host_entry *entry = (struct host_entry *)entries.items[i];
        entry->groups = NULL;
        for (const struct rule *rule = entry->rules; rule; rule = rule->next_for_host) {
            struct rule_group *group = arena_array(&policy->arena, 1, sizeof *group);
            struct filed_rule *filed = arena_array(&policy->arena, 1, sizeof *filed);
            filed->rule = rule;
            ((struct rule *)rule)->next_without_path = NULL;
            *group = (struct rule_group){
                .first = rule,
                .bound = rule->secret,
                .has_narrowed_rules = rule_is_narrowed(rule),
                .has_path_rules = rule_has_path(rule),
                .oddities = rule->path.oddities,
                .without_path = rule_has_path(rule) ? NULL : rule,
                .paths.rules = rule_has_path(rule) ? filed : NULL,
                .next = entry->groups,
            };
            entry->groups = group;
        }
    }
}

static bool is_same_decision(struct decision a, struct decision b)
{
    return a.refusal == b.refusal && slice_equal(a.rule, b.rule) && a.detail == b.detail &&
           a.bound == b.bound && a.usable == b.usable;
}

static void the_index_decides_as_a_scan_of_every_rule_does(void **state UNUSED)
{
    static const char *const origins[] = {"https://a.test", "https://a.test", "http://a.test",
                                          "https://a.test:81", "https://b.test"};
    size_t denied = 0;
    size_t usable = 0;
    for (size_t round = 0; round < ROUNDS; round++) {
        struct buffer text = {0};
        buffer_printf(&text, "allow: ");
        put_rules(&text, 1 + random_below(20), false);
        buffer_printf(&text, "deny: ");
        put_rules(&text, 1 + random_below(6), false);
        buffer_printf(&text, "secrets:\n  KEY:\n    file: /key\n    to: ");
        put_rules(&text, 3, true);
        struct policy *indexed = policy_of(buffer_string(&text));
        struct policy *flat = policy_of(buffer_string(&text));
        for (size_t i = 0; i < REQUESTS; i++) {
            struct buffer target = {0};
            struct url url;
            buffer_append(&target, slice_of(RANDOM_ITEM(origins)));
            put_path(&target, 3, false);
            struct request request =
                request_of(random_below(2) ? "GET" : "POST", buffer_string(&target), &url);
            request.has_body = !random_below(4);
            request.has_override = !random_below(20);
            flatten(flat, request.destination);
            struct decision expected = policy_decide(flat, &request);
            if (!is_same_decision(policy_decide(indexed, &request), expected))
                fail_msg("%s under %s", buffer_string(&target), buffer_string(&text));
            denied += expected.refusal == REFUSAL_DENIED;
            usable += expected.usable != 0;
            buffer_free(&target);
        }
        policy_free(indexed);
        policy_free(flat);
        buffer_free(&text);
    }
    assert_true(denied > ROUNDS && usable > ROUNDS);
}

static size_t count_visited(const struct policy *policy, const char *path)
{
    const struct rule_index *index = policy->index;
    struct path_cursor cursor = {
        .branches = &index->branches,
        .pending = {{&index->first_written->group->paths, slice_of(path), NULL}},
        .count = 1};
    size_t count = 0;
    while (path_cursor_next(&cursor))
        count++;
    return count;
}

static void a_path_visits_only_the_rules_along_it(void **state UNUSED)
{
    struct buffer text = {0};
    buffer_printf(&text, "deny:\n");
    for (int i = 0; i < 500; i++)
        buffer_printf(&text, "- a.test/repos/R%d/**\n- a.test/users/*/k%d;v\n", i, i);
    for (int i = 0; i < 500; i++)
        buffer_printf(&text, "- a.test/**/E%d\n- a.test/files/**/x/**/d%d/*\n", i, i);
    struct policy *policy = policy_of(buffer_string(&text));
    assert_int_equal(count_visited(policy, "/REPOS/r7/issues"), 1);
    assert_int_equal(count_visited(policy, "/users/someone/k7"), 1);
    assert_int_equal(count_visited(policy, "/repos/other"), 0);
    assert_int_equal(count_visited(policy, "/e7"), 1);
    assert_int_equal(count_visited(policy, "/repos/r7/issues/e7//"), 2);
    assert_int_equal(count_visited(policy, "/files/x/d7/any"), 1);
    assert_int_equal(count_visited(policy, "/files/e7/d7"), 0);
    policy_free(policy);
    buffer_free(&text);
}

static void a_segment_visits_only_the_rules_with_its_start_and_end(void **state UNUSED)
{
    struct buffer text = {0};
    buffer_printf(&text, "deny:\n");
    for (int i = 0; i < 500; i++)
        buffer_printf(&text, "- a.test/Pkg%d-*.tgz\n- a.test/*.E%d\n- a.test/**/v%d*\n", i, i, i);
    struct policy *policy = policy_of(buffer_string(&text));
    assert_int_equal(count_visited(policy, "/pKG7-1.0.TGZ"), 1);
    assert_int_equal(count_visited(policy, "/pkg7-.tgz"), 1);
    assert_int_equal(count_visited(policy, "/pkg7-1.0.zip"), 0);
    assert_int_equal(count_visited(policy, "/pkg7-1.0.e77"), 1);
    assert_int_equal(count_visited(policy, "/a/b/V123/"), 3);
    policy_free(policy);
    buffer_free(&text);
}

/* Every shape fits, on both sides of the length at which the tree stops telling them apart. */
static void a_segment_visits_each_rule_that_it_fits_once(void **state UNUSED)
{
    struct buffer text = {0};
    char path[202] = "/";
    memset(path + 1, 'a', 200);
    buffer_printf(&text, "allow:\n");
    for (int start = 0; start < 100; start += 4) {
        for (int end = 0; end < 100; end += 4)
            buffer_printf(&text, "- a.test/%.*s*%.*s\n", start, path + 1, end, path + 1);
    }
    struct policy *policy = policy_of(buffer_string(&text));
    assert_int_equal(count_visited(policy, path), 25 * 25);
    assert_int_equal(count_visited(policy, "/aaaa"), 3);
    policy_free(policy);
    buffer_free(&text);
}

/* Unlike a run of one letter, these show which bytes of a long start or end the tree has kept. */
static void a_long_start_and_end_are_found_in_any_case_and_spelling(void **state UNUSED)
{
    char lower[70];
    char upper[70];
    for (size_t i = 0; i < sizeof lower; i++) {
        lower[i] = (char)('a' + i % 26);
        upper[i] = (char)('A' + i % 26);
    }
    for (int length = 60; length < 70; length++) {
        SCOPED(buffer_free) struct buffer text = {0};
        SCOPED(buffer_free) struct buffer target = {0};
        buffer_printf(&text, "allow: a.test\ndeny: a.test/**/%%58%.*s*-*%.*sy\n", length, lower,
                      length, upper);
        buffer_printf(&target, "https://a.test/a%%2fx%.*s1-%.*s%%2559;b/", length, upper, length,
                      lower);
        struct policy *policy = policy_of(buffer_string(&text));
        struct url url;
        struct request request = request_of("GET", buffer_string(&target), &url);
        assert_int_equal(policy_decide(policy, &request).refusal, REFUSAL_DENIED);
        policy_free(policy);
    }
}

/* A starred branch waits at every level, which fills the cursor. */
static void rules_deeper_than_the_tree_still_apply(void **state UNUSED)
{
    struct buffer text = {0};
    struct buffer path = {0};
    buffer_printf(&text, "allow: a.test\ndeny:\n");
    for (int depth = 0; depth < 2 * PATH_TREE_DEPTH; depth++) {
        buffer_printf(&text, "- a.test%.*s/*/b\n", SLICE_PRINT(buffer_slice(&path)));
        buffer_printf(&path, "/a");
    }
    struct policy *policy = policy_of(buffer_string(&text));
    buffer_truncate(&text, 0);
    buffer_printf(&text, "https://a.test%s/b", buffer_string(&path));
    assert_int_equal(decide(policy, "GET", buffer_string(&text)).refusal, REFUSAL_DENIED);
    buffer_put_u8(&text, 'b');
    assert_int_equal(decide(policy, "GET", buffer_string(&text)).refusal, REFUSAL_NONE);
    policy_free(policy);
    buffer_free(&text);
    buffer_free(&path);
}

/* The same on both sides of a **, wherever it is. */
static void endings_deeper_than_the_tree_still_apply(void **state UNUSED)
{
    struct buffer path = {0};
    for (int depth = 0; depth < 3 * PATH_TREE_DEPTH; depth++)
        buffer_printf(&path, "/a");
    const char *same = buffer_string(&path);
    struct buffer text = {0};
    buffer_printf(&text, "allow: a.test\ndeny:\n");
    for (int before = 0; before <= 2 * PATH_TREE_DEPTH; before += 2) {
        buffer_printf(&text, "- a.test%.*s/*/c\n", before, same);
        for (int after = 0; after <= 2 * PATH_TREE_DEPTH; after += 2)
            buffer_printf(&text, "- a.test%.*s/**/c/*%.*s\n", before, same, after, same);
    }
    buffer_printf(&text, "- a.test/**/b%s\n", same);
    struct policy *policy = policy_of(buffer_string(&text));
    for (const char *middle = "ab"; *middle; middle++) {
        buffer_truncate(&text, 0);
        buffer_printf(&text, "https://a.test%s/%c%s", same, *middle, same);
        assert_int_equal(decide(policy, "GET", buffer_string(&text)).refusal,
                         *middle == 'b' ? REFUSAL_DENIED : REFUSAL_NONE);
    }
    policy_free(policy);
    buffer_free(&text);
    buffer_free(&path);
}

/* The tree alone, where no rule can hide the loss of another. */
static void the_tree_offers_every_pattern_that_matches(void **state UNUSED)
{
    size_t matches = 0;
    for (size_t round = 0; round < ROUNDS * REQUESTS; round++) {
        struct buffer pattern = {0};
        struct buffer path = {0};
        for (size_t count = 1 + random_below(round % 20 ? 5 : 40); count; count--) {
            const char *const *piece = RANDOM_ITEM(pieces);
            buffer_append(&pattern, slice_of(piece[0]));
            buffer_append(&path, slice_of(piece[1 + random_below(random_below(8) ? 2 : 3)]));
        }
        buffer_append(&path, random_below(4) ? SLICE("") : SLICE("//"));
        struct slice reading = buffer_slice(&pattern);
        struct rule rule = {.path.readings = &reading};
        struct path_node root = {0};
        struct table branches = {0};
        struct arena arena = {0};
        path_tree_add(&root, &branches, &arena, &rule);
        struct path_cursor cursor = {
            .branches = &branches, .pending = {{&root, buffer_slice(&path), NULL}}, .count = 1};
        if (wildcards_match(reading, buffer_slice(&path), random_below(2))) {
            matches++;
            if (path_cursor_next(&cursor) != &rule)
                fail_msg("%s against %s", buffer_string(&pattern), buffer_string(&path));
        }
        table_free(&branches);
        arena_free(&arena);
        buffer_free(&pattern);
        buffer_free(&path);
    }
    assert_true(matches > ROUNDS * 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_match_is_what_the_reference_finds),
        cmocka_unit_test(the_longest_pattern_fits_the_automaton),
        cmocka_unit_test(the_index_decides_as_a_scan_of_every_rule_does),
        cmocka_unit_test(a_path_visits_only_the_rules_along_it),
        cmocka_unit_test(a_segment_visits_only_the_rules_with_its_start_and_end),
        cmocka_unit_test(a_segment_visits_each_rule_that_it_fits_once),
        cmocka_unit_test(a_long_start_and_end_are_found_in_any_case_and_spelling),
        cmocka_unit_test(rules_deeper_than_the_tree_still_apply),
        cmocka_unit_test(endings_deeper_than_the_tree_still_apply),
        cmocka_unit_test(the_tree_offers_every_pattern_that_matches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
