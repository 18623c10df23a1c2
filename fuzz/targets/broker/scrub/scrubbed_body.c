/*
 * A compressed or gRPC body that echoes a key. The first byte chooses the key and the kind of body.
 * At any split, a client that decodes all that it gets finds no key; compressed bytes pass
 * unchanged or not at all; and gRPC messages keep their prefixes and come out the same.
 */
#define ZLIB_CONST
#include <zlib.h>

#include "broker/scrub/reply.h"
#include "fuzz/fuzz.h"
#include "fuzz/support/echo.h"
#include "fuzz/support/pieces.h"
#include "lib/base/reader.h"

enum {
    SMALL_WINDOW = 9, /* zlib's smallest, which is the quickest to set up */
    GZIP = 16,        /* added to a window, to ask for that wrapper */
    DECODED_LIMIT = 64 * 1024,
};

static const struct kind {
    const char *name;
    const char *value;
    int wrapper;     /* for a client to decode it; 0 for gRPC */
    int compression; /* the window with which the input is compressed; 0 if it is the body itself */
} kinds[] = {
    {"Content-Type", "application/grpc", 0, 0},
    {"Content-Encoding", "gzip", MAX_WBITS + GZIP, 0},
    {"Content-Encoding", "deflate", MAX_WBITS, 0},
    {"Content-Encoding", "x-gzip", MAX_WBITS + GZIP, SMALL_WINDOW + GZIP},
    {"Content-Encoding", "identity, deflate", MAX_WBITS, SMALL_WINDOW},
    {"Content-Encoding", "deflate", MAX_WBITS, -SMALL_WINDOW},
};

struct client {
    struct http_end end;
    struct buffer received;
    enum refusal refusal;
    bool finished;
};

static void on_head(struct http_end *end, struct http_head *head)
{
    (void)end;
    PROPERTY(http_reply_is_valid(head));
}

static void on_data(struct http_end *end, struct slice data)
{
    buffer_append(&CONTAINER_OF(end, struct client, end)->received, data);
}

static void on_finish(struct http_end *end, struct http_fields *trailers)
{
    (void)trailers;
    CONTAINER_OF(end, struct client, end)->finished = true;
}

static struct client receive(const struct echo *echo, const struct kind *kind, struct slice body,
                             enum cutting cutting)
{
    static const struct http_handlers handlers = {
        .head = on_head, .data = on_data, .finish = on_finish};
    struct client client = {.end.handlers = &handlers};
    struct http_end broker = {0};
    http_link(&broker, &client.end);
    struct reply_scrub scrub = {.scrubber = echo->scrubber, .client = &broker};
    struct http_field field = http_field_make(slice_of(kind->name), slice_of(kind->value));
    struct http_head head = {
        .status = 200, .fields = {&field, 1}, .has_body = true, .length = HTTP_LENGTH_UNKNOWN};
    PROPERTY(!reply_scrub_head(&scrub, &head).refusal);

    struct pieces pieces = pieces_of(body, cutting);
    for (struct slice piece; !client.refusal && pieces_next(&pieces, &piece);)
        client.refusal = reply_scrub_data(&scrub, piece).refusal;
    if (!client.refusal)
        client.refusal = reply_scrub_finish(&scrub, &(struct http_fields){0}).refusal;
    reply_scrub_free(&scrub);
    client.end.peer = NULL;
    PROPERTY(client.finished == !client.refusal);
    PROPERTY(client.refusal || buffer_length(&client.received) == body.length);
    return client;
}

/* A zero byte ends a block, so that a key can lie across blocks. */
static struct buffer compress_text(struct slice text, int window)
{
    struct buffer body = {0};
    z_stream zlib = {0};
    REQUIRE(deflateInit2(&zlib, Z_BEST_SPEED, Z_DEFLATED, window, 1, Z_DEFAULT_STRATEGY) == Z_OK);
    for (bool is_last = false; !is_last;) {
        struct slice block;
        is_last = !slice_cut(text, '\0', &block, &text);
        size_t room = 2 * block.length + 64;
        zlib.next_in = (const unsigned char *)block.data;
        zlib.avail_in = (unsigned)block.length;
        zlib.next_out = (unsigned char *)buffer_reserve(&body, room);
        zlib.avail_out = (unsigned)room;
        REQUIRE(deflate(&zlib, is_last ? Z_FINISH : Z_SYNC_FLUSH) != Z_STREAM_ERROR);
        buffer_commit(&body, room - zlib.avail_out);
    }
    deflateEnd(&zlib);
    return body;
}

/* As a lenient client: every gzip member, bare deflate if need be, and what precedes any damage. */
static void check_decoded(const struct echo *echo, struct slice body, int window)
{
    static char decoded[DECODED_LIMIT];
    if (window == MAX_WBITS && body.length && (body.data[0] & 0x8f) != Z_DEFLATED)
        window = -MAX_WBITS;
    z_stream zlib = {.next_in = (const unsigned char *)body.data,
                     .avail_in = (unsigned)body.length,
                     .next_out = (unsigned char *)decoded,
                     .avail_out = sizeof decoded};
    REQUIRE(inflateInit2(&zlib, window) == Z_OK);
    while (inflate(&zlib, Z_SYNC_FLUSH) == Z_STREAM_END && window > MAX_WBITS)
        inflateReset(&zlib);
    inflateEnd(&zlib);
    echo_require_absent(echo, slice_bytes(decoded, sizeof decoded - zlib.avail_out));
}

static void check_messages(const struct echo *echo, struct slice body, struct slice received)
{
    while (received.length) {
        struct slice prefix = slice_take(received, 1 + sizeof(uint32_t));
        PROPERTY(slice_starts_with(body, prefix) && (prefix.data[0] & 0x7f) == 0);
        struct reader length = reader_of(slice_drop(prefix, 1));
        struct slice message = slice_take(received, prefix.length + reader_u32(&length));
        echo_require_absent(echo, message);
        received = slice_drop(received, message.length);
        body = slice_drop(body, message.length);
    }
}

static void check(const struct echo *echo, const struct kind *kind, struct slice body)
{
    struct client whole = {0};
    for (enum cutting cutting = CUT_NOWHERE; cutting < CUTTING_COUNT; cutting++) {
        struct client client = receive(echo, kind, body, cutting);
        struct slice received = buffer_slice(&client.received);
        if (kind->wrapper) {
            PROPERTY(slice_starts_with(body, received));
            PROPERTY(!kind->compression || client.refusal != REFUSAL_ORIGIN_MALFORMED);
            if (received.length > buffer_length(&whole.received))
                check_decoded(echo, received, kind->wrapper);
        } else {
            check_messages(echo, body, received);
        }
        if (cutting == CUT_NOWHERE) {
            whole = client;
            continue;
        }
        PROPERTY(kind->wrapper || client.refusal == whole.refusal);
        PROPERTY(client.refusal || whole.refusal ||
                 slice_equal(received, buffer_slice(&whole.received)));
        buffer_free(&client.received);
    }
    buffer_free(&whole.received);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    struct echo echo = echo_choose(data[0]);
    const struct kind *kind = &kinds[data[0] / ECHO_KEY_COUNT % COUNT_OF(kinds)];
    struct buffer text = echo_expand(&echo, fuzz_input(data + 1, size - 1));
    struct buffer compressed = {0};
    if (kind->compression)
        compressed = compress_text(buffer_slice(&text), kind->compression);
    check(&echo, kind, buffer_slice(kind->compression ? &compressed : &text));
    buffer_free(&compressed);
    buffer_free(&text);
    return 0;
}
