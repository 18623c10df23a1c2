#include "lib/base/memory.h"
#include "policy/operation.h"
#include "tests/unit/support/policy_text.h"

static void expect(const char *rules, const char *const *uris, size_t count, bool is_allowed)
{
    SCOPED_STRING text = format_string("mcp: {a.test/mcp: {resources: %s}}", rules);
    struct policy *policy = policy_from_text(text);
    struct destination destination;
    assert_int_equal(destination_parse(SCHEME_HTTPS, SLICE("a.test"), &destination), REFUSAL_NONE);
    struct request request = {&destination, SLICE("POST"), .target = SLICE("/mcp")};
    for (size_t i = 0; i < count; i++) {
        struct operation operation = {OPERATION_RESOURCE, .name = slice_of(uris[i])};
        if (decision_is_final(operation_decide(policy, &request, operation)) == is_allowed)
            fail_msg("wrong about %s", uris[i]);
    }
    policy_free(policy);
}

static void no_spelling_leads_out_of_an_allowed_pattern(UNUSED void **state)
{
    const char *rules = "['file:///app/**', 'file:///text/*.md', 'file:///my%20notes/*', "
                        "'https://*.a.test/**', 'db://rows?table=*', 'note:*']";
    static const char *const allowed[] = {
        "file:///app/a/b.c",    "file:///app/a%20b?c#d",
        "file:///app/.env",     "file:///app/{name}",
        "file:///text/a.md",    "file:///my notes/a",
        "file:///my%20notes/a", "https://w.a.test/b",
        "db://rows?table=a",    "note:1",
    };
    static const char *const refused[] = {
        "file:///app/../etc",
        "file:///app/%2e%2E/etc",
        "file:///app/..%2fetc",
        "file:///app/%252e%252e/a",
        "file:///app/..\\etc",
        "file:///app/..%5cetc",
        "file:///app/..;/etc",
        "file:///app/..?",
        "file:///app/..#",
        "file:///app/.\t./etc",
        "file:///app/%c0%ae%c0%ae/",
        "file:///app/%u002e%u002e/",
        "file:///text/key#.md",
        "file:///text/key?.md",
        "file:///text/key%00.md",
        "file:///text/key;.md",
        "file:///text/a%2Fb.md",
        "file:///APP/a",
        "file://app/a",
        "file:///app//etc/a",
        "file:///app/%2Fetc%2Fa",
        "https://b.test#.a.test/",
        "https://b.test?.a.test/",
        "db://rows?user=a",
    };
    expect(rules, allowed, COUNT_OF(allowed), true);
    expect(rules, refused, COUNT_OF(refused), false);
}

static void no_spelling_leads_round_a_deny_pattern(UNUSED void **state)
{
    const char *rules =
        "{allow: ['*'], deny: ['file:///etc/*.pem', 'https://b.test/**', 'db://keys/**']}";
    static const char *const allowed[] = {
        "file:///etc/a.txt", "file://text/a.pem", "https://c.test:8443/a",
        "db://me@rows:1/a",  "urn:isbn:1",
    };
    static const char *const refused[] = {
        "file:///etc/a.pem",     "FILE:///ETC/a.PEM",
        "file:///%65tc/a.%70em", "file:///etc%2Fa.pem",
        "file:///etc/a.%2570em", "file:////etc//a.pem",
        "file:///etc/./a.pem",   "file:///x/../etc/a.pem",
        "file:///etc/a.pem/",    "file:///etc/a.pem?x",
        "file:///etc/a.pem#x",   "file:///etc/a.pem;x",
        "file:///etc//a;b.pem",  "file:/etc/a.pem",
        "file:etc/a.pem",        "file://localhost/etc/a.pem",
        " file:///etc/a.pem",    "file:///C|/a",
        "https://b.test:443/a",  "https://b.test./a",
        "https://me@b.test/a",   "https:b.test/a",
        "https:///b.test/a",     "https://\xef\xbd\x82.test/a",
        "https://%62.test/a",    "https://0x7f.1/a",
        "https://b.test?a",      "db://@keys/a",
        "db://keys:/a",
    };
    expect(rules, allowed, COUNT_OF(allowed), true);
    expect(rules, refused, COUNT_OF(refused), false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_spelling_leads_out_of_an_allowed_pattern),
        cmocka_unit_test(no_spelling_leads_round_a_deny_pattern),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
