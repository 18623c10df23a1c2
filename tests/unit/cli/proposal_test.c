#include "cli/advice/proposal.h"
#include "tests/unit/support/fixture.h"

#include <stdlib.h>

static struct observation observation_of(const char *method, const char *host, const char *path)
{
    return (struct observation){slice_of(method), SLICE("https"), slice_of(host), 443,
                                .path = slice_of(path)};
}

static void observe(struct proposal *proposal, const char *method, const char *path)
{
    struct observation observation = observation_of(method, "a.test", path);
    proposal_add(proposal, &observation);
}

/* Frees the proposal. */
static char *yaml_of(struct proposal *proposal)
{
    struct buffer yaml = {0};
    proposal_write(proposal, &yaml);
    for (size_t i = 0; i < buffer_length(&yaml); i++) {
        char c = buffer_slice(&yaml).data[i];
        assert_true(c == '\n' || (c >= ' ' && c <= '~'));
    }
    char *text = copy_string(buffer_string(&yaml));
    buffer_free(&yaml);
    proposal_free(proposal);
    return text;
}

static void expect_yaml(struct proposal *proposal, const char *expected)
{
    char *yaml = yaml_of(proposal);
    assert_string_equal(yaml, expected);
    policy_free(policy_of(yaml));
    free(yaml);
}

#define RULE(text) "  - \"" text "\"\n"
#define LEFT_OUT "  # Left out: 1 request that would need all of \"a.test\"\n"

static void few_paths_stay_exact_and_varied_ones_fold(void **state)
{
    (void)state;
    /* In a request, # stands for each number below `count`, and $ for as many letters. */
    static const struct {
        const char *requests[3];
        int count;
        const char *rules;
    } cases[] = {
        {{"GET /", "GET /a/", "POST /a/"}, 1, RULE("GET a.test/?") RULE("GET,POST a.test/a/")},
        {{"GET /i/#"}, 2, RULE("GET a.test/i/0") RULE("GET a.test/i/1")},
        {{"GET /i/#/c"}, 3, RULE("GET a.test/i/*/c")},
        {{"GET /v#"}, 3, RULE("GET a.test/v0") RULE("GET a.test/v1") RULE("GET a.test/v2")},
        {{"GET /c/abcdef#", "GET /m/msg_01x#"}, 3, RULE("GET a.test/c/*") RULE("GET a.test/m/*")},
        {{"GET /s/$/"}, 9, RULE("GET a.test/s/*/")},
        {{"GET /h/#0", "GET /h/#f"}, 5, RULE("GET a.test/h/*")},
        {{"POST /m/a:run"}, 1, RULE("POST a.test/m/a:run")},
        {{"GET /u/#/a", "GET /u/me/b"}, 20, RULE("GET a.test/u/*/a") RULE("GET a.test/u/me/b")},
        {{"GET /i/#", "DELETE /i/7"}, 20, RULE("GET a.test/i/*") RULE("DELETE a.test/i/7")},
        {{"GET /p/@s%2f$", "GET /ping"}, 13, RULE("GET a.test/p/**") RULE("GET a.test/ping")},
        {{"GET /i/#/c", "GET /ping"}, 20000, RULE("GET a.test/i/*/c") RULE("GET a.test/ping")},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct proposal *proposal = proposal_new();
        for (int n = 0; n < 3 * cases[i].count; n++) {
            struct buffer text = {0};
            for (const char *c = cases[i].requests[n % 3]; c && *c; c++) {
                if (*c == '#')
                    buffer_printf(&text, "%d", n / 3);
                else
                    buffer_put_u8(&text, (uint8_t)(*c == '$' ? 'g' + n / 3 : *c));
            }
            struct observation observation = observation_of("", "a.test", "");
            if (slice_cut(buffer_slice(&text), ' ', &observation.method, &observation.path))
                proposal_add(proposal, &observation);
            buffer_free(&text);
        }
        char *expected = format_string("allow:\n%s", cases[i].rules);
        expect_yaml(proposal, expected);
        free(expected);
    }
}

static void a_deep_varied_tree_ends_in_a_double_star(void **state)
{
    (void)state;
    struct proposal *proposal = proposal_new();
    observe(proposal, "GET", "/r/pulls");
    for (int i = 0; i < 27; i++) {
        char *path = format_string("/r/tree/%c/%c/%c", 'x' + i % 3, 'x' + i / 3 % 3, 'x' + i / 9);
        observe(proposal, "GET", path);
        free(path);
    }
    expect_yaml(proposal, "allow:\n" RULE("GET a.test/r/pulls") RULE("GET a.test/r/tree/**"));
}

static void hostile_text_is_escaped_or_left_out(void **state)
{
    (void)state;
    static const char *const cases[][4] = {
        {"GET", "a.test", "/*/**", "allow:\n" RULE("GET a.test/%2A/%2A%2A")},
        {"GET", "a.test", "/a?b#c d", "allow:\n" RULE("GET a.test/a%3Fb%23c%20d")},
        {"GET", "a.test", "/\",'", "allow:\n" RULE("GET a.test/%22%2C%27")},
        {"GET", "a.test", "/\xe2\x80\x8f", "allow:\n" RULE("GET a.test/%E2%80%8F")},
        {"GET", "get", "/a", "allow:\n" RULE("GET https://get/a")},
        {"GET", "a.test", "/\x1b[2J", LEFT_OUT},
        {"GET", "a.test", "/a\n  - '*'", LEFT_OUT},
        {"GET", "a.test", "/a\\", LEFT_OUT},
        {"GET", "a.test", "/a/../b", LEFT_OUT},
        {"GET", "a.test", "", LEFT_OUT},
        {"OPTIONS", "a.test", "*", LEFT_OUT},
        {"WEBSOCKET", "a.test", "/a", LEFT_OUT},
        {"GET,DELETE", "a.test", "/a", LEFT_OUT},
        {"get", "a.test", "/a", LEFT_OUT},
        {"", "a.test", "/a", LEFT_OUT},
        {"GET", "*", "/a", ""},
        {"GET", "*.test", "/a", ""},
        {"GET", "a.test:22", "/a", ""},
        {"GET", "a.test\"\n  - \"b.test", "/a", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct proposal *proposal = proposal_new();
        struct observation observation = observation_of(cases[i][0], cases[i][1], cases[i][2]);
        proposal_add(proposal, &observation);
        expect_yaml(proposal, cases[i][3]);
    }

    struct proposal *proposal = proposal_new();
    char *cut_short = format_string("/%02047d", 0);
    observe(proposal, "GET", cut_short);
    expect_yaml(proposal, LEFT_OUT);
    free(cut_short);
}

static void presets_and_risks_are_named_in_comments(void **state)
{
    (void)state;
    static const struct {
        const char *method, *scheme, *host, *path, *comment;
    } cases[] = {
        {"GET", "https", "pypi.org", "/simple/six/", "--preset pypi\n"},
        {"GET", "https", "github.com", "/o/r/info/refs", "--preset github\n"},
        {"POST", "https", "github.com", "/o/r/git-receive-pack", "--preset github-write\n"},
        {"POST", "https", "api.anthropic.com", "/v1/messages", "--preset anthropic\n"},
        {"POST", "https", "dns.google", "/dns-query", "# warning: the next rule can relay"},
        {"GET", "http", "a.test", "/", "# warning: cleartext"},
        {"GET", "https", "10.0.0.1", "/", "# warning: not a public address"},
        {"GET", "http", "localhost", "/", "# warning: a rule for this port lets a sandbox reach"},
        {"GET", "https", "127.0.0.1", "/", "# warning: a rule for this port lets a sandbox reach"},
        {"", "tcp", "[::1]", "", "# warning: a rule for this port lets a sandbox reach"},
        {"", "tcp", "a.test", "", "would need all of \"tcp://a.test:443\""},
        {"POST", "https", "pypi.org", "/simple/six/", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct proposal *proposal = proposal_new();
        struct observation seen = observation_of(cases[i].method, cases[i].host, cases[i].path);
        seen.scheme = slice_of(cases[i].scheme);
        proposal_add(proposal, &seen);
        char *yaml = yaml_of(proposal);
        if (cases[i].comment ? !strstr(yaml, cases[i].comment) : strchr(yaml, '#') != NULL)
            fail_msg("%s", yaml);
        free(yaml);
    }
}

static void hosts_beyond_the_limit_are_dropped_and_counted(void **state)
{
    (void)state;
    struct proposal *proposal = proposal_new();
    for (int i = 0; i < PROPOSAL_USE_LIMIT + 7; i++) {
        char *host = format_string("h%d.test", i);
        struct observation observation = observation_of("GET", host, "/a");
        proposal_add(proposal, &observation);
        free(host);
    }
    char *yaml = yaml_of(proposal);
    struct policy *policy = policy_of(yaml);
    assert_int_equal(policy->allow_count, PROPOSAL_USE_LIMIT);
    assert_non_null(strstr(yaml, "hosts were dropped. Requests left out: 7\n"));
    assert_null(strchr(yaml, '*'));
    policy_free(policy);
    free(yaml);
}

static struct observation random_observation(struct arena *arena, size_t variety)
{
    static const char *const methods[] = {"GET", "GET", "GET", "GET", "HEAD", "POST"};
    static const char *const hosts[] = {"a.test", "a.test", "a.test", "b.a.test", "[2600::1]"};
    static const char *const pieces[] = {
        "/", "/a", "/b", "/1",  "/22", "/3.0", "/c",  "/d", "/e",    "/f",       "/g", "/h", "/i",
        "*", "**", ";x", "%2f", "%3B", "%25",  "%2A", "\"", "%252F", "\xc3\xa9", ",",  ":",  "/.x"};
    struct buffer path = {0};
    buffer_put_u8(&path, '/');
    for (size_t i = random_below(random_below(8) ? 5 : 40); i > 0; i--)
        buffer_append(&path, slice_of(pieces[random_below(size_min(variety, COUNT_OF(pieces)))]));
    struct observation observation = observation_of(RANDOM_ITEM(methods), RANDOM_ITEM(hosts),
                                                    arena_copy(arena, buffer_slice(&path)).data);
    observation.has_body = random_below(8) == 0;
    observation.is_websocket = slice_is(observation.method, "GET") && random_below(8) == 0;
    buffer_free(&path);
    return observation;
}

static enum refusal replay(const struct policy *policy, const struct observation *observation)
{
    struct destination destination;
    assert_int_equal(destination_parse(SCHEME_HTTPS, observation->host, &destination), 0);
    struct request request = {&destination, observation->method, observation->path,
                              observation->has_body, .is_websocket = observation->is_websocket};
    return policy_decide(policy, &request).refusal;
}

static void rules_allow_what_was_observed_and_no_other_host_or_method(void **state)
{
    (void)state;
    struct policy *any_path = policy_of("allow: ['*/**']");
    for (size_t round = 0; round < 60; round++) {
        struct arena arena = {0};
        size_t count = 1 + random_below(round % 10 ? 80 : 3000);
        struct observation *seen = arena_array(&arena, count, sizeof *seen);
        struct proposal *proposal = proposal_new();
        for (size_t i = 0; i < count; i++) {
            seen[i] = random_observation(&arena, 4 + round);
            proposal_add(proposal, &seen[i]);
        }
        char *yaml = yaml_of(proposal);
        struct policy *policy = policy_of(yaml);
        for (size_t i = 0; i < count; i++) {
            struct observation other_host = seen[i];
            struct observation other_method = seen[i];
            other_host.host = SLICE("c.a.test");
            other_method.method = SLICE("DELETE");
            other_method.is_websocket = false;
            if (replay(policy, &seen[i]) && !replay(any_path, &seen[i]))
                fail_msg("%s %s is refused by %s", seen[i].method.data, seen[i].path.data, yaml);
            assert_int_equal(replay(policy, &other_host), REFUSAL_NOT_ALLOWED);
            assert_int_not_equal(replay(policy, &other_method), REFUSAL_NONE);
        }
        policy_free(policy);
        free(yaml);
        arena_free(&arena);
    }
    policy_free(any_path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(few_paths_stay_exact_and_varied_ones_fold),
        cmocka_unit_test(a_deep_varied_tree_ends_in_a_double_star),
        cmocka_unit_test(hostile_text_is_escaped_or_left_out),
        cmocka_unit_test(presets_and_risks_are_named_in_comments),
        cmocka_unit_test(hosts_beyond_the_limit_are_dropped_and_counted),
        cmocka_unit_test(rules_allow_what_was_observed_and_no_other_host_or_method),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
