#include "broker/scrub/compressed.h"

#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>

#include "broker/scrub/scanner.h"

/* The input is decoded, and forwarded, in steps of this size. */
#define STEP ((size_t)16 * 1024)
/* More than a stream needs to get past the longest secret, unless it is padded with nothing. */
#define PENDING_LIMIT ((size_t)768 * 1024)

enum {
    GZIP_FIRST_BYTE = 0x1f,      /* RFC 1952 section 2.3.1 */
    GZIP_WINDOW = MAX_WBITS + 16 /* zlib's way to ask for the gzip wrapper */
};

enum state {
    STATE_NEW,
    STATE_INFLATING,
    STATE_ENDED, /* with gzip, another member may follow */
};

/* The first `input` bytes of the body decode to `output` bytes. */
struct mark {
    uint64_t input;
    uint64_t output;
};

struct compressed {
    enum coding coding;
    enum state state;
    struct http_end *client;
    struct scrub_hits *reported;
    struct scrub_hits hits;
    struct scanner decoded;
    struct scanner verbatim; /* for gzip's name and comment, and what follows the end */
    struct buffer pending;
    uint64_t forwarded;
    struct mark now;
    struct mark waiting; /* an earlier one, whose output may not all be judged yet */
    struct arena arena;  /* all of zlib's memory */
    z_stream zlib;
    gz_header header;
    char output[32 * 1024];
};

/* zlib's window holds decoded text, so its memory comes from an arena, which is wiped. */
static void *zlib_allocate(void *arena, unsigned count, unsigned size)
{
    return arena_array(arena, count, size);
}

static void zlib_free(void *arena, void *memory)
{
    (void)arena;
    (void)memory;
}

struct compressed *compressed_new(enum coding coding, const struct scrubber *scrubber,
                                  struct scrub_hits *hits, struct http_end *client)
{
    REQUIRE(coding == CODING_GZIP || coding == CODING_DEFLATE);
    struct compressed *body = allocate(sizeof *body);
    body->coding = coding;
    body->client = client;
    body->reported = hits;
    body->decoded = (struct scanner){.scrubber = scrubber, .hits = &body->hits};
    body->verbatim = body->decoded;
    body->zlib = (z_stream){.zalloc = zlib_allocate, .zfree = zlib_free, .opaque = &body->arena};
    return body;
}

/* RFC 1950 section 2.2. As bare deflate, such a byte would have a padding bit set. */
static int choose_window(enum coding coding, char first)
{
    if (coding == CODING_GZIP)
        return GZIP_WINDOW;
    return (first & 0x8f) == Z_DEFLATED ? MAX_WBITS : -MAX_WBITS;
}

static void begin_member(struct compressed *body, char first)
{
    int status = body->state == STATE_NEW
                     ? inflateInit2(&body->zlib, choose_window(body->coding, first))
                     : inflateReset(&body->zlib);
    if (status == Z_OK && body->coding == CODING_GZIP)
        status = inflateGetHeader(&body->zlib, &body->header);
    REQUIRE(status == Z_OK);
    body->state = STATE_INFLATING;
}

/* Consumes all of `input`, or as far as the end of the member. False if it is damaged. */
static bool inflate_member(struct compressed *body, struct slice *input)
{
    z_stream *zlib = &body->zlib;
    zlib->next_in = (const unsigned char *)input->data;
    zlib->avail_in = (unsigned)input->length;
    int status;
    do {
        zlib->next_out = (unsigned char *)body->output;
        zlib->avail_out = sizeof body->output;
        status = inflate(zlib, Z_SYNC_FLUSH);
        size_t count = sizeof body->output - zlib->avail_out;
        body->now.output += count;
        scanner_write(&body->decoded, slice_bytes(body->output, count));
    } while (status == Z_OK && (zlib->avail_in > 0 || zlib->avail_out == 0));
    *input = slice_drop(*input, input->length - zlib->avail_in);
    if (status == Z_STREAM_END)
        body->state = STATE_ENDED;
    return status == Z_OK || status == Z_STREAM_END || (status == Z_BUF_ERROR && !input->length);
}

static bool decode(struct compressed *body, struct slice input)
{
    while (input.length) {
        if (body->state == STATE_ENDED) {
            /* Some clients look for a member beyond padding. */
            input = slice_drop(input, slice_find(input, GZIP_FIRST_BYTE));
            if (body->coding != CODING_GZIP || !input.length)
                break;
        }
        if (body->state != STATE_INFLATING)
            begin_member(body, input.data[0]);
        if (!inflate_member(body, &input))
            return false;
    }
    return true;
}

static bool is_within_blocks(const struct compressed *body)
{
    return body->state == STATE_INFLATING && (body->coding != CODING_GZIP || body->header.done);
}

static struct failure check_hits(struct compressed *body)
{
    if (!body->hits.secrets)
        return (struct failure){0};
    /* A stored block shows one echo to both scanners, and the first echo ends the reply. */
    body->reported->secrets |= body->hits.secrets;
    body->reported->count++;
    return failure_of(REFUSAL_SECRET_ECHOED, "a compressed reply holds a secret");
}

static void forward_until(struct compressed *body, uint64_t offset)
{
    if (offset <= body->forwarded)
        return;
    size_t count = (size_t)(offset - body->forwarded);
    http_send_data(body->client, slice_take(buffer_slice(&body->pending), count));
    buffer_consume(&body->pending, count);
    body->forwarded = offset;
}

static void forward_clean(struct compressed *body)
{
    if (body->now.output <= body->decoded.passed)
        body->waiting = body->now;
    if (body->waiting.output > body->decoded.passed)
        return;
    uint64_t judged = body->verbatim.passed;
    forward_until(body, body->waiting.input < judged ? body->waiting.input : judged);
    body->waiting = body->now;
}

static struct failure take_step(struct compressed *body, struct slice input)
{
    buffer_append(&body->pending, input);
    body->now.input += input.length;
    bool is_readable = decode(body, input);
    if (is_within_blocks(body))
        scanner_flush(&body->verbatim, input);
    else
        scanner_write(&body->verbatim, input);

    struct failure failure = check_hits(body);
    if (failure.refusal)
        return failure;
    if (!is_readable)
        return failure_of(REFUSAL_ORIGIN_MALFORMED, "its compressed body is damaged");
    forward_clean(body);
    if (buffer_length(&body->pending) > PENDING_LIMIT)
        return failure_of(REFUSAL_ORIGIN_MALFORMED, "its compressed body decodes to too little");
    return failure;
}

struct failure compressed_write(struct compressed *body, struct slice data)
{
    struct failure failure = {0};
    for (; data.length && !failure.refusal; data = slice_drop(data, STEP))
        failure = take_step(body, slice_take(data, STEP));
    return failure;
}

struct failure compressed_finish(struct compressed *body)
{
    scanner_flush(&body->decoded, (struct slice){0});
    scanner_flush(&body->verbatim, (struct slice){0});
    struct failure failure = check_hits(body);
    if (failure.refusal)
        return failure;
    /* What is held back may be the start of a secret whose end was lost. */
    if (body->state == STATE_INFLATING && buffer_length(&body->pending))
        return failure_of(REFUSAL_ORIGIN_MALFORMED, "its compressed body is cut short");
    forward_until(body, body->now.input);
    return failure;
}

void compressed_free(struct compressed *body)
{
    if (!body)
        return;
    scanner_free(&body->decoded);
    scanner_free(&body->verbatim);
    buffer_free(&body->pending);
    arena_free(&body->arena);
    explicit_bzero(body, sizeof *body);
    free(body);
}
