#include "broker/scrub/reply.h"

#include <brotli/encode.h>
#include <sodium.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "tests/unit/support/recorder.h"
#include "tests/unit/support/unit.h"

#define KEY "sk-Test/0123456789+abcdefXYZ"

enum {
    GZIP = MAX_WBITS + 16,
    ZLIB = MAX_WBITS,
    BARE = -MAX_WBITS,
};

static const struct {
    const char *name;
    int window;
} codings[] = {{"gzip", GZIP}, {"identity, X-Gzip", GZIP}, {"deflate", ZLIB}, {"deflate", BARE}};

static struct scrubber *scrubber;
static struct recorder client;
static struct http_end origin;
static struct reply_scrub scrub;
static struct buffer body;

static enum refusal begin(unsigned status, const char *coding, uint64_t length)
{
    reply_scrub_free(&scrub);
    buffer_free(&client.body);
    client = recorder_new();
    origin = (struct http_end){0};
    http_link(&origin, &client.end);
    scrub = (struct reply_scrub){.scrubber = scrubber, .client = &origin};
    struct http_field field = http_field_make(SLICE("content-encoding"), slice_of(coding));
    struct http_head head = {
        .status = status, .fields = {&field, 1}, .has_body = length > 0, .length = length};
    return reply_scrub_head(&scrub, &head).refusal;
}

/* Sends `body` as a whole reply, `step` bytes at a time. */
static enum refusal deliver(const char *coding, size_t step)
{
    enum refusal refusal = begin(200, coding, HTTP_LENGTH_UNKNOWN);
    for (struct slice rest = buffer_slice(&body); rest.length && !refusal;
         rest = slice_drop(rest, step))
        refusal = reply_scrub_data(&scrub, slice_take(rest, step)).refusal;
    return refusal ? refusal : reply_scrub_finish(&scrub, &(struct http_fields){0}).refusal;
}

/* Adds a stream to `body`. */
static void put_stream(int window, int level, struct slice text, int flush, gz_header *header)
{
    z_stream zlib = {.next_in = (const Bytef *)text.data, .avail_in = (uInt)text.length};
    assert_int_equal(deflateInit2(&zlib, level, Z_DEFLATED, window, 8, Z_DEFAULT_STRATEGY), Z_OK);
    if (header)
        assert_int_equal(deflateSetHeader(&zlib, header), Z_OK);
    zlib.avail_out = (uInt)deflateBound(&zlib, text.length) + 16;
    zlib.next_out = (Bytef *)buffer_reserve(&body, zlib.avail_out);
    assert_int_equal(deflate(&zlib, flush), flush == Z_FINISH ? Z_STREAM_END : Z_OK);
    buffer_commit(&body, zlib.total_out);
    deflateEnd(&zlib);
}

static void put_member(int window, const char *text)
{
    put_stream(window, Z_BEST_SPEED, slice_of(text), Z_FINISH, NULL);
}

/* What the client can decode of what it has got is a prefix of `allowed`. */
static void expect_to_decode_at_most(int window, const char *allowed)
{
    char text[256];
    struct slice got = buffer_slice(&client.body);
    z_stream zlib = {.next_in = (const Bytef *)got.data,
                     .avail_in = (uInt)got.length,
                     .next_out = (Bytef *)text,
                     .avail_out = sizeof text};
    assert_int_equal(inflateInit2(&zlib, window), Z_OK);
    assert_int_not_equal(inflate(&zlib, Z_SYNC_FLUSH), Z_DATA_ERROR);
    assert_true(slice_starts_with(slice_of(allowed), slice_bytes(text, zlib.total_out)));
    inflateEnd(&zlib);
}

static void expect_unchanged(const char *coding, size_t step)
{
    assert_int_equal(deliver(coding, step), REFUSAL_NONE);
    assert_true(client.finished && slice_equal(buffer_slice(&client.body), buffer_slice(&body)));
}

static void expect_cut_off(const char *coding, size_t step)
{
    assert_int_equal(deliver(coding, step), REFUSAL_SECRET_ECHOED);
    assert_false(client.finished);
    assert_int_equal(scrub.hits.secrets, 1 << 2);
    assert_int_equal(scrub.hits.count, 1);
    struct slice got = buffer_slice(&client.body);
    assert_int_equal(slice_search(got, SLICE("sk-")), got.length);
}

static void a_clean_compressed_body_passes_unchanged(UNUSED void **state)
{
    for (size_t i = 0; i < COUNT_OF(codings); i++) {
        buffer_clear(&body);
        put_member(codings[i].window, "nothing but sk-Test/0123");
        if (codings[i].window == GZIP)
            put_member(GZIP, "a second member");
        buffer_append(&body, SLICE("\0\0padding"));
        for (size_t step = 1; step <= buffer_length(&body); step++)
            expect_unchanged(codings[i].name, step);
    }
}

static void no_byte_of_a_compressed_secret_can_be_decoded(UNUSED void **state)
{
    static const char *const texts[] = {"the key is " KEY " and so on", "the key is " KEY};
    for (size_t i = 0; i < 4 * COUNT_OF(codings); i++) {
        buffer_clear(&body);
        put_stream(codings[i / 4].window, (int)(i % 2), slice_of(texts[i / 2 % 2]), Z_FINISH, NULL);
        for (size_t step = 1; step <= buffer_length(&body); step++) {
            expect_cut_off(codings[i / 4].name, step);
            expect_to_decode_at_most(codings[i / 4].window, "the key is ");
        }
    }
}

static void a_secret_across_members_and_padding_is_found(UNUSED void **state)
{
    buffer_clear(&body);
    put_member(GZIP, "is sk-Test/01234");
    buffer_append(&body, SLICE("\0\0"));
    put_member(GZIP, "56789+abcdefXYZ\n");
    for (size_t step = 1; step <= buffer_length(&body); step++) {
        expect_cut_off("gzip", step);
        expect_to_decode_at_most(GZIP, "is ");
    }
}

static void a_secret_beside_the_compressed_data_is_found(UNUSED void **state)
{
    Bytef key[] = KEY;
    gz_header headers[] = {
        {.name = key}, {.comment = key}, {.extra = key, .extra_len = sizeof key - 1}, {0}};
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        buffer_clear(&body);
        put_member(GZIP, "clean\n");
        put_stream(GZIP, Z_BEST_SPEED, SLICE("clean\n"), Z_FINISH, &headers[i]);
        if (i + 1 == COUNT_OF(headers))
            buffer_append(&body, SLICE(KEY));
        for (size_t step = 1; step <= buffer_length(&body); step++)
            expect_cut_off("gzip", step);
    }
}

static void a_flushed_line_goes_out_when_it_is_released(UNUSED void **state)
{
    buffer_clear(&body);
    put_stream(GZIP, Z_BEST_SPEED, SLICE("data: one\n"), Z_SYNC_FLUSH, NULL);
    assert_int_equal(begin(200, "gzip", HTTP_LENGTH_UNKNOWN), REFUSAL_NONE);
    assert_int_equal(reply_scrub_data(&scrub, buffer_slice(&body)).refusal, REFUSAL_NONE);
    assert_true(reply_scrub_holds_lines(&scrub));
    assert_int_equal(reply_scrub_release_lines(&scrub).refusal, REFUSAL_NONE);
    assert_int_equal(buffer_length(&client.body), buffer_length(&body));
}

static void put_coded(const char *coding, struct slice text)
{
    size_t size = text.length + 1024;
    uint8_t *room = (uint8_t *)buffer_reserve(&body, size);
    if (strcmp(coding, "br") == 0)
        assert_true(BrotliEncoderCompress(2, 18, BROTLI_MODE_GENERIC, text.length,
                                          (const uint8_t *)text.data, &size, room));
    else
        size = ZSTD_compress(room, size, text.data, text.length, 1);
    buffer_commit(&body, size);
}

static void br_and_zstd_pass_unless_they_hold_a_secret(UNUSED void **state)
{
    static const char *const names[] = {"br", "zstd"};
    for (size_t i = 0; i < 2 * COUNT_OF(names); i++) {
        struct buffer text = {0};
        buffer_append(&text, i % 2 ? SLICE("is " KEY " and") : SLICE("is sk-Test/0123 and"));
        while (buffer_length(&text) < (size_t)32 * 1024)
            buffer_put_u8(&text, ' ');
        buffer_clear(&body);
        put_coded(names[i / 2], buffer_slice(&text));
        for (size_t step = 1; step <= buffer_length(&body); step++)
            (i % 2 ? expect_cut_off : expect_unchanged)(names[i / 2], step);
        buffer_free(&text);
    }
}

static void no_part_of_a_zstd_block_goes_out_before_all_of_it_is_searched(UNUSED void **state)
{
    buffer_clear(&body);
    put_coded("zstd", SLICE("is not a key                                                "));
    assert_int_equal(begin(200, "zstd", HTTP_LENGTH_UNKNOWN), REFUSAL_NONE);
    struct slice part = slice_take(buffer_slice(&body), buffer_length(&body) - 1);
    assert_int_equal(reply_scrub_data(&scrub, part).refusal, REFUSAL_NONE);
    assert_int_equal(buffer_length(&client.body), 0);
}

static void one_call_decodes_a_bounded_amount(UNUSED void **state)
{
    static const char zeros[8 * 1024 * 1024];
    static const char *const names[] = {"gzip", "br", "zstd"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        buffer_clear(&body);
        if (i == 0)
            put_stream(GZIP, Z_BEST_SPEED, slice_bytes(zeros, sizeof zeros), Z_FINISH, NULL);
        else
            put_coded(names[i], slice_bytes(zeros, sizeof zeros));
        assert_int_equal(begin(200, names[i], HTTP_LENGTH_UNKNOWN), REFUSAL_NONE);
        assert_int_equal(reply_scrub_data(&scrub, buffer_slice(&body)).refusal, REFUSAL_NONE);
        size_t turns = 0;
        for (; reply_scrub_is_busy(&scrub); turns++)
            assert_int_equal(reply_scrub_resume(&scrub).refusal, REFUSAL_NONE);
        assert_in_range(turns, 28, 40);
        assert_int_equal(reply_scrub_finish(&scrub, &(struct http_fields){0}).refusal, 0);
        assert_true(slice_equal(buffer_slice(&client.body), buffer_slice(&body)));
    }
}

static void a_large_unbroken_compressed_body_streams(UNUSED void **state)
{
    static char text[3 * 1024 * 1024];
    randombytes_buf(text, sizeof text);
    for (size_t i = 0; i < sizeof text; i++)
        text[i] = (char)('a' + (text[i] & 15));
    buffer_clear(&body);
    put_stream(GZIP, Z_BEST_SPEED, slice_bytes(text, sizeof text), Z_FINISH, NULL);
    expect_unchanged("gzip", 50000);

    memset(text, ' ', sizeof text);
    memcpy(text + sizeof text - sizeof KEY, KEY, sizeof KEY);
    buffer_clear(&body);
    put_stream(GZIP, Z_BEST_SPEED, slice_bytes(text, sizeof text), Z_FINISH, NULL);
    expect_cut_off("gzip", SIZE_MAX);
}

static void endless_empty_blocks_are_not_kept(UNUSED void **state)
{
    buffer_clear(&body);
    put_stream(BARE, Z_BEST_SPEED, SLICE("held"), Z_SYNC_FLUSH, NULL);
    while (buffer_length(&body) < (size_t)1024 * 1024)
        buffer_append(&body, SLICE("\0\0\0\xff\xff"));
    buffer_append(&body, SLICE("\1\0\0\xff\xff"));
    assert_int_equal(deliver("deflate", 4096), REFUSAL_ORIGIN_MALFORMED);
}

static void a_damaged_or_unfinished_compressed_body_fails(UNUSED void **state)
{
    buffer_clear(&body);
    buffer_append(&body, SLICE("this is not gzip\n"));
    assert_int_equal(deliver("gzip", SIZE_MAX), REFUSAL_ORIGIN_MALFORMED);
    assert_int_equal(buffer_length(&client.body), 0);

    buffer_clear(&body);
    put_stream(GZIP, Z_BEST_SPEED, SLICE("is sk-Test/01234"), Z_SYNC_FLUSH, NULL);
    assert_int_equal(deliver("gzip", 1), REFUSAL_ORIGIN_MALFORMED);
    expect_to_decode_at_most(GZIP, "is ");
}

static void a_body_that_cannot_be_read_fails_before_its_head(UNUSED void **state)
{
    static const struct {
        unsigned status;
        const char *coding;
    } cases[] = {
        {200, "compress"}, {206, "zstd"}, {200, "gzip, gzip"}, {200, "gzip;q=1"}, {206, "gzip"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(begin(cases[i].status, cases[i].coding, 9), REFUSAL_ORIGIN_MALFORMED);
        assert_int_equal(client.heads, 0);
        assert_int_equal(begin(cases[i].status, cases[i].coding, 0), REFUSAL_NONE);
    }
}

static void the_end_of_a_body_of_known_length_is_not_held_back(UNUSED void **state)
{
    assert_int_equal(begin(200, "identity", 2), REFUSAL_NONE);
    assert_int_equal(reply_scrub_data(&scrub, SLICE("ok")).refusal, REFUSAL_NONE);
    assert_slice(buffer_slice(&client.body), "ok");
    assert_null(scrub.scanner.held.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_clean_compressed_body_passes_unchanged),
        cmocka_unit_test(no_byte_of_a_compressed_secret_can_be_decoded),
        cmocka_unit_test(a_secret_across_members_and_padding_is_found),
        cmocka_unit_test(a_secret_beside_the_compressed_data_is_found),
        cmocka_unit_test(a_flushed_line_goes_out_when_it_is_released),
        cmocka_unit_test(br_and_zstd_pass_unless_they_hold_a_secret),
        cmocka_unit_test(no_part_of_a_zstd_block_goes_out_before_all_of_it_is_searched),
        cmocka_unit_test(one_call_decodes_a_bounded_amount),
        cmocka_unit_test(a_large_unbroken_compressed_body_streams),
        cmocka_unit_test(endless_empty_blocks_are_not_kept),
        cmocka_unit_test(a_damaged_or_unfinished_compressed_body_fails),
        cmocka_unit_test(a_body_that_cannot_be_read_fails_before_its_head),
        cmocka_unit_test(the_end_of_a_body_of_known_length_is_not_held_back),
    };
    struct error error;
    REQUIRE(sodium_init() >= 0);
    scrubber = scrubber_new(&(struct scrub_value){SLICE(KEY), 2}, 1, &error);
    REQUIRE(scrubber);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    reply_scrub_free(&scrub);
    scrubber_free(scrubber);
    buffer_free(&client.body);
    buffer_free(&body);
    return failures;
}
