#include "config/rule_text.h"
#include "tests/unit/support/fixture.h"

enum {
    ROUNDS = 1500,
    RULES = 6,
    REQUESTS = 20,
};

static const char *const methods[] = {"GET", "POST", "get", "BREW"};

static const char *finish(struct buffer *text, struct arena *arena)
{
    const char *copy = arena_copy(arena, buffer_slice(text)).data;
    buffer_free(text);
    return copy;
}

static const char *random_rule(struct arena *arena)
{
    static const char *const starts[] = {"", "", "GET ", "post, GET ", "HTTPS://", "http://"};
    static const char *const hosts[] = {"a.test",     "A.test.",   "*.test", "*",
                                        "a.test:443", "a.test:81", "[::A]",  "search."};
    static const char *const segments[] = {"/a", "/B", "/*", "/**", "/a*", "/a%2fb", "/a;b", "/"};
    static const char *const queries[] = {"", "", "", "", "?", "?q=1"};
    struct buffer text = {0};
    buffer_append(&text, slice_of(RANDOM_ITEM(starts)));
    buffer_append(&text, slice_of(RANDOM_ITEM(hosts)));
    for (size_t count = random_below(3); count; count--)
        buffer_append(&text, slice_of(RANDOM_ITEM(segments)));
    buffer_append(&text, slice_of(RANDOM_ITEM(queries)));
    return finish(&text, arena);
}

static const char *random_url(struct arena *arena)
{
    static const char *const origins[] = {"https://a.test", "https://a.test", "http://a.test",
                                          "https://a.test:81", "https://b.test"};
    static const char *const segments[] = {"/a",     "/a",   "/B",       "/b",   "/",
                                           "/*",     "/**",  "/a%2fb",   "/a;b", "/%61",
                                           "/%252a", "/'$(", "/\xc3\xa9"};
    static const char *const queries[] = {"", "", "?q=1", "?q=1&q=2"};
    struct buffer text = {0};
    buffer_append(&text, slice_of(RANDOM_ITEM(origins)));
    for (size_t count = 1 + random_below(3); count; count--)
        buffer_append(&text, slice_of(RANDOM_ITEM(segments)));
    buffer_append(&text, slice_of(RANDOM_ITEM(queries)));
    return finish(&text, arena);
}

/* The first `allow_count` rules allow, and the rest deny. */
static struct policy *policy_from(const char *const *rules, size_t allow_count, size_t count)
{
    struct buffer text = {0};
    buffer_printf(&text, "allow:\n");
    for (size_t i = 0; i < count; i++)
        buffer_printf(&text, "%s- '%s'\n", i == allow_count ? "deny:\n" : "", rules[i]);
    struct policy *policy = policy_of(buffer_string(&text));
    buffer_free(&text);
    return policy;
}

static void shuffle(const char **rules, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        size_t j = random_below(i + 1);
        const char *held = rules[i];
        rules[i] = rules[j];
        rules[j] = held;
    }
}

static void a_deny_rule_refuses_all_that_the_same_rule_would_allow(void **state UNUSED)
{
    size_t allowed = 0;
    for (size_t round = 0; round < ROUNDS; round++) {
        struct arena arena = {0};
        const char *rules[RULES];
        for (size_t i = 0; i < RULES - 1; i++)
            rules[i] = random_rule(&arena);
        rules[RULES - 1] = rules[0];
        struct policy *alone = policy_from(rules, 1, 1);
        struct policy *denying = policy_from(rules, RULES - 1, RULES);
        for (size_t i = 0; i < REQUESTS; i++) {
            const char *method = RANDOM_ITEM(methods);
            const char *url = random_url(&arena);
            if (decide(alone, method, url).refusal != REFUSAL_NONE)
                continue;
            allowed++;
            if (decide(denying, method, url).refusal != REFUSAL_DENIED)
                fail_msg("%s does not deny %s %s", rules[0], method, url);
        }
        policy_free(alone);
        policy_free(denying);
        arena_free(&arena);
    }
    assert_true(allowed > ROUNDS / 2);
}

static void the_order_of_rules_does_not_matter(void **state UNUSED)
{
    for (size_t round = 0; round < ROUNDS; round++) {
        struct arena arena = {0};
        const char *rules[RULES];
        for (size_t i = 0; i < RULES; i++)
            rules[i] = random_rule(&arena);
        struct policy *first = policy_from(rules, RULES - 2, RULES);
        shuffle(rules, RULES - 2);
        shuffle(&rules[RULES - 2], 2);
        struct policy *second = policy_from(rules, RULES - 2, RULES);
        for (size_t i = 0; i < REQUESTS; i++) {
            const char *method = RANDOM_ITEM(methods);
            const char *url = random_url(&arena);
            struct decision a = decide(first, method, url);
            struct decision b = decide(second, method, url);
            assert_int_equal(a.refusal, b.refusal);
            assert_true(slice_equal(a.rule, b.rule));
        }
        policy_free(first);
        policy_free(second);
        arena_free(&arena);
    }
}

static bool is_same_rule(const struct rule *a, const struct rule *b)
{
    return a->methods == b->methods && a->any_scheme == b->any_scheme && a->scheme == b->scheme &&
           a->host.kind == b->host.kind && slice_equal(a->host.name, b->host.name) &&
           a->port == b->port && rule_has_path(a) == rule_has_path(b) &&
           (!rule_has_path(a) || slice_equal(a->path.readings[0], b->path.readings[0])) &&
           slice_equal(a->query.name, b->query.name) &&
           slice_equal(a->query.value, b->query.value) && slice_equal(a->text, b->text);
}

static void canonical_text_parses_back_to_the_same_rule(void **state UNUSED)
{
    for (size_t round = 0; round < ROUNDS * REQUESTS; round++) {
        struct arena arena = {0};
        struct error error;
        enum effect effect = random_below(2) ? EFFECT_ALLOW : EFFECT_DENY;
        const char *text = random_rule(&arena);
        const struct rule *first = rule_parse(slice_of(text), effect, &arena, &error);
        const struct rule *second = first ? rule_parse(first->text, effect, &arena, &error) : NULL;
        if (!second || !is_same_rule(first, second))
            fail_msg("%s changes when it is written back", text);
        arena_free(&arena);
    }
}

static void a_suggested_rule_allows_the_request_and_no_other_path(void **state UNUSED)
{
    for (size_t round = 0; round < 2 * ROUNDS; round++) {
        struct arena arena = {0};
        struct buffer text = {0};
        struct url url;
        struct request request = request_of(RANDOM_ITEM(methods), random_url(&arena), &url);
        request.has_body = random_below(2);
        policy_suggest_rule(&request, &text);
        const char *rule = finish(&text, &arena);
        assert_null(strpbrk(rule, "*'$"));

        struct policy *suggested = policy_from(&rule, 1, 1);
        if (policy_decide(suggested, &request).refusal != REFUSAL_NONE)
            fail_msg("%s does not allow %s", rule, request.target.data);
        request.target = SLICE("/other");
        assert_int_equal(policy_decide(suggested, &request).refusal, REFUSAL_NOT_ALLOWED);
        policy_free(suggested);
        arena_free(&arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_deny_rule_refuses_all_that_the_same_rule_would_allow),
        cmocka_unit_test(the_order_of_rules_does_not_matter),
        cmocka_unit_test(canonical_text_parses_back_to_the_same_rule),
        cmocka_unit_test(a_suggested_rule_allows_the_request_and_no_other_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
