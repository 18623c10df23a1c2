/* Every suggestion works when it is followed, and opens no more than it must. */
#include "filter/credential.h"
#include "policy/rule_index.h"
#include "policy/telemetry.h"
#include "tests/unit/support/fixture.h"

enum {
    POLICIES = 60,
    REQUESTS = 25, /* for each policy */
};

static const char *const preset_names[] = {
    "anthropic",        "openai",          "gemini",      "github",
    "github-write=a/b", "npm=mirror.test", "huggingface", "pypi"};
static const char *const secret_names[] = {"ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GITHUB_TOKEN",
                                           "NPM_TOKEN", "HF_TOKEN"};
static const char *const files[] = {
    "",
    "allow: ['GET own.test/a/**']\ndeny: [own.test/v1/files/**]",
    "secrets: {OWN: {to: [own.test/v1]}, TWO: {to: [POST own.test/a/*]}}",
    "secrets: {GITHUB_TOKEN: {to: [GET api.github.com/user]}}\nask: [DELETE api.github.com]",
    "allow: [api.anthropic.com/v1/files/**, new.test/v1/**]",
};
static const char *const origins[] = {
    "https://api.anthropic.com", "https://api.anthropic.com", "https://api.openai.com",
    "https://api.github.com",    "https://github.com",        "https://mirror.test",
    "https://huggingface.co",    "https://pypi.org",          "https://own.test",
    "https://own.test",          "https://own.test:8443",     "http://own.test",
    "https://new.test",          "https://10.2.0.7",          "https://192.0.2.7"};
static const char *const targets[] = {"/",
                                      "/v1/files",
                                      "/v1/files/f_1?beta=true",
                                      "/v1/messages",
                                      "/repos/c/d/pulls",
                                      "/c/d.git/git-receive-pack",
                                      "/a/*/$(x)'",
                                      "/a%2Fb//c;d",
                                      "/a/../b",
                                      "/b?_method=PUT"};
static const char *const methods[] = {"GET", "GET", "POST", "POST", "DELETE", "TRACE", "BREW"};

struct setting {
    struct policy_source source;
    struct slice presets[COUNT_OF(preset_names) + 1];
    struct slice stored[COUNT_OF(secret_names)];
};

/* A request, and the one secret whose placeholder it has in a header, if any. */
struct attempt {
    struct url url;
    struct request request;
    struct slice secret;
};

static struct policy *compile(const struct policy_source *source)
{
    struct error error;
    struct policy *policy = policy_parse(source, &error);
    if (!policy)
        fail_msg("%s", error.message);
    return policy;
}

static void choose_setting(struct setting *setting)
{
    struct policy_source *source = &setting->source;
    *source = source_of(RANDOM_ITEM(files));
    source->presets = setting->presets;
    source->stored = setting->stored;
    for (size_t i = 0; i < COUNT_OF(preset_names); i++) {
        if (random_below(2))
            setting->presets[source->preset_count++] = slice_of(preset_names[i]);
    }
    for (size_t i = 0; i < COUNT_OF(secret_names); i++) {
        if (random_below(4))
            setting->stored[source->stored_count++] = slice_of(secret_names[i]);
    }
}

static void choose_attempt(const struct policy *policy, struct arena *arena,
                           struct attempt *attempt)
{
    const char *origin = RANDOM_ITEM(origins);
    const char *text = arena_format(arena, "%s%s", origin, RANDOM_ITEM(targets));
    *attempt = (struct attempt){0};
    attempt->request = request_of(RANDOM_ITEM(methods), text, &attempt->url);
    attempt->request.has_body = !random_below(3);
    attempt->request.has_override = !random_below(12);
    attempt->request.is_websocket = slice_is(attempt->request.method, "GET") && !random_below(6);
    secret_set at_host = policy_secrets_at(policy, attempt->request.destination);
    if (at_host && random_below(4))
        attempt->secret = policy->secrets[__builtin_ctzll(at_host)].name;
    else if (policy->secret_count && !random_below(4))
        attempt->secret = policy->secrets[random_below(policy->secret_count)].name;
}

/* As the proxy finds them. */
static secret_set find_carried(const struct policy *policy, const struct attempt *attempt)
{
    const struct secret *secret = policy_diff_find_secret(policy, ~(secret_set)0, attempt->secret);
    struct http_field field =
        http_field_make(SLICE("X-Api-Key"), secret ? secret->placeholder : SLICE(""));
    struct http_head head = {.target = attempt->request.target, .fields = {&field, 1}};
    return credential_find_carried(policy, 0, &head);
}

static bool goes(const struct policy *policy, const struct attempt *attempt)
{
    const struct destination *destination = attempt->request.destination;
    struct decision decision = policy_decide(policy, &attempt->request);
    return !decision_is_final(decision) && !(find_carried(policy, attempt) & ~decision.usable) &&
           (destination->address.family == ADDRESS_NONE ||
            policy_permits_address(policy, destination, &destination->address, false));
}

static struct policy *follow(struct setting *setting, struct slice suggestion)
{
    struct policy_source source = setting->source;
    if (suggestion_is_rule(suggestion)) {
        source.allow = &suggestion;
        source.allow_count = 1;
    } else {
        setting->presets[source.preset_count++] = slice_drop(suggestion, strlen("--preset "));
    }
    return compile(&source);
}

static void expect_every_rule_kept(const struct policy *before, const struct policy *after)
{
    const struct rule *other = after->index->first_written;
    for (const struct rule *rule = before->index->first_written; rule; rule = rule->next_written) {
        while (other && !(slice_equal(other->text, rule->text) && other->secret == rule->secret))
            other = other->next_written;
        if (!other)
            fail_msg("%s is lost", rule->text.data);
    }
    assert_int_equal(after->allow_count, before->allow_count + 1);
}

static void expect_nothing_else_opened(const struct policy *before, const struct policy *after,
                                       const struct attempt *attempt, bool is_narrow)
{
    struct destination port = *attempt->request.destination;
    port.port++;
    struct attempt others[] = {*attempt, *attempt, *attempt, *attempt, *attempt};
    others[0].request.destination = &port;
    others[1].secret =
        before->secret_count ? before->secrets[before->secret_count - 1].name : SLICE("");
    others[2].request.method = SLICE("PUT");
    others[2].request.is_websocket = false;
    others[3].request.target = SLICE("/v1/files/f_1/content");
    others[4].request.target = SLICE("/v1");
    for (size_t i = 0; i < (is_narrow ? COUNT_OF(others) : 2); i++) {
        if (i != 1 || (others[1].secret.length && !slice_equal(others[1].secret, attempt->secret)))
            assert_true(!goes(after, &others[i]) || goes(before, &others[i]));
    }
}

static bool has_narrow_rule(const struct request *request)
{
    return !slice_is(request->method, "BREW") && !request->has_override &&
           !slice_is(request->target, "/a/../b") && !slice_is(request->target, "/b?_method=PUT");
}

/* Silence is right only where the narrowest rule would not work, or would widen a key's use. */
static void expect_reason_for_silence(const struct policy *policy, const struct attempt *attempt)
{
    const struct request *request = &attempt->request;
    secret_set carried = find_carried(policy, attempt);
    assert_true(request->destination->address.family != ADDRESS_NONE ||
                carried & ~policy_secrets_at(policy, request->destination) ||
                (carried && (!has_narrow_rule(request) || slice_is(request->method, "TRACE"))));
}

struct counts {
    size_t rules, bindings, presets, silences;
};

static void check(struct setting *setting, const struct policy *policy,
                  const struct attempt *attempt, struct counts *counts)
{
    const struct request *request = &attempt->request;
    struct decision decision = policy_decide(policy, request);
    secret_set carried = find_carried(policy, attempt) & ~decision.usable;
    if (decision.refusal != REFUSAL_NOT_ALLOWED && (decision_is_final(decision) || !carried))
        return;
    SCOPED(buffer_free) struct buffer suggestion = {0};
    policy_suggest(policy, request, carried, &suggestion);
    if (!buffer_length(&suggestion)) {
        expect_reason_for_silence(policy, attempt);
        counts->silences++;
        return;
    }
    struct policy *after = follow(setting, buffer_slice(&suggestion));
    if (!goes(after, attempt))
        fail_msg("%s does not allow %.*s %.*s", buffer_string(&suggestion),
                 SLICE_PRINT(request->method), SLICE_PRINT(request->target));
    if (suggestion_is_rule(buffer_slice(&suggestion))) {
        expect_every_rule_kept(policy, after);
        expect_nothing_else_opened(policy, after, attempt, has_narrow_rule(request));
        assert_true(!carried || has_narrow_rule(request));
        ++*(carried ? &counts->bindings : &counts->rules);
    } else {
        counts->presets++;
    }
    policy_free(after);
}

static void every_suggestion_works_and_opens_nothing_else(void **state UNUSED)
{
    struct counts counts = {0};
    for (size_t round = 0; round < POLICIES; round++) {
        struct setting setting;
        choose_setting(&setting);
        struct policy *policy = compile(&setting.source);
        SCOPED(arena_free) struct arena arena = {0};
        for (size_t i = 0; i < REQUESTS; i++) {
            struct attempt attempt;
            choose_attempt(policy, &arena, &attempt);
            check(&setting, policy, &attempt, &counts);
        }
        policy_free(policy);
    }
    assert_true(counts.rules > 100 && counts.bindings > 50 && counts.presets > 0 &&
                counts.silences > 50);
}

static void with_takes_a_secret_to_no_new_host(void **state UNUSED)
{
    static const char *const rules[] = {
        "new.test with KEY",       "a.test:8443 with KEY", "http://a.test with KEY",
        "*.test with KEY",         "* with KEY",           "tls://a.test with KEY",
        "a.test/x with KEY OTHER", "a.test/x with ABSENT"};
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        struct policy_source source = source_of("secrets: {KEY: {to: [a.test/v1]}}");
        struct slice rule = slice_of(rules[i]);
        source.allow = &rule;
        source.allow_count = 1;
        struct error error;
        assert_null(policy_parse(&source, &error));
        assert_non_null(strstr(error.message, "\"with\""));
    }
    struct policy *policy = policy_of("allow: [a.test/x with ABSENT]");
    assert_int_equal(decide(policy, "GET", "https://a.test/x").refusal, REFUSAL_NOT_ALLOWED);
    policy_free(policy);
}

static void telemetry_gets_no_suggestion(void **state UNUSED)
{
    struct policy *policy = policy_of("");
    SCOPED(arena_free) struct arena arena = {0};
    for (const char *const *place = telemetry_places; *place; place++) {
        struct url url;
        SCOPED(buffer_free) struct buffer suggestion = {0};
        struct request request =
            request_of("POST", arena_format(&arena, "https://%s/x?y", *place), &url);
        policy_suggest(policy, &request, 0, &suggestion);
        assert_int_equal(buffer_length(&suggestion), 0);

        request = request_of("POST", arena_format(&arena, "https://%sx/", *place), &url);
        policy_suggest(policy, &request, 0, &suggestion);
        assert_int_not_equal(buffer_length(&suggestion), 0);
    }
    policy_free(policy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_suggestion_works_and_opens_nothing_else),
        cmocka_unit_test(with_takes_a_secret_to_no_new_host),
        cmocka_unit_test(telemetry_gets_no_suggestion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
