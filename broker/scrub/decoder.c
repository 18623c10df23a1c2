#include "broker/scrub/decoder.h"

#include <brotli/decode.h>
#include <malloc.h>
#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>
#define ZSTD_STATIC_LINKING_ONLY /* for an allocator of our own */
#include <zstd.h>

/* A few bytes of br or zstd can ask for a window of megabytes. Only such blocks are refused. */
#define LARGE_BLOCK ((size_t)256 * 1024)

enum {
    GZIP_FIRST_BYTE = 0x1f,       /* RFC 1952 section 2.3.1 */
    GZIP_WINDOW = MAX_WBITS + 16, /* zlib's way to ask for the gzip wrapper */
    ZSTD_WINDOW_BITS = 23,        /* RFC 9659 section 3 */
};

enum state {
    STATE_NEW,
    STATE_DECODING,
    STATE_ENDED, /* with gzip and zstd, another stream may follow */
};

struct decoder {
    enum coding coding;
    enum state state;
    bool has_more;
    bool lacks_memory;
    struct charge memory; /* all that the library has taken */
    z_stream zlib;
    gz_header header;
    BrotliDecoderState *brotli;
    ZSTD_DCtx *zstd;
    size_t zstd_wanted; /* the rest of the current block, and the header of the next */
    unsigned char output[32 * 1024];
};

static void *take_memory(void *opaque, size_t size)
{
    struct decoder *decoder = opaque;
    if (size >= LARGE_BLOCK && !charge_has_room(&decoder->memory, size, BUDGET_KEEP)) {
        decoder->lacks_memory = true;
        return NULL;
    }
    void *memory = allocate_raw(size);
    charge_set(&decoder->memory, decoder->memory.bytes + malloc_usable_size(memory));
    return memory;
}

static void *take_array(void *decoder, unsigned count, unsigned size)
{
    return take_memory(decoder, (size_t)count * size);
}

/* A window holds decoded text. */
static void wipe_and_free(void *opaque, void *memory)
{
    struct decoder *decoder = opaque;
    if (!memory)
        return;
    charge_set(&decoder->memory, decoder->memory.bytes - malloc_usable_size(memory));
    explicit_bzero(memory, malloc_usable_size(memory));
    free(memory);
}

/* RFC 1950 section 2.2. As bare deflate, such a byte would have a padding bit set. */
static int choose_window(enum coding coding, char first)
{
    if (coding == CODING_GZIP)
        return GZIP_WINDOW;
    return (first & 0x8f) == Z_DEFLATED ? MAX_WBITS : -MAX_WBITS;
}

static void begin_member(struct decoder *decoder, char first)
{
    int status = decoder->state == STATE_NEW
                     ? inflateInit2(&decoder->zlib, choose_window(decoder->coding, first))
                     : inflateReset(&decoder->zlib);
    if (status == Z_OK && decoder->coding == CODING_GZIP)
        status = inflateGetHeader(&decoder->zlib, &decoder->header);
    REQUIRE(status == Z_OK);
    decoder->state = STATE_DECODING;
}

static struct decoded skip(size_t count)
{
    return (struct decoded){.consumed = count, .is_settled = true};
}

static struct decoded step_zlib(struct decoder *decoder, struct slice input)
{
    bool is_gzip = decoder->coding == CODING_GZIP;
    /* Some clients look for a member beyond padding. */
    if (decoder->state == STATE_ENDED && (!is_gzip || input.data[0] != GZIP_FIRST_BYTE))
        return skip(is_gzip ? slice_find(input, GZIP_FIRST_BYTE) : input.length);
    if (decoder->state != STATE_DECODING)
        begin_member(decoder, input.data[0]);

    z_stream *zlib = &decoder->zlib;
    zlib->next_in = (const unsigned char *)input.data;
    zlib->avail_in = (unsigned)input.length;
    zlib->next_out = decoder->output;
    zlib->avail_out = sizeof decoder->output;
    int status = inflate(zlib, Z_SYNC_FLUSH);
    if (status == Z_STREAM_END)
        decoder->state = STATE_ENDED;
    bool ok = status == Z_OK || status == Z_STREAM_END || (status == Z_BUF_ERROR && !input.length);
    bool has_more = status == Z_OK && zlib->avail_out == 0;
    return (struct decoded){
        .fault = ok ? DECODER_OK : DECODER_DAMAGED,
        .consumed = input.length - zlib->avail_in,
        .text = slice_bytes(decoder->output, sizeof decoder->output - zlib->avail_out),
        .has_more = has_more,
        .is_settled = !has_more,
        .is_in_data = decoder->state == STATE_DECODING && (!is_gzip || decoder->header.done),
    };
}

static struct decoded step_brotli(struct decoder *decoder, struct slice input)
{
    if (decoder->state == STATE_ENDED)
        return skip(input.length);
    const uint8_t *next_in = (const uint8_t *)input.data;
    uint8_t *next_out = decoder->output;
    size_t left = input.length;
    size_t room = sizeof decoder->output;
    BrotliDecoderResult result =
        BrotliDecoderDecompressStream(decoder->brotli, &left, &next_in, &room, &next_out, NULL);
    decoder->state = result == BROTLI_DECODER_RESULT_SUCCESS ? STATE_ENDED : STATE_DECODING;
    bool has_more = decoder->state == STATE_DECODING && room == 0;
    return (struct decoded){
        .fault = result == BROTLI_DECODER_RESULT_ERROR ? DECODER_DAMAGED : DECODER_OK,
        .consumed = input.length - left,
        .text = slice_bytes(decoder->output, sizeof decoder->output - room),
        .has_more = has_more,
        .is_settled = !has_more,
        .is_in_data = decoder->state == STATE_DECODING && room < sizeof decoder->output,
    };
}

/* RFC 8878 sections 3.1.1 and 3.1.2. The library also reads older formats, in unwiped memory. */
static bool begins_frame(char first)
{
    return first == (ZSTD_MAGICNUMBER & 0xff) ||
           (first & 0xf0) == (ZSTD_MAGIC_SKIPPABLE_START & 0xff);
}

/*
 * The library gives nothing of a block until it has all of it, though a part may be readable. So it
 * is fed one block at a time, and the input is settled only where text has just come out.
 */
static struct decoded step_zstd(struct decoder *decoder, struct slice input)
{
    if (decoder->state != STATE_DECODING && !begins_frame(input.data[0]))
        return (struct decoded){.fault = DECODER_DAMAGED};
    input = slice_take(input, decoder->has_more ? 0 : size_max(decoder->zstd_wanted, 1));
    ZSTD_inBuffer from = {input.data, input.length, 0};
    ZSTD_outBuffer to = {decoder->output, sizeof decoder->output, 0};
    decoder->zstd_wanted = ZSTD_decompressStream(decoder->zstd, &to, &from);
    if (ZSTD_isError(decoder->zstd_wanted))
        return (struct decoded){.fault = DECODER_DAMAGED};
    bool has_ended = decoder->zstd_wanted == 0;
    bool has_text = to.pos > 0 || decoder->has_more;
    bool has_more = !has_ended && to.pos == to.size;
    decoder->state = has_ended ? STATE_ENDED : STATE_DECODING;
    return (struct decoded){
        .consumed = from.pos,
        .text = slice_bytes(decoder->output, to.pos),
        .has_more = has_more,
        .is_settled = has_ended || (has_text && !has_more),
        .is_in_data = has_text,
    };
}

struct decoder *decoder_new(enum coding coding, struct budget_account *account)
{
    REQUIRE(coding != CODING_IDENTITY && coding != CODING_UNREADABLE);
    struct decoder *decoder = allocate(sizeof *decoder);
    decoder->coding = coding;
    decoder->memory.account = account;
    decoder->zlib = (z_stream){.zalloc = take_array, .zfree = wipe_and_free, .opaque = decoder};
    if (coding == CODING_BROTLI) {
        decoder->brotli = BrotliDecoderCreateInstance(take_memory, wipe_and_free, decoder);
        REQUIRE(decoder->brotli);
    } else if (coding == CODING_ZSTD) {
        decoder->zstd =
            ZSTD_createDCtx_advanced((ZSTD_customMem){take_memory, wipe_and_free, decoder});
        REQUIRE(decoder->zstd && !ZSTD_isError(ZSTD_DCtx_setParameter(
                                     decoder->zstd, ZSTD_d_windowLogMax, ZSTD_WINDOW_BITS)));
    }
    return decoder;
}

struct decoded decoder_step(struct decoder *decoder, struct slice input)
{
    REQUIRE(input.length || decoder->has_more);
    struct decoded step = decoder->brotli ? step_brotli(decoder, input)
                          : decoder->zstd ? step_zstd(decoder, input)
                                          : step_zlib(decoder, input);
    decoder->has_more = step.has_more;
    if (decoder->lacks_memory)
        step.fault = DECODER_NO_MEMORY;
    return step;
}

bool decoder_is_unfinished(const struct decoder *decoder)
{
    return decoder->state == STATE_DECODING;
}

void decoder_free(struct decoder *decoder)
{
    if (decoder->brotli)
        BrotliDecoderDestroyInstance(decoder->brotli);
    else if (decoder->zstd)
        ZSTD_freeDCtx(decoder->zstd);
    else
        inflateEnd(&decoder->zlib);
    explicit_bzero(decoder, sizeof *decoder);
    free(decoder);
}
