#include "broker/request/rewrite.h"

#include "config/policy.h"
#include "lib/base/buffer.h"
#include "tests/unit/support/unit.h"

#define KEY "placeholder-of-key"
#define OTHER "placeholder-of-other"
#define FORM "application/x-www-form-urlencoded"
#define JSON "application/json"

/* KEY's value, and how each place has to spell it. */
#define VALUE "a/b+c&d=\"e\\ %?#\xc3\xa9"
#define IN_URL "a%2Fb%2Bc%26d%3D%22e%5C%20%25%3F%23%C3%A9"
#define IN_JSON "\"a/b+c&d=\\\"e\\\\ %?#\\u00e9\""

#define FOREIGN .refusal = REFUSAL_FOREIGN_CREDENTIAL
#define AMBIGUOUS .refusal = REFUSAL_AMBIGUOUS_PATH

/* With neither `result` nor `refusal`, the request has to pass unchanged. */
struct example {
    const char *text;   /* the body if there is a type, or else the target */
    const char *result; /* the same, rewritten */
    enum refusal refusal;
    const char *places;
    const char *type;
    const char *field; /* one more, as NAME:VALUE */
    const char *value;
    const char *method;
    bool shared;  /* exclusive: false */
    bool streams; /* the body is not asked for */
};

static struct policy *make_policy(const struct example *example)
{
    struct buffer text = {0};
    const char *exclusive = example->shared ? "false" : "true";
    buffer_printf(&text,
                  "version: 1\nallow: [api.example.com]\nsecrets:\n"
                  "  KEY: {to: [POST api.example.com], placeholder: " KEY ", in: [%s],"
                  " exclusive: %s}\n"
                  "  OTHER: {to: [POST api.example.com], placeholder: " OTHER ","
                  " in: ['query:other', 'json:/other'], exclusive: %s}\n",
                  example->places, exclusive, exclusive);
    struct policy_source source = {.name = SLICE("test"),
                                   .file = SLICE("test.yaml"),
                                   .text = buffer_slice(&text),
                                   .folder = SLICE("/")};
    struct error error = {0};
    struct policy *policy = policy_parse(&source, &error);
    assert_non_null(policy);
    buffer_free(&text);
    return policy;
}

static struct http_head make_head(const struct example *example, struct http_field fields[2])
{
    struct http_head head = {.method = slice_of(example->method ? example->method : "POST"),
                             .target = slice_of(example->type ? "/" : example->text),
                             .fields = {fields, 0},
                             .has_body = example->type != NULL};
    if (example->type)
        fields[head.fields.count++] =
            http_field_make(SLICE("content-type"), slice_of(example->type));
    struct slice name;
    struct slice value;
    if (slice_cut(slice_of(example->field), ':', &name, &value))
        fields[head.fields.count++] = http_field_make(name, value);
    return head;
}

static void check(const struct example *example)
{
    struct policy *policy = make_policy(example);
    struct http_field fields[2];
    struct http_head head = make_head(example, fields);
    struct destination destination;
    assert_int_equal(destination_parse(SCHEME_HTTPS, SLICE("api.example.com"), &destination), 0);
    /* Decided here, so that these tests reach the paths that a rule might refuse first. */
    struct decision decision = {.bound = 3, .usable = example->method ? 0 : 3};
    struct slice values[] = {slice_of(example->value ? example->value : VALUE), SLICE("second")};
    struct arena arena = {0};
    struct rewrite rewrite = {policy, &destination, &decision, values, &arena, 0, {0}};

    bool needed = rewrite_needs_body(&rewrite, &head);
    assert_int_equal(needed, example->type && !example->streams);
    struct slice body = slice_of(example->text);
    struct failure failure = rewrite_request(&rewrite, &head, needed ? &body : NULL);
    if (failure.refusal != example->refusal)
        fail_msg("%s: got refusal %d, expected %d", example->text, failure.refusal,
                 example->refusal);
    if (!failure.refusal) {
        const char *expected = example->result ? example->result : example->text;
        assert_slice(example->type ? body : head.target, expected);
        assert_int_equal(rewrite.swapped != 0, example->result != NULL);
    }
    arena_free(&arena);
    policy_free(policy);
}

/* `places` and `type` are for the examples that name none. */
static void check_all(const char *places, const char *type, const struct example *examples,
                      size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct example example = examples[i];
        example.places = example.places ? example.places : places;
        example.type = example.type ? example.type : type;
        check(&example);
    }
}

static void a_query_changes_only_in_the_whole_value_of_its_place(UNUSED void **state)
{
    static const struct example examples[] = {
        {"/?token=" KEY, .result = "/?token=" IN_URL},
        {"/a?x=%2f+&&token=" KEY "&y&", .result = "/a?x=%2f+&&token=" IN_URL "&y&"},
        {"/?%74oken=placeholder%2Dof%2dkey", .result = "/?%74oken=" IN_URL},
        {"/?other=" OTHER "&token=" KEY, .result = "/?other=second&token=" IN_URL},
        {"/?token=" KEY "&token=" KEY, .result = "/?token=" IN_URL "&token=" IN_URL},
        {"/?a%5Bb%5D=" KEY, .result = "/?a%5Bb%5D=" IN_URL, .places = "'query:a[b]'"},
        {.text = "/?q=" KEY "&Token=" KEY "&other=" KEY "&token=" OTHER},
        {.text = "/token=" KEY "?"},
        {.text = "/?q=1;token=" KEY},
        {.text = "/?token=&token&tokens=theirs"},
        {"/?token=" KEY "x&token=x" KEY, .shared = true},
        {"/?token=" KEY, .method = "GET"},
        {"/?token=" KEY, .places = "'form:token'"},
    };
    check_all("'query:token'", NULL, examples, COUNT_OF(examples));
}

static void another_key_in_a_query_is_refused_however_it_is_named(UNUSED void **state)
{
    static const struct example examples[] = {
        {"/?api_token=theirs", FOREIGN},
        {"/?api_token=theirs", FOREIGN, .method = "GET"},
        {"/?api_token=theirs", FOREIGN, .places = "'form:api_token'"},
        {"/?api_token=" KEY "&api_token=theirs", FOREIGN},
        {"/?api_token=" KEY "x", FOREIGN},
        {"/?q=1;api_token=theirs", FOREIGN},
        {"/?API.%74oken=theirs", FOREIGN},
        {"/?+api_token[]=theirs", FOREIGN},
        {"/?api_token%00x=theirs", FOREIGN},
        {"/?api[token=theirs", FOREIGN},
        {"/?[api_token]=theirs", FOREIGN},
        {"/?%5Bapi_token%5D[]=theirs", FOREIGN},
        {.text = "/?filter[api_token]=ordinary&[api_tokens]=ordinary"},
        {"/?key=theirs", FOREIGN},
        {"/?a[b]=theirs", FOREIGN, .places = "'query:a[b]'"},
    };
    check_all("'query:api_token'", NULL, examples, COUNT_OF(examples));
}

static void a_path_keeps_its_structure(UNUSED void **state)
{
    static const struct example examples[] = {
        {"/hooks/" KEY, .result = "/hooks/" IN_URL},
        {"/hooks/" KEY "/?a=/" KEY, .result = "/hooks/" IN_URL "/?a=/" KEY},
        {"/" KEY "/" KEY "//a%2fb", .result = "/" KEY "/" IN_URL "//a%2fb"},
        {"/hooks/placeholder%2dof-key", .result = "/hooks/" IN_URL},
        {"/" KEY, .result = "/" IN_URL, .places = "'path:1'"},
        {"/bot" KEY "/getMe", .result = "/bot" IN_URL "/getMe", .places = "'path:1'"},
        {"/hooks/bot" KEY "x", .shared = true},
        {"/hooks/" KEY, .value = "..", .refusal = REFUSAL_SECRET_UNAVAILABLE},
        {"/hooks/" KEY, .value = ".", .refusal = REFUSAL_SECRET_UNAVAILABLE},
        {.text = "/"},
        {.text = "*"},
        {.text = "/hooks/"},
        {.text = "/hooks/" OTHER},
        {"/hooks/" KEY, .method = "GET"},
        {"/hooks/" KEY "x/../y", .shared = true},
        {"//" KEY, AMBIGUOUS, .shared = true},
    };
    check_all("'path:2'", NULL, examples, COUNT_OF(examples));
}

static void another_key_in_a_path_is_refused_under_any_reading(UNUSED void **state)
{
    static const struct example examples[] = {
        {"/hooks/theirs", FOREIGN},
        {"/hooks/" KEY ";theirs", FOREIGN},
        {"/hooks/bottheirs", FOREIGN},
        {"/hooks/bottheirs" KEY, FOREIGN},
        {"/hooks/bot1:" KEY, FOREIGN},
        {"/hooks/%4" KEY, FOREIGN},
        {"/hooks//theirs", AMBIGUOUS},
        {"/hooks%2ftheirs", AMBIGUOUS},
        {"/hooks\\theirs/" KEY, AMBIGUOUS},
        {"/hooks/" KEY "/../theirs", AMBIGUOUS},
        {"/hooks/" KEY "/%2e%2E%2ftheirs", AMBIGUOUS},
        {"/hooks/" KEY "/..;/theirs", AMBIGUOUS},
        {"/docs/outside-its-rules", .method = "GET"},
    };
    check_all("'path:2'", NULL, examples, COUNT_OF(examples));
}

static void a_form_is_treated_like_a_query(UNUSED void **state)
{
    static const struct example examples[] = {
        {"a=b+c&token=" KEY "&d=%zz", .result = "a=b+c&token=" IN_URL "&d=%zz"},
        {"token=" KEY, .result = "token=" IN_URL, .type = FORM " ; charset=UTF-8"},
        {.text = "note=" KEY "&key=ordinary&other=" OTHER},
        {.text = ""},
        {"token=" KEY "&token=theirs", FOREIGN},
        {"other=theirs", FOREIGN},
        {"token=theirs", FOREIGN, .method = "PUT"},
        {"token=theirs", .shared = true},
    };
    check_all("'form:token'", FORM, examples, COUNT_OF(examples));
}

static void a_repeated_placeholder_cannot_inflate_a_body(UNUSED void **state)
{
    struct buffer body = {0};
    for (size_t i = 0; i < 65; i++)
        buffer_append(&body, SLICE("token=" KEY "&"));
    check(&(struct example){buffer_string(&body), .refusal = REFUSAL_MALFORMED,
                            .places = "'form:token'", .type = FORM});
    buffer_free(&body);
}

#define AUTH(value) "{\"auth\":{\"key\":" value "}}"
#define QUOTED "\"" KEY "\""
#define ODDITIES                                                                                   \
    "{ \"n\" : [1.10, -0, 123456789012345678901234567890],\r\n\"s\":\"\\ud800\\u0000\\\"\\\\\","

static void json_changes_only_in_the_string_at_its_pointer(UNUSED void **state)
{
    static const struct example examples[] = {
        {AUTH(QUOTED), .result = AUTH(IN_JSON)},
        {AUTH(QUOTED), .result = AUTH(IN_JSON), .type = "Application/Vnd.Api+JSON;v=1"},
        {AUTH(QUOTED), .result = AUTH(IN_JSON), .places = "'json:/auth/key', 'json:/auth/key'"},
        {AUTH("\"placeholder\\u002dof-key\""), .result = AUTH(IN_JSON)},
        {ODDITIES "\"key\":" QUOTED ",\"\\u0061uth\"\n:{\"key\": " QUOTED " }}\n",
         .result = ODDITIES "\"key\":" QUOTED ",\"\\u0061uth\"\n:{\"key\": " IN_JSON " }}\n"},
        {"{\"other\":\"" OTHER "\",\"a\":" QUOTED "}",
         .result = "{\"other\":\"second\",\"a\":" IN_JSON "}", .places = "'json:/a'"},
        {"[" QUOTED "," QUOTED "]", .result = "[" QUOTED "," IN_JSON "]", .places = "'json:/1'"},
        {"[" QUOTED "," QUOTED "]", .places = "'json:/01'"},
        {"{\"a/b\":{\"~1\":" QUOTED "}}", .result = "{\"a/b\":{\"~1\":" IN_JSON "}}",
         .places = "'json:/a~1b/~01'"},
        {AUTH(QUOTED), .value = "latin-\xe9", .refusal = REFUSAL_SECRET_UNAVAILABLE},
        {.text = AUTH("\"" OTHER "\"")},
        {.text = AUTH("null")},
        {.text = AUTH("\"\"")},
        {.text = "{\"auth\":" QUOTED "," QUOTED ":1}"},
        {.text = "{\"Auth\":{\"key\":" QUOTED "}}"},
        {.text = QUOTED},
        {AUTH(QUOTED), .method = "PUT"},
        {AUTH("\"" KEY "x\""), .shared = true},
        {AUTH("\"" KEY "\\u0000\""), .shared = true},
        {AUTH(QUOTED ",\"key\":" QUOTED), .shared = true},
        {AUTH(QUOTED) "x", .shared = true},
        /* 5 is the offset of the placeholder. */
        {"{\"a\":" QUOTED ",\"auth\":{\"key\":\"5\"}}", .shared = true},
    };
    check_all("'json:/auth/key'", JSON, examples, COUNT_OF(examples));
}

static void json_that_could_hold_another_key_is_refused(UNUSED void **state)
{
    static const struct example examples[] = {
        {AUTH("\"theirs\""), FOREIGN},
        {AUTH("\"theirs\""), FOREIGN, .method = "PUT"},
        {AUTH("12345"), FOREIGN},
        {AUTH("[\"theirs\"]"), FOREIGN},
        {AUTH("\"theirs\",\"key\":" QUOTED), FOREIGN},
        {AUTH(QUOTED ",\"KEY\":\"theirs\""), FOREIGN},
        {AUTH(QUOTED ",\"\\u212aey\":\"theirs\""), FOREIGN},
        {"{\"\\u017f\":\"theirs\"}", FOREIGN, .places = "'json:/s'"},
        {AUTH(QUOTED ",\"key\":" QUOTED), FOREIGN},
        {AUTH(QUOTED ",\"key\\u0000\":\"theirs\""), FOREIGN},
        {"[0,\"theirs\"]", FOREIGN, .places = "'json:/1'"},
        {"[{}," AUTH("\"theirs\"") "]", FOREIGN},
        {"{}" AUTH("\"theirs\""), FOREIGN},
        {"\xef\xbb\xbf" AUTH("\"theirs\""), FOREIGN},
        {"{'auth':{'key':'theirs'}}", FOREIGN},
        {"{} \"open\\", FOREIGN},
    };
    check_all("'json:/auth/key'", JSON, examples, COUNT_OF(examples));
}

static void a_body_is_held_only_if_a_place_can_be_read_in_it(UNUSED void **state)
{
    static const struct example examples[] = {
        {AUTH(QUOTED), .streams = true, .type = "text/plain"},
        {AUTH(QUOTED), .streams = true, .type = "application/jsonl"},
        {AUTH(QUOTED), .streams = true, .type = FORM},
        {AUTH(QUOTED), .streams = true, .shared = true, .method = "PUT"},
        {AUTH(QUOTED), .streams = true, .shared = true, .field = "Content-Encoding:gzip"},
        {AUTH(QUOTED), .streams = true, FOREIGN, .field = "Content-Encoding:gzip"},
        {AUTH(QUOTED), .streams = true, FOREIGN, .field = "Content-Type:text/plain"},
        {AUTH(QUOTED), .streams = true, FOREIGN, .type = "text/plain, " JSON},
        {AUTH(QUOTED), .result = AUTH(IN_JSON), .field = "Content-Encoding:identity"},
        {AUTH(QUOTED), .result = AUTH(IN_JSON), .type = JSON ";charset=\"UTF-8\""},
        {"{\"+AGE-uth\":{\"key\":\"theirs\"}}", .streams = true, FOREIGN,
         .type = JSON "; charset=utf-7"},
        {AUTH(QUOTED), .streams = true, .shared = true, .type = JSON ";charset=utf-7"},
        {AUTH(QUOTED), .streams = true, FOREIGN, .type = JSON ";charset=utf-8; CHARSET=ibm037"},
        {AUTH(QUOTED), .streams = true, FOREIGN, .type = JSON ";charset*=utf-8''utf-7"},
        {AUTH(QUOTED), .streams = true, FOREIGN, .type = JSON ";charset=\""},
    };
    check_all("'json:/auth/key'", JSON, examples, COUNT_OF(examples));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_query_changes_only_in_the_whole_value_of_its_place),
        cmocka_unit_test(another_key_in_a_query_is_refused_however_it_is_named),
        cmocka_unit_test(a_path_keeps_its_structure),
        cmocka_unit_test(another_key_in_a_path_is_refused_under_any_reading),
        cmocka_unit_test(a_form_is_treated_like_a_query),
        cmocka_unit_test(a_repeated_placeholder_cannot_inflate_a_body),
        cmocka_unit_test(json_changes_only_in_the_string_at_its_pointer),
        cmocka_unit_test(json_that_could_hold_another_key_is_refused),
        cmocka_unit_test(a_body_is_held_only_if_a_place_can_be_read_in_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
