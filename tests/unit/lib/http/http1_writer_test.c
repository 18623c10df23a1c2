#include "lib/http/http1_writer.h"

#include "tests/unit/lib/http/transcript.h"
#include "tests/unit/support/unit.h"

#define UNKNOWN HTTP_LENGTH_UNKNOWN
#define REQUEST(name)                                                                              \
    .method = SLICE_INIT(name), .target = SLICE_INIT("/"), .authority = SLICE_INIT("h")

static void writes_heads_with_new_framing(UNUSED void **state)
{
    static struct http_field markers[] = {
        {SLICE_INIT("content-LENGTH"), SLICE_INIT("stale"), FIELD_CONTENT_LENGTH},
        {SLICE_INIT("a"), SLICE_INIT("b"), FIELD_OTHER},
        {SLICE_INIT("hOST"), SLICE_INIT("stale"), FIELD_HOST},
    };
    static const struct {
        struct http_head head;
        enum http1_framing framing;
        enum http1_connection connection;
        const char *text;
    } cases[] = {
        {{REQUEST("GET"), .length = UNKNOWN}, .text = "GET / HTTP/1.1\r\nHost: h\r\n\r\n"},
        {{REQUEST("POST"), .length = 0},
         .text = "POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 0\r\n\r\n"},
        {{REQUEST("PUT"), .fields = {markers, 3}, .length = 7},
         .text = "PUT / HTTP/1.1\r\ncontent-LENGTH: 7\r\na: b\r\nhOST: h\r\n\r\n"},
        {{REQUEST("PUT"), .fields = {markers, 2}, .length = UNKNOWN},
         HTTP1_CHUNKED,
         .text = "PUT / HTTP/1.1\r\nHost: h\r\na: b\r\nTransfer-Encoding: chunked\r\n\r\n"},
        {{.status = 100, .reason = SLICE_INIT("Go"), .length = UNKNOWN},
         .text = "HTTP/1.1 100 Continue\r\n\r\n"},
        {{.status = 204, .fields = {markers, 1}, .length = UNKNOWN},
         .connection = HTTP1_CLOSE,
         .text = "HTTP/1.1 204 \r\nConnection: close\r\n\r\n"},
        {{.status = 200, .reason = SLICE_INIT("OK"), .length = 5},
         .connection = HTTP1_PERSIST_1_0,
         .text = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: keep-alive\r\n\r\n"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer output = {0};
        http1_write_head(&output, &cases[i].head, cases[i].framing, cases[i].connection);
        assert_string_equal(buffer_string(&output), cases[i].text);
        buffer_free(&output);
    }
}

static void only_the_end_ends_a_chunked_body(UNUSED void **state)
{
    struct buffer output = {0};
    http1_write_data(&output, HTTP1_CHUNKED, SLICE(""));
    http1_write_data(&output, HTTP1_CHUNKED, SLICE("abcdefghijklmnopqrstuvwxyz"));
    http1_write_end(&output, HTTP1_CHUNKED, NULL);
    assert_string_equal(buffer_string(&output), "1a\r\nabcdefghijklmnopqrstuvwxyz\r\n0\r\n\r\n");
    buffer_free(&output);
}

static struct slice random_text(uint64_t *seed, struct slice alphabet, struct arena *arena)
{
    size_t length = 1 + seeded_below(seed, 40);
    char *text = arena_array(arena, length, 1);
    for (size_t i = 0; i < length; i++)
        text[i] = alphabet.data[seeded_below(seed, alphabet.length)];
    return slice_bytes(text, length);
}

/* Also adds them to `expected`, as transcribe() would. */
static struct http_fields random_fields(uint64_t *seed, struct arena *arena,
                                        struct buffer *expected)
{
    struct http_fields fields = {.count = seeded_below(seed, 6)};
    fields.items = arena_array(arena, fields.count, sizeof *fields.items);
    for (size_t i = 0; i < fields.count; i++) {
        struct slice name = random_text(seed, SLICE("aZ09!#$%&'*+-.^_`|~"), arena);
        struct slice value = slice_trim(random_text(seed, SLICE("a \t:,;\"\\\x80\xff"), arena));
        fields.items[i] = http_field_make(name, value);
        buffer_printf(expected, "|%.*s=%.*s", SLICE_PRINT(name), SLICE_PRINT(value));
    }
    return fields;
}

static void write_random_message(uint64_t *seed, enum reading reading, struct buffer *output,
                                 struct buffer *expected)
{
    struct arena arena = {0};
    struct slice body = random_text(seed, SLICE("0a\r\n"), &arena);
    enum http1_framing framing = seeded_below(seed, 2) ? HTTP1_CHUNKED : HTTP1_PLAIN;
    struct http_head head = {REQUEST("PUT"), .status = reading == REQUESTS ? 0 : 404,
                             .has_body = true, .length = UNKNOWN};
    buffer_append(expected, slice_of(head.status ? "[404  body" : "[PUT / @h body"));
    if (framing == HTTP1_PLAIN) {
        head.length = body.length;
        buffer_printf(expected, " length=%zu", body.length);
    }
    buffer_append(expected, slice_of(head.status ? "" : "|Host=h"));
    head.fields = random_fields(seed, &arena, expected);
    if (framing == HTTP1_PLAIN)
        buffer_printf(expected, "|Content-Length=%zu", body.length);
    buffer_printf(expected, "]%.*s[end", SLICE_PRINT(body));
    struct http_fields trailers = {0};
    if (framing == HTTP1_CHUNKED)
        trailers = random_fields(seed, &arena, expected);
    buffer_put_u8(expected, ']');

    size_t cut = seeded_below(seed, body.length);
    http1_write_head(output, &head, framing, HTTP1_PERSIST);
    http1_write_data(output, framing, slice_take(body, cut));
    http1_write_data(output, framing, slice_drop(body, cut));
    http1_write_end(output, framing, &trailers);
    arena_free(&arena);
}

static void what_is_written_is_read_back(UNUSED void **state)
{
    uint64_t seed = 2;
    for (int round = 0; round < 2000; round++) {
        enum reading reading = round % 2 ? REQUESTS : REPLIES;
        struct buffer text = {0};
        struct buffer expected = {0};
        struct buffer events = {0};
        for (int pipelined = 0; pipelined < 3; pipelined++)
            write_random_message(&seed, reading, &text, &expected);
        transcribe(&events, reading, buffer_slice(&text), 0, 1 + seeded_below(&seed, 200));
        assert_string_equal(buffer_string(&events), buffer_string(&expected));
        buffer_free(&text);
        buffer_free(&expected);
        buffer_free(&events);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writes_heads_with_new_framing),
        cmocka_unit_test(only_the_end_ends_a_chunked_body),
        cmocka_unit_test(what_is_written_is_read_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
