/* Replies that consist of messages: WebSocket and gRPC. */
#include <sodium.h>

#include "broker/scrub/reply.h"
#include "lib/http/websocket.h"
#include "tests/unit/support/recorder.h"
#include "tests/unit/support/unit.h"

/* Lengths in the tables are octal. A half has 010 bytes, and the key 020. */
#define FRONT "sk-Test/"
#define BACK "wxyz+789"
#define KEY FRONT BACK
#define HEX_KEY "c0ffee/Test+4567" /* it begins as an escape would go on */
#define STARS "****************"

struct sample {
    struct slice sent;
    struct slice received;
    const char *fault; /* a part of it; null if there is none */
};

#define SAMPLE(sent, received, fault)                                                              \
    {                                                                                              \
        SLICE_INIT(sent), SLICE_INIT(received), fault                                              \
    }

static struct scrubber *scrubber;
static struct recorder client;
static struct http_end origin;
static struct reply_scrub scrub;

static struct failure begin_with(unsigned status, struct http_field *fields, size_t count)
{
    reply_scrub_free(&scrub);
    buffer_free(&client.body);
    client = recorder_new();
    origin = (struct http_end){0};
    http_link(&origin, &client.end);
    scrub = (struct reply_scrub){.scrubber = scrubber, .client = &origin};
    struct http_head head = {.status = status,
                             .fields = {fields, count},
                             .has_body = true,
                             .length = HTTP_LENGTH_UNKNOWN,
                             .is_websocket = status == 101};
    return reply_scrub_head(&scrub, &head);
}

static void begin(unsigned status, const char *name, const char *value)
{
    struct http_field field = http_field_make(slice_of(name), slice_of(value));
    assert_int_equal(begin_with(status, &field, 1).refusal, REFUSAL_NONE);
}

/* A client takes no notice of a 101's coding, so neither may the search. */
static void begin_websocket(void)
{
    begin(101, "Content-Encoding", "gzip");
}

static void begin_grpc(void)
{
    begin(200, "content-type", "Application/gRPC+proto");
}

static struct failure deliver(struct slice data, size_t step)
{
    struct failure failure = {0};
    for (; data.length && !failure.refusal; data = slice_drop(data, step))
        failure = reply_scrub_data(&scrub, slice_take(data, step));
    return failure;
}

/* What is received is checked before the finish, which shows that it was not held back. */
static void expect(const struct sample *sample, size_t step)
{
    struct failure failure = deliver(sample->sent, step);
    assert_int_equal(buffer_length(&client.body), sample->received.length);
    assert_true(slice_equal(buffer_slice(&client.body), sample->received));
    if (!failure.refusal)
        failure = reply_scrub_finish(&scrub, &(struct http_fields){0});
    assert_int_equal(buffer_length(&client.body), sample->received.length);
    assert_int_equal(failure.refusal, sample->fault ? REFUSAL_ORIGIN_MALFORMED : REFUSAL_NONE);
    if (sample->fault)
        assert_true(slice_search(failure.detail, slice_of(sample->fault)) < failure.detail.length);
}

static void expect_at_every_step(void (*start)(void), const struct sample *samples, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t step = 1; step <= samples[i].sent.length; step++) {
            start();
            expect(&samples[i], step);
        }
    }
}

static void websocket_messages_are_scrubbed_however_they_are_split(UNUSED void **state)
{
    static const struct sample samples[] = {
        SAMPLE("\x81\002ok\x82\000\x89\000", "\x81\002ok\x82\000\x89\000", NULL),
        SAMPLE("\x82\020" KEY, "\x82\020" STARS, NULL),
        SAMPLE("\x01\010" FRONT "\x80\010" BACK, "\x81\020" STARS, NULL),
        SAMPLE("\x02\000\x00\010" FRONT "\x00\000\x00\010" BACK "\x80\000", "\x82\020" STARS, NULL),
        SAMPLE("\x01\010" FRONT "\x89\002hi\x80\010" BACK, "\x89\002hi\x81\020" STARS, NULL),
        SAMPLE("\x01\011\n" FRONT "\x80\010" BACK, "\x01\001\n\x80\020" STARS, NULL),
        SAMPLE("\x81\010" FRONT "\x81\010" BACK, "\x81\010" FRONT "\x81\010" BACK, NULL),
        SAMPLE("\x89\020" KEY "\x8a\020" KEY, "\x89\020" STARS "\x8a\020" STARS, NULL),
        SAMPLE("\x88\022\x03\xe8" KEY, "\x88\022\x03\xe8" STARS, NULL),
        SAMPLE("\x01\010" FRONT "\x88\000", "\x88\000", NULL),
    };
    expect_at_every_step(begin_websocket, samples, COUNT_OF(samples));
}

static void a_bad_websocket_frame_ends_the_reply(UNUSED void **state)
{
    static const struct sample samples[] = {
        SAMPLE("\x81\002ok\x81\x81mask!", "\x81\002ok", "masked"),
        SAMPLE("\xc1\001x", "", "reserved"),
        SAMPLE("\xa1\001x", "", "reserved"),
        SAMPLE("\x91\001x", "", "reserved"),
        SAMPLE(KEY, "", "reserved"),
        SAMPLE("\x83\000", "", "opcode"),
        SAMPLE("\x8b\000", "", "opcode"),
        SAMPLE("\x80\001x", "", "continues no message"),
        SAMPLE("\x01\010" FRONT "\x81\010" BACK, "", "inside another"),
        SAMPLE("\x09\000", "", "fragmented"),
        SAMPLE("\x89\x7e\x00\x7e", "", "too long"),
        SAMPLE("\x88\001x", "", "status code"),
        SAMPLE("\x82\x7e\x00\x7d", "", "length"),
        SAMPLE("\x82\x7f\0\0\0\0\0\0\xff\xff", "", "length"),
        SAMPLE("\x82\x7f\x7f\xff\xff\xff\xff\xff\xff\xff", "", "length"),
        SAMPLE("\x81", "", "cut short"),
        SAMPLE("\x81\020" FRONT, "\x81\020", "cut short"),
        SAMPLE("\x89\020" FRONT, "", "cut short"),
    };
    expect_at_every_step(begin_websocket, samples, COUNT_OF(samples));
}

static void a_frame_of_any_length_streams_unchanged(UNUSED void **state)
{
    static const size_t lengths[] = {125, 126, 65535, 65536, 1 << 20};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        struct buffer frame = {0};
        websocket_write_header(&frame, (struct websocket_frame){WEBSOCKET_TEXT, true, lengths[i]});
        memset(buffer_reserve(&frame, lengths[i]), 'x', lengths[i]);
        buffer_commit(&frame, lengths[i]);
        struct slice whole = buffer_slice(&frame);
        begin_websocket();
        assert_false(deliver(slice_take(whole, whole.length - 1), 4096).refusal);
        assert_in_range(whole.length - buffer_length(&client.body), 1, 1024);
        expect(&(struct sample){SLICE("x"), whole, NULL}, 1);
        buffer_free(&frame);
    }
}

static void expect_scrubbed_at_the_start(struct websocket_frame header, struct slice echo)
{
    struct buffer frame = {0};
    websocket_write_header(&frame, header);
    size_t start = buffer_length(&frame);
    buffer_append(&frame, echo);
    while (buffer_length(&frame) < start + header.length)
        buffer_put_u8(&frame, ' ');
    begin_websocket();
    assert_false(deliver(buffer_slice(&frame), 4096).refusal);
    memset(frame.data + start, '*', echo.length);
    assert_true(slice_equal(buffer_slice(&client.body), buffer_slice(&frame)));
    buffer_free(&frame);
}

static void a_length_that_reads_as_half_an_escape_hides_no_key(UNUSED void **state)
{
    static const struct websocket_frame headers[] = {
        {WEBSOCKET_TEXT, true, '%'},
        {WEBSOCKET_TEXT, true, '\\'},
        {WEBSOCKET_TEXT, true, 1 << 8 | '%'},
        {WEBSOCKET_TEXT, true, '%' << 8 | '4'},
        {WEBSOCKET_TEXT, true, '\\' << 8 | 'u'},
        {WEBSOCKET_PING, true, '%'},
        {WEBSOCKET_PING, true, '\\'},
    };
    static const char *const echoes[] = {HEX_KEY, "c0ffee%2FTest%2B4567", "c0ffee\\/Test+4567",
                                         "\\u00630ffee/Test+4567"};
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        for (size_t j = 0; j < COUNT_OF(echoes); j++)
            expect_scrubbed_at_the_start(headers[i], slice_of(echoes[j]));
    }
}

static void grpc_messages_are_scrubbed_however_they_are_split(UNUSED void **state)
{
    static const struct sample samples[] = {
        SAMPLE("\0\0\0\0\0\0\0\0\0\002ok", "\0\0\0\0\0\0\0\0\0\002ok", NULL),
        SAMPLE("\0\0\0\0\020" KEY "\x80\0\0\0\020" KEY, "\0\0\0\0\020" STARS "\x80\0\0\0\020" STARS,
               NULL),
        /* The length is the key's first letter. */
        SAMPLE("\0\0\0\0" KEY " ", "\0\0\0\0s*************** ", "cut short"),
        SAMPLE("\0\0\0\0\002ok\001\0\0\0\001x", "\0\0\0\0\002ok", "compressed"),
        SAMPLE("\x81\0\0\0\001x", "", "compressed"),
        SAMPLE(KEY, "", "unknown flags"),
        SAMPLE("\0\0\0\0\020" FRONT, "\0\0\0\0\020", "cut short"),
        SAMPLE("\0\0", "\0\0", "cut short"),
    };
    expect_at_every_step(begin_grpc, samples, COUNT_OF(samples));
}

static void a_false_grpc_length_does_not_cut_a_piece_from_a_secret(UNUSED void **state)
{
    begin_grpc();
    expect(&(struct sample)SAMPLE("\0\0\0\0\017" KEY, "\0\0\0\0\017", "unknown flags"), SIZE_MAX);
}

static void the_text_form_of_grpc_web_is_an_ordinary_body(UNUSED void **state)
{
    begin(200, "Content-Type", "application/grpc-web-text");
    expect(&(struct sample)SAMPLE("AAAA " KEY " ", "AAAA " STARS " ", NULL), 1);
}

static void compression_of_messages_is_refused_before_the_head(UNUSED void **state)
{
    struct http_field fields[] = {
        http_field_make(SLICE("sec-websocket-extensions"), SLICE("permessage-deflate")),
        http_field_make(SLICE("Content-Type"), SLICE("application/grpc")),
        http_field_make(SLICE("Content-Encoding"), SLICE("gzip")),
    };
    assert_int_equal(begin_with(101, fields, 1).refusal, REFUSAL_ORIGIN_MALFORMED);
    assert_int_equal(client.heads, 0);
    assert_int_equal(begin_with(200, fields + 1, 2).refusal, REFUSAL_ORIGIN_MALFORMED);
    assert_int_equal(client.heads, 0);
}

static void a_request_offers_no_compression_of_messages(UNUSED void **state)
{
    struct http_field fields[] = {
        http_field_make(SLICE("sec-websocket-extensions"), SLICE("permessage-deflate")),
        http_field_make(SLICE("grpc-accept-encoding"), SLICE("identity,gzip")),
        http_field_make(SLICE("Sec-WebSocket-Extensions"), SLICE("other")),
        http_field_make(SLICE("content-type"), SLICE("application/grpc")),
    };
    struct arena arena = {0};
    struct http_head head = {.fields = {fields, COUNT_OF(fields)}};
    reply_scrub_prepare_request(&(struct reply_scrub){.scrubber = scrubber}, &head, &arena);
    assert_int_equal(head.fields.count, 3);
    assert_slice(head.fields.items[0].value, "identity");
    assert_slice(head.fields.items[1].name, "content-type");
    assert_slice(head.fields.items[2].name, "Accept-Encoding");
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(websocket_messages_are_scrubbed_however_they_are_split),
        cmocka_unit_test(a_bad_websocket_frame_ends_the_reply),
        cmocka_unit_test(a_frame_of_any_length_streams_unchanged),
        cmocka_unit_test(a_length_that_reads_as_half_an_escape_hides_no_key),
        cmocka_unit_test(grpc_messages_are_scrubbed_however_they_are_split),
        cmocka_unit_test(a_false_grpc_length_does_not_cut_a_piece_from_a_secret),
        cmocka_unit_test(the_text_form_of_grpc_web_is_an_ordinary_body),
        cmocka_unit_test(compression_of_messages_is_refused_before_the_head),
        cmocka_unit_test(a_request_offers_no_compression_of_messages),
    };
    struct error error;
    REQUIRE(sodium_init() >= 0);
    static const struct scrub_value values[] = {{SLICE_INIT(KEY), 0}, {SLICE_INIT(HEX_KEY), 1}};
    scrubber = scrubber_new(values, COUNT_OF(values), &error);
    REQUIRE(scrubber);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    reply_scrub_free(&scrub);
    scrubber_free(scrubber);
    buffer_free(&client.body);
    return failures;
}
