#include "broker/aws/signature.h"

#include <jansson.h>
#include <unistd.h>

#include "broker/aws/authorization.h"
#include "tests/unit/support/unit.h"

#define DIGEST "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define CREDENTIAL "Credential=KEY/20240229/eu-west-1/s3/aws4_request"
#define SIGNED(names) AWS_ALGORITHM " " CREDENTIAL ", SignedHeaders=" names ", Signature=" DIGEST

enum {
    FIELD_ROOM = 16
};

static void targets_take_their_canonical_form(void **state UNUSED)
{
    static const struct {
        const char *target;
        bool is_object_key;
        const char *expected;
    } cases[] = {
        {"/", false, "/\n"},
        {"/a%20b/c:d", false, "/a%2520b/c%3Ad\n"},
        {"/a%20b/c:d", true, "/a%20b/c%3Ad\n"},
        {"/%7e%c3%a9+", true, "/~%C3%A9%2B\n"},
        {"//a/./b/../c/", false, "/a/c/\n"},
        {"//a/./b/../c/", true, "//a/./b/../c/\n"},
        {"/../../a/..", false, "/\n"},
        {"/?b=2&a-b=1&a=2&a=10", false, "/\na=10&a=2&a-b=1&b=2"},
        {"/?acl&&x=a+b%2b/=", true, "/\nacl=&x=a%20b%2B%2F%3D"},
        {"/?c&b&a", true, "/\na=&b=&c="},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct http_head head = {
            .method = SLICE("GET"), .authority = SLICE("h"), .target = slice_of(cases[i].target)};
        struct aws_request request = {&head, SLICE("host"), SLICE("HASH"), cases[i].is_object_key};
        struct buffer actual = {0};
        struct buffer expected = {0};
        aws_write_canonical_request(&actual, &request);
        buffer_printf(&expected, "GET\n%s\nhost:h\n\nhost\nHASH", cases[i].expected);
        assert_string_equal(buffer_string(&actual), buffer_string(&expected));
        buffer_free(&actual);
        buffer_free(&expected);
    }
}

static void only_a_well_formed_authorization_is_read(void **state UNUSED)
{
    static const char *const malformed[] = {
        AWS_ALGORITHM,
        AWS_ALGORITHM " " CREDENTIAL,
        AWS_ALGORITHM " " CREDENTIAL "/more, SignedHeaders=host, Signature=" DIGEST,
        AWS_ALGORITHM " " CREDENTIAL ", SignedHeaders=host, Signature=abc",
        SIGNED("host") ",",
        SIGNED("host") ", " CREDENTIAL,
        SIGNED(""),
        SIGNED("Host"),
        SIGNED("host;"),
        SIGNED("host;host"),
        SIGNED("host;accept"),
        SIGNED("a b;host"),
    };
    struct aws_authorization read;
    for (size_t i = 0; i < COUNT_OF(malformed); i++) {
        if (aws_authorization_parse(slice_of(malformed[i]), &read))
            fail_msg("took %s", malformed[i]);
    }
    assert_true(aws_authorization_parse(SLICE(SIGNED("host;range")), &read));
    assert_slice(read.access_key, "KEY");
    assert_slice(read.day, "20240229");
    assert_slice(read.region, "eu-west-1");
    assert_slice(read.service, "s3");
    assert_slice(read.signed_headers, "host;range");
}

static void timestamps_follow_the_calendar(void **state UNUSED)
{
    static const struct {
        const char *text;
        int64_t seconds; /* -1 if it is no timestamp */
    } cases[] = {
        {"19700101T000000Z", 0},          {"20000301T000000Z", 951868800},
        {"20240229T235959Z", 1709251199}, {"21000301T000000Z", 4107542400},
        {"20230229T000000Z", -1},         {"20240001T000000Z", -1},
        {"20240100T000000Z", -1},         {"20241301T000000Z", -1},
        {"20240101T240000Z", -1},         {"20240101T000000", -1},
        {"2024-1-1T000000Z", -1},         {"00000101T000000Z", -1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t seconds = -1;
        assert_int_equal(aws_timestamp_parse(slice_of(cases[i].text), &seconds),
                         cases[i].seconds >= 0);
        assert_int_equal(seconds, cases[i].seconds);
    }
}

/* Not our HTTP parser, which refuses the suite's raw spaces and folded lines. Leaves the body. */
static void read_head(struct slice *text, struct http_head *head, struct arena *arena)
{
    struct slice line;
    slice_next(text, '\n', &line);
    slice_cut(line, ' ', &head->method, &line);
    head->target = slice_take(line, slice_search(line, SLICE(" HTTP/1.1")));
    head->fields.items = arena_array(arena, FIELD_ROOM, sizeof *head->fields.items);
    for (struct slice name, value; slice_next(text, '\n', &line) && line.length;) {
        while (slice_starts_with(*text, SLICE(" ")) && slice_next(text, '\n', &value))
            line.length += 1 + value.length;
        char *unfolded = arena_array(arena, line.length, 1);
        for (size_t i = 0; i < line.length; i++)
            unfolded[i] = (char)(line.data[i] == '\n' ? ' ' : line.data[i]);
        slice_cut(slice_bytes(unfolded, line.length), ':', &name, &value);
        assert_true(head->fields.count < FIELD_ROOM);
        head->fields.items[head->fields.count++] = http_field_make(name, slice_trim(value));
    }
    head->authority = http_fields_find(&head->fields, FIELD_HOST)->value;
    head->length = text->length;
}

static void assert_signed(const char *message, const char *secret_key, const char *timestamp,
                          bool is_object_key)
{
    struct arena arena = {0};
    struct http_head head = {0};
    struct slice body = slice_of(message);
    read_head(&body, &head, &arena);
    struct slice expected = http_fields_find(&head.fields, FIELD_AUTHORIZATION)->value;
    struct aws_authorization stated;
    assert_true(aws_authorization_parse(expected, &stated));

    struct buffer hash = {0};
    struct buffer actual = {0};
    aws_write_digest(&hash, body);
    struct aws_request request = {&head, stated.signed_headers, buffer_slice(&hash), is_object_key};
    struct aws_credentials credentials = {stated.access_key, slice_of(secret_key), {0}};
    aws_write_authorization(&actual, &request, &credentials, slice_of(timestamp), stated.scope);
    assert_slice(expected, buffer_string(&actual));
    buffer_free(&hash);
    buffer_free(&actual);
    arena_free(&arena);
}

static const char *text_of(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

static void assert_suite_is_signed(void)
{
    json_t *suite = json_load_file(AWS_SUITE, 0, NULL);
    assert_true(json_object_size(suite) > 0);
    for (void *at = json_object_iter(suite); at; at = json_object_iter_next(suite, at)) {
        const json_t *files = json_object_iter_value(at);
        json_t *context = json_loads(text_of(files, "context.json"), 0, NULL);
        assert_signed(text_of(files, "header-signed-request.txt"),
                      text_of(json_object_get(context, "credentials"), "secret_access_key"),
                      "20150830T123600Z", json_is_false(json_object_get(context, "normalize")));
        json_decref(context);
    }
    print_message("# %zu cases of AWS's suite\n", json_object_size(suite));
    json_decref(suite);
}

static void signatures_match_those_of_other_implementations(void **state UNUSED)
{
    /* Signed by botocore. */
    assert_signed(
        "POST /a%20b?z=1&y= HTTP/1.1\nHost:example.com\nX-Amz-Date:20240229T120000Z\n"
        "X-Note:a   b\nX-Note:c\nAuthorization:" AWS_ALGORITHM
        " Credential=KEY/20240229/eu-west-1/sts/aws4_request, "
        "SignedHeaders=host;x-amz-date;x-note, "
        "Signature=994a2d010772701e7d085f5c9a03d8749725e219f9616b3e95a7fe4649ae9daa\n\nbody",
        "secret", "20240229T120000Z", false);
    if (access(AWS_SUITE, F_OK) == 0)
        assert_suite_is_signed();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(targets_take_their_canonical_form),
        cmocka_unit_test(only_a_well_formed_authorization_is_read),
        cmocka_unit_test(timestamps_follow_the_calendar),
        cmocka_unit_test(signatures_match_those_of_other_implementations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
