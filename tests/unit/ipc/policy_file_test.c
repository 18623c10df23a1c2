#include "ipc/policy_file.h"

#include <unistd.h>

#include "lib/base/file.h"
#include "policy/capture.h"
#include "policy/graphql_policy.h"
#include "policy/limit.h"
#include "policy/rule_tunnels.h"
#include "policy/token_recipe.h"
#include "policy/upstream_proxy.h"
#include "tests/unit/support/fixture.h"

enum {
    ROUNDS = 600,
    REQUESTS = 40,
};

static struct policy *decoded_copy(const struct policy *policy)
{
    struct buffer encoded = {0};
    struct error error;
    policy_file_write(policy, SLICE("the roots"), &encoded);
    int file = memory_file("policy", buffer_slice(&encoded), &error);
    struct policy *decoded = policy_file_read(file, &error);
    REQUIRE(decoded);
    close(file);
    buffer_free(&encoded);
    return decoded;
}

static struct policy *decoded_from(const char *text)
{
    struct policy *parsed = policy_of(text);
    struct policy *decoded = decoded_copy(parsed);
    policy_free(parsed);
    return decoded;
}

static void write_random_rule(struct buffer *text)
{
    static const char *const starts[] = {"", "", "GET ", "POST,PUT ", "https://", "http://"};
    static const char *const hosts[] = {"a.test", "a.test", "*.test", "*", "a.test:81", "10.0.0.1"};
    static const char *const segments[] = {"/a", "/B", "/*", "/**", "/a%2fb", "/a;b", "/%2561"};
    static const char *const queries[] = {"", "", "", "?q=1"};
    buffer_printf(text, "'%s", RANDOM_ITEM(starts));
    buffer_append(text, slice_of(RANDOM_ITEM(hosts)));
    for (size_t count = random_below(3); count; count--)
        buffer_append(text, slice_of(RANDOM_ITEM(segments)));
    buffer_printf(text, "%s', ", RANDOM_ITEM(queries));
}

static void write_random_policy(struct buffer *text)
{
    static const char *const lists[] = {"allow: ['tcp://db.test:81', 'tls://pin.test:82', ",
                                        "allow: [", "deny: [", "ask: ["};
    static const char *const sections[] = {
        "presets: [github]\n",
        "graphql_read_only: ['a.test/a', '*.test/B/**']\n",
        "graphql_mutations: {b.test: [one], a.test: [two, three]}\n",
        "secrets: {A: {to: ['GET a.test/a/**']}, B: {to: [a.test/B, b.test], in: [path:1]}}\n",
    };
    static const char *const upstreams[] = {
        "upstream: {private: {a.test: [10.0.0.0/24], '*.test': ['fd00::/8', 10.1.0.0/16]}}\n",
        "upstream: {proxy: 'http://p.test:1', direct: [b.test], proxy_login: {file: /login}}\n",
        "",
    };
    for (size_t i = random_below(2); i < COUNT_OF(lists); i = size_max(i + 1, 2)) {
        buffer_append(text, slice_of(lists[i]));
        for (size_t count = random_below(i < 2 ? 6 : 3); count; count--)
            write_random_rule(text);
        buffer_printf(text, "]\n");
    }
    buffer_printf(text, "limits:\n");
    for (size_t count = random_below(3); count; count--) {
        buffer_printf(text, "- {rule: ");
        write_random_rule(text);
        buffer_printf(text, "requests: 5, per: %zus}\n", count);
    }
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        buffer_printf(text, "%s", random_below(2) ? sections[i] : "");
    buffer_printf(text, "%s", RANDOM_ITEM(upstreams));
}

static void write_random_url(struct buffer *text)
{
    static const char *const origins[] = {"https://a.test",
                                          "https://a.test",
                                          "http://a.test",
                                          "https://a.test:81",
                                          "http://b.test",
                                          "https://b.test",
                                          "https://10.0.0.1",
                                          "https://c.example",
                                          "https://db.test:81",
                                          "https://pin.test:82",
                                          "https://api.github.com/repos/a/b/pulls"};
    static const char *const segments[] = {"/a", "/a", "/B", "/b", "/", "/a%2fb", "/a;b", "/%2561"};
    static const char *const queries[] = {"", "", "?q=1", "?q=2"};
    buffer_append(text, slice_of(RANDOM_ITEM(origins)));
    for (size_t count = random_below(3) + 1; count; count--)
        buffer_append(text, slice_of(RANDOM_ITEM(segments)));
    buffer_append(text, slice_of(RANDOM_ITEM(queries)));
}

static void write_decision(struct decision decision, struct buffer *text)
{
    buffer_printf(text, "%d [%.*s] %s %d %d %d %d\n", decision.refusal, SLICE_PRINT(decision.rule),
                  decision.detail ? decision.detail : "-", (int)decision.bound,
                  (int)decision.usable, decision.is_learned, decision.lacks_allow);
}

/* All that a child process may ask a policy about one request. */
static void write_answers(const struct policy *policy, const struct request *request,
                          struct buffer *text)
{
    static const struct address addresses[] = {{ADDRESS_IPV4, {10, 0, 0, 1}},
                                               {ADDRESS_IPV4, {10, 0, 1, 1}},
                                               {ADDRESS_IPV4, {10, 1, 0, 1}},
                                               {ADDRESS_IPV6, {0xfd, 1}}};
    static const struct address gateway = {ADDRESS_IPV4, {127, 0, 1, 1}};
    const struct destination *destination = request->destination;
    write_decision(policy_decide(policy, request), text);
    write_decision(policy_decide_tunnel(policy, destination, SCHEME_TLS), text);
    write_decision(policy_decide_tunnel(policy, destination, SCHEME_TCP), text);
    write_decision(graphql_policy_match(policy, request), text);
    for (size_t i = 0; i < COUNT_OF(addresses); i++)
        buffer_printf(text, "%d",
                      policy_permits_address(policy, destination, &addresses[i], false));
    buffer_printf(text, " %d %d %d %d %d ", policy_names_destination(policy, destination),
                  policy_names_host(policy, destination),
                  upstream_proxy_carries(policy, destination),
                  policy->limits ? (int)limits_match(policy->limits, request) : -1,
                  policy_address_of(policy, &gateway, destination_host(destination)).bytes[3]);
    const struct slice *names = NULL;
    for (size_t i = graphql_policy_mutations(policy, destination, &names); i-- > 0;)
        buffer_printf(text, "%s ", names[i].data);
    policy_suggest(policy, request, 0, text);
}

/* Gives the number of requests for which a wider preset was suggested. */
static size_t compare_answers(const struct policy *parsed, const char *yaml)
{
    static const char *const methods[] = {"GET", "GET", "POST", "get"};
    struct policy *decoded = decoded_copy(parsed);
    size_t widened = 0;
    for (size_t i = 0; i < REQUESTS; i++) {
        struct buffer text = {0};
        struct buffer expected = {0};
        struct buffer actual = {0};
        struct url url;
        write_random_url(&text);
        struct request request = request_of(RANDOM_ITEM(methods), buffer_string(&text), &url);
        write_answers(parsed, &request, &expected);
        write_answers(decoded, &request, &actual);
        if (strcmp(buffer_string(&expected), buffer_string(&actual)) != 0)
            fail_msg("%s%s: %s, not %s", yaml, buffer_string(&text), buffer_string(&actual),
                     buffer_string(&expected));
        widened += strstr(buffer_string(&actual), "--preset github-write") != NULL;
        buffer_free(&text);
        buffer_free(&expected);
        buffer_free(&actual);
    }
    policy_free(decoded);
    return widened;
}

static void a_decoded_policy_decides_as_the_parsed_one(void **state UNUSED)
{
    size_t valid = 0;
    size_t widened = 0;
    for (size_t round = 0; round < ROUNDS; round++) {
        struct buffer text = {0};
        struct error error;
        write_random_policy(&text);
        struct policy_source source = source_of(buffer_string(&text));
        source.is_learning = random_below(6) == 0;
        struct policy *parsed = policy_parse(&source, &error);
        if (parsed) {
            valid++;
            widened += compare_answers(parsed, source.text.data);
        }
        policy_free(parsed);
        buffer_free(&text);
    }
    assert_true(valid > ROUNDS / 3 && widened > 0);
}

static void secrets_arrive_whole(void **state UNUSED)
{
    struct policy *policy = decoded_from(
        "secrets:\n"
        "  A: {to: a.test, command: [/get], ttl: 7s, in: [query:key, path:2], exclusive: false,\n"
        "      placeholder: the-placeholder-of-a}\n"
        "  B: {to: b.test, store: OTHER, users: [me]}\n"
        "  C: {to: c.test, file: /c, aws: {services: [s3, sts], regions: [eu-west-1]}}\n");
    const struct secret *a = &policy->secrets[0];
    const struct secret *b = &policy->secrets[1];
    const struct secret *c = &policy->secrets[2];
    assert_int_equal(policy->secret_count, 3);
    assert_slice(a->name, "A");
    assert_slice(a->placeholder, "the-placeholder-of-a");
    assert_true(a->source == SOURCE_COMMAND && a->ttl == 7000 && !a->exclusive && !a->file);
    assert_true(a->place_count == 2 && a->places[0].kind == PLACE_QUERY);
    assert_slice(a->places[0].name, "key");
    assert_int_equal(a->places[1].segment, 2);
    assert_true(b->exclusive && b->has_own_rules && b->user_count == 1 && !b->aws && !b->token);
    assert_int_equal(b->place_count, credential_header_count);
    assert_slice(b->store_name, "OTHER");
    assert_slice(b->users[0], "me");
    assert_string_equal(c->file, "/c");
    assert_string_equal(c->aws->services[1], "sts");
    assert_string_equal(c->aws->regions[0], "eu-west-1");
    assert_true(!c->aws->services[2] && !c->aws->regions[1]);
    policy_free(policy);
}

static void token_recipes_arrive_whole(void **state UNUSED)
{
    struct policy *policy = decoded_from(
        "secrets:\n"
        "  A: {to: a.test, oauth: {token_url: 'https://t.test/', client_id: id, scopes: [r, w],\n"
        "      audience: us, resource: [urn:a], grant: refresh_token, auth: post,\n"
        "      client_secret_file: /extra}}\n"
        "  B: {to: b.test, oauth: {token_url: 'https://t.test/', client_id: id,\n"
        "      grant: refresh_token, client_secret_store: EXTRA}}\n"
        "  C: {to: c.test, github_app: {app_id: 1, installation_id: 2, repositories: [one],\n"
        "      permissions: {issues: write}}}\n"
        "  D: {to: d.test, google: {scopes: [s], subject: me}}\n");
    const struct token_recipe *oauth = policy->secrets[0].token;
    const struct token_recipe *app = policy->secrets[2].token;
    assert_true(oauth->grant == GRANT_REFRESH_TOKEN && oauth->secret_in_body);
    assert_slice(oauth->url, "https://t.test/");
    assert_slice(oauth->client, "id");
    assert_slice(oauth->scopes, "r w");
    assert_slice(oauth->audience, "us");
    assert_slice(oauth->resources[oauth->resource_count - 1], "urn:a");
    assert_string_equal(policy->secrets[0].extra_file, "/extra");
    assert_slice(policy->secrets[1].extra_store_name, "EXTRA");
    assert_slice(app->repositories[app->repository_count - 1], "one");
    assert_slice(app->permissions[app->permission_count - 1].name, "issues");
    assert_slice(app->permissions[0].level, "write");
    assert_slice(policy->secrets[3].token->subject, "me");
    policy_free(policy);
}

static void settings_arrive_whole(void **state UNUSED)
{
    struct policy *policy = decoded_from(
        "ask: [a.test:81]\n"
        "ask_timeout: 9s\n"
        "secrets: {A: {to: a.test:81}}\n"
        "timeouts: {connect: 3s}\n"
        "limits: {rule: a.test, requests: 5, bytes_up: 6, per: 7s}\n"
        "upstream: {dns: [192.0.2.1:54], proxy: 'http://192.0.2.2:80', proxy_login: {file: /l}}\n");
    const struct limit *limit = policy->limits->items;
    const struct destination *proxy = &policy->upstream_proxy->proxy;
    assert_slice(policy->name, "p");
    assert_slice(policy->roots, "the roots");
    assert_true(policy->port_count == 1 && policy->ports[0] == 81);
    assert_true(policy->timeouts.ask == 9000 && policy->timeouts.connect == 3000);
    assert_true(limit->amounts[UNIT_REQUESTS] == 5 && limit->amounts[UNIT_BYTES] == 6);
    assert_int_equal(limit->period, 7000);
    assert_true(policy->dns_count == 1 && policy->dns->port == 54);
    assert_int_equal(policy->dns->address.bytes[3], 1);
    assert_string_equal(proxy->host, "192.0.2.2");
    assert_true(proxy->scheme == SCHEME_HTTP && proxy->port == 80 && proxy->port_was_written);
    assert_true(proxy->address.family == ADDRESS_IPV4 && proxy->address.bytes[3] == 2);
    assert_string_equal(policy->secrets[policy->upstream_proxy->login_index].file, "/l");
    assert_string_equal(policy->upstream_proxy->login->file, "/l");
    policy_free(policy);
}

static void assert_captures_are_shared(struct policy *(*make)(const char *text))
{
    struct policy *plain = make("secrets: {A: {to: a.test}}");
    struct policy *more = make("secrets: {A: {to: a.test}}\n"
                               "capture: {own: {like: oauth, from: POST a.test/t, to: a.test}}");
    size_t count = plain->capture_count;
    assert_true(count > 0 && more->capture_count == count + 1);
    assert_memory_equal(plain->captures, more->captures, count * sizeof(void *));
    policy_free(plain);

    struct url url;
    struct request request = request_of("POST", "https://a.test/token", &url);
    size_t matches = 0;
    for (size_t i = 0; i <= count; i++) {
        assert_true(more->captures[i]->number == i &&
                    more->captures[i]->is_built_in == (i < count));
        matches += capture_match(more->captures[i], &request) != 0;
    }
    assert_true(matches > 0);
    assert_slice(more->captures[count]->name, "own");
    request = request_of("POST", "https://a.test/t", &url);
    assert_int_equal(capture_match(more->captures[count], &request), CAPTURE_YES);
    policy_free(more);
}

static void policies_share_the_built_in_captures_which_outlive_them(void **state UNUSED)
{
    assert_captures_are_shared(policy_of);
    assert_captures_are_shared(decoded_from);
}

static void encode(const struct policy_source *source, struct buffer *encoded)
{
    struct error error;
    struct policy *policy = policy_parse(source, &error);
    REQUIRE(policy);
    policy_file_write(policy, (struct slice){0}, encoded);
    policy_free(policy);
}

static bool encode_alike(struct policy_source a, struct policy_source b)
{
    struct buffer first = {0};
    struct buffer second = {0};
    encode(&a, &first);
    encode(&b, &second);
    bool alike = slice_equal(buffer_slice(&first), buffer_slice(&second));
    buffer_free(&first);
    buffer_free(&second);
    return alike;
}

/* A reload keeps a policy whose encoding is the same. */
static void a_change_that_only_the_supervisor_sees_changes_the_encoding(void **state UNUSED)
{
    struct policy_source source = source_of("secrets: {A: {to: a.test, command: [~/one]}}");
    struct policy_source moved = source;
    moved.home = SLICE("/home/other");
    assert_true(encode_alike(source, source));
    assert_false(encode_alike(source, source_of("secrets: {A: {to: a.test, command: [~/two]}}")));
    assert_false(encode_alike(source, moved));
}

static void children_get_no_seed_and_no_command(void **state UNUSED)
{
    struct policy_source source =
        source_of("secrets: {A: {to: a.test, command: [/private], env: [A=private]}}");
    memcpy(source.seed, "private", strlen("private"));
    struct buffer encoded = {0};
    encode(&source, &encoded);
    assert_int_equal(slice_search(buffer_slice(&encoded), SLICE("private")),
                     buffer_length(&encoded));
    buffer_free(&encoded);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_decoded_policy_decides_as_the_parsed_one),
        cmocka_unit_test(secrets_arrive_whole),
        cmocka_unit_test(token_recipes_arrive_whole),
        cmocka_unit_test(settings_arrive_whole),
        cmocka_unit_test(policies_share_the_built_in_captures_which_outlive_them),
        cmocka_unit_test(a_change_that_only_the_supervisor_sees_changes_the_encoding),
        cmocka_unit_test(children_get_no_seed_and_no_command),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
