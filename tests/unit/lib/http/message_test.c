#include "lib/http/message.h"

#include "tests/unit/support/unit.h"

#define UNKNOWN HTTP_LENGTH_UNKNOWN

static struct http_head request_with(struct http_field *fields, size_t count)
{
    return (struct http_head){.method = SLICE("GET"),
                              .authority = SLICE("h"),
                              .target = SLICE("/"),
                              .fields = {fields, count}};
}

static void knows_field_names_in_any_case(UNUSED void **state)
{
    static const char *const names[] = {
        [FIELD_OTHER] = ("Hos Hosts Trailer Content_Length X-Api-Key X0Rewrite-URL X-Rewrite-U.L "
                         "Proxy-Authentication-Infos"),
        [FIELD_HOST] = "hOST",
        [FIELD_CONTENT_LENGTH] = "Content-Length",
        [FIELD_TRANSFER_ENCODING] = "Transfer-Encoding",
        [FIELD_CONNECTION] = "Connection",
        [FIELD_HOP_BY_HOP] = ("TE Upgrade Alt-Svc Keep-Alive HTTP2-Settings Proxy-Connection "
                              "Proxy-Authenticate Proxy-Authorization Proxy-Authentication-Info"),
        [FIELD_OVERRIDE] = ("X-HTTP-Method X_HTTP_Method-Override X-Method-Override X-Rewrite-URL "
                            "X-Original-URL X-Original-URI X-Original-Method X-Override-URL "
                            "X-Forwarded-URI X-Forwarded-Method X.HTTP.Method~Override"),
        [FIELD_EXPECT] = "Expect",
        [FIELD_AUTHORIZATION] = "AUTHORIZATION",
        [FIELD_COOKIE] = "Cookie",
        [FIELD_SET_COOKIE] = "Set-Cookie",
    };
    for (size_t kind = 0; kind < COUNT_OF(names); kind++) {
        struct slice rest = slice_of(names[kind]);
        for (struct slice name; slice_next(&rest, ' ', &name);)
            assert_int_equal(http_field_make(name, SLICE("")).kind, kind);
    }
}

static void a_copy_outlives_its_original_and_can_be_edited(UNUSED void **state)
{
    char text[] = "Cookie";
    struct slice word = slice_of(text);
    struct http_field fields[] = {http_field_make(word, word), http_field_make(SLICE("A"), word),
                                  http_field_make(word, word), http_field_make(SLICE("B"), word)};
    struct http_head head = {word, word, word, 0, word, {fields, 4}, true, 3, false, false, false};
    struct arena arena = {0};
    struct http_head copy = http_head_copy(&head, &arena);
    text[0] = '!';
    struct slice copied[] = {copy.method,
                             copy.authority,
                             copy.target,
                             copy.reason,
                             copy.fields.items[0].name,
                             copy.fields.items[3].value};
    for (size_t i = 0; i < COUNT_OF(copied); i++)
        assert_slice(copied[i], "Cookie");

    http_fields_remove(&copy.fields, FIELD_COOKIE);
    assert_int_equal(copy.fields.count, 2);
    assert_slice(copy.fields.items[1].name, "B");
    assert_null(http_fields_find(&copy.fields, FIELD_COOKIE));
    assert_ptr_equal(http_fields_find(&head.fields, FIELD_COOKIE), fields);
    arena_free(&arena);
}

static void a_request_line_cannot_hide_another(UNUSED void **state)
{
    static const struct {
        const char *method, *target, *authority;
        bool valid;
    } cases[] = {
        {"GET", "/a?[]|", "h:1", true}, {"OPTIONS", "*", "h", true},
        {"", "/", "h", false},          {"GET /", "/", "h", false},
        {"CONNECT", "/", "h", false},   {"connect", "/", "h", false},
        {"GET", "", "h", false},        {"GET", "http://x/", "h", false},
        {"GET", "/a b", "h", false},    {"GET", "/\r\n", "h", false},
        {"GET", "/\x85", "h", false},   {"GET", "/", "h\r\nA: b", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct http_head head = {.method = slice_of(cases[i].method),
                                 .target = slice_of(cases[i].target),
                                 .authority = slice_of(cases[i].authority)};
        assert_int_equal(http_request_is_valid(&head), cases[i].valid);
    }
    assert_false(http_reply_is_valid(&(struct http_head){.status = 200, .reason = SLICE("a\nb")}));
}

static void bad_fields_are_invalid_everywhere(UNUSED void **state)
{
    struct http_field cases[] = {
        http_field_make(SLICE(""), SLICE("b")),
        http_field_make(SLICE("a:"), SLICE("b")),
        http_field_make(SLICE("a\0"), SLICE("b")),
        http_field_make(SLICE("a"), SLICE("b\r\nc: d")),
        http_field_make(SLICE("a"), SLICE("b\0")),
        http_field_make(SLICE("a"), SLICE(" b")),
        http_field_make(SLICE("Connection"), SLICE("close")),
        http_field_make(SLICE("Upgrade"), SLICE("h2c")),
        http_field_make(SLICE("Transfer-Encoding"), SLICE("chunked")),
        {SLICE("Content-Length"), SLICE("1"), FIELD_OTHER},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct http_head head = request_with(&cases[i], 1);
        assert_false(http_request_is_valid(&head));
        assert_false(http_trailers_are_valid(&head.fields));
        head.status = 200;
        assert_false(http_reply_is_valid(&head));
    }
}

static void fields_are_limited_in_number_and_size(UNUSED void **state)
{
    static char long_name[HTTP_HEAD_LIMIT / 2 + 1];
    static struct http_field fields[HTTP_FIELD_LIMIT + 1];
    static const struct {
        const char *name;
        size_t most;
    } cases[] = {{"Host", 1}, {"Content-Length", 1}, {"a", HTTP_FIELD_LIMIT}, {long_name, 1}};
    memset(long_name, 'a', sizeof long_name - 1);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (size_t at = 0; at <= cases[i].most; at++)
            fields[at] = http_field_make(slice_of(cases[i].name), SLICE("0"));
        struct http_head head = request_with(fields, cases[i].most);
        assert_true(http_request_is_valid(&head));
        head.fields.count++;
        assert_false(http_request_is_valid(&head));
    }
}

static void framing_must_agree_with_the_status(UNUSED void **state)
{
    static const struct {
        unsigned status;
        bool has_body;
        uint64_t length;
        bool valid;
    } cases[] = {
        {0, true, UNKNOWN, true},    {0, false, UNKNOWN, true},     {0, false, 1, false},
        {0, true, 0, false},         {0, true, UNKNOWN - 1, false}, {200, false, 1, true},
        {200, true, 0, false},       {304, false, 1, true},         {304, true, 1, false},
        {204, false, 0, false},      {204, true, UNKNOWN, false},   {100, true, UNKNOWN, false},
        {100, false, UNKNOWN, true}, {101, false, UNKNOWN, false},  {99, false, UNKNOWN, false},
        {600, false, 0, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct http_head head = request_with(NULL, 0);
        head.status = cases[i].status;
        head.has_body = cases[i].has_body;
        head.length = cases[i].length;
        assert_int_equal(http_request_is_valid(&head), cases[i].valid && !head.status);
        assert_int_equal(http_reply_is_valid(&head), cases[i].valid && head.status);
    }
}

static void only_idempotent_methods_may_be_repeated(UNUSED void **state)
{
    assert_true(http_is_idempotent(SLICE("PUT")));
    assert_false(http_is_idempotent(SLICE("POST")));
    assert_false(http_is_idempotent(SLICE("get")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(knows_field_names_in_any_case),
        cmocka_unit_test(a_copy_outlives_its_original_and_can_be_edited),
        cmocka_unit_test(a_request_line_cannot_hide_another),
        cmocka_unit_test(bad_fields_are_invalid_everywhere),
        cmocka_unit_test(fields_are_limited_in_number_and_size),
        cmocka_unit_test(framing_must_agree_with_the_status),
        cmocka_unit_test(only_idempotent_methods_may_be_repeated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
