#include "broker/aws/chunks.h"

#include "broker/aws/authorization.h"
#include "lib/base/encoding.h"

#define CHUNK_LABEL SLICE("chunk-signature=")
#define TRAILER_LABEL SLICE("x-amz-trailer-signature:")
#define LINE_END SLICE("\r\n")

enum {
    LINE_LIMIT = 1024, /* also of the whole trailer */
    SIZE_DIGIT_LIMIT = 8,
};

/* Whether `text` is the label, a signature and a line's end. */
static bool is_signature(struct slice text, struct slice label)
{
    struct slice rest = slice_drop(text, label.length);
    return slice_starts_with(text, label) && aws_is_digest(slice_take(rest, AWS_DIGEST_LENGTH)) &&
           slice_equal(slice_drop(rest, AWS_DIGEST_LENGTH), LINE_END);
}

/* Adds `line`, which ends in a signature, with ours over `bytes` in its place. */
static void write_signed(struct aws_chunks *chunks, struct slice line, struct slice bytes,
                         struct buffer *output)
{
    bool is_trailer = chunks->state == AWS_CHUNKS_TRAILER;
    struct slice latest = slice_bytes(chunks->signature, sizeof chunks->signature);
    struct buffer digests = {0};
    buffer_append(&digests, latest);
    buffer_put_u8(&digests, '\n');
    if (!is_trailer) {
        aws_write_digest(&digests, SLICE(""));
        buffer_put_u8(&digests, '\n');
    }
    aws_write_digest(&digests, bytes);

    struct buffer signature = {0};
    aws_write_signature(&signature, &chunks->signer,
                        is_trailer ? AWS_ALGORITHM "-TRAILER" : AWS_ALGORITHM "-PAYLOAD",
                        buffer_slice(&digests));
    memcpy(chunks->signature, buffer_slice(&signature).data, sizeof chunks->signature);
    buffer_append(output, slice_take(line, line.length - AWS_DIGEST_LENGTH - LINE_END.length));
    buffer_append(output, latest);
    buffer_append(output, LINE_END);
    buffer_free(&signature);
    buffer_free(&digests);
}

static bool read_header(struct aws_chunks *chunks, struct slice line, struct buffer *output)
{
    struct slice digits;
    struct slice rest;
    slice_cut(line, ';', &digits, &rest);
    if (digits.length == 0 || digits.length > SIZE_DIGIT_LIMIT || !is_signature(rest, CHUNK_LABEL))
        return false;
    chunks->size = 0;
    for (size_t i = 0; i < digits.length; i++) {
        int digit = hex_digit_value(digits.data[i]);
        if (digit < 0)
            return false;
        chunks->size = chunks->size * 16 + (size_t)digit;
    }
    chunks->header_length = line.length;
    if (chunks->size) {
        chunks->state = AWS_CHUNKS_DATA;
        return true;
    }
    write_signed(chunks, line, SLICE(""), output);
    chunks->state = chunks->has_trailer ? AWS_CHUNKS_TRAILER : AWS_CHUNKS_END;
    return true;
}

/* Clients end a field with LF, CRLF or both. Only checksums belong here. */
static bool read_trailer(struct aws_chunks *chunks, struct slice line, struct buffer *output)
{
    if (is_signature(line, TRAILER_LABEL)) {
        write_signed(chunks, line, buffer_slice(&chunks->trailer), output);
        chunks->state = AWS_CHUNKS_END;
        return true;
    }
    buffer_append(output, line);
    line.length -= slice_ends_with(line, LINE_END) ? LINE_END.length : 1;
    if (line.length == 0)
        return true;
    buffer_append(&chunks->trailer, line);
    buffer_put_u8(&chunks->trailer, '\n');
    return slice_starts_with(line, SLICE("x-amz-checksum-")) &&
           buffer_length(&chunks->trailer) <= LINE_LIMIT;
}

static bool read_line(struct aws_chunks *chunks, struct slice *data, struct buffer *output)
{
    struct slice piece = slice_take(*data, slice_find(*data, '\n') + 1);
    if (buffer_length(&chunks->held) + piece.length > LINE_LIMIT)
        return false;
    buffer_append(&chunks->held, piece);
    *data = slice_drop(*data, piece.length);
    struct slice line = buffer_slice(&chunks->held);
    if (!slice_ends_with(line, SLICE("\n")))
        return true;

    bool ok = false;
    if (chunks->state == AWS_CHUNKS_HEADER) {
        ok = read_header(chunks, line, output);
    } else if (chunks->state == AWS_CHUNKS_TRAILER) {
        ok = read_trailer(chunks, line, output);
    } else if (chunks->state == AWS_CHUNKS_END && slice_equal(line, LINE_END)) {
        buffer_append(output, line);
        chunks->state = AWS_CHUNKS_DONE;
        ok = true;
    }
    if (chunks->state != AWS_CHUNKS_DATA)
        buffer_clear(&chunks->held);
    return ok;
}

static bool read_data(struct aws_chunks *chunks, struct slice *data, struct buffer *output)
{
    size_t whole = chunks->header_length + chunks->size + LINE_END.length;
    struct slice piece = slice_take(*data, whole - buffer_length(&chunks->held));
    buffer_append(&chunks->held, piece);
    *data = slice_drop(*data, piece.length);
    struct slice chunk = buffer_slice(&chunks->held);
    if (chunk.length < whole)
        return true;
    if (!slice_ends_with(chunk, LINE_END))
        return false;
    struct slice rest = slice_drop(chunk, chunks->header_length);
    write_signed(chunks, slice_take(chunk, chunks->header_length), slice_take(rest, chunks->size),
                 output);
    buffer_append(output, rest);
    buffer_clear(&chunks->held);
    chunks->state = AWS_CHUNKS_HEADER;
    return true;
}

struct failure aws_chunks_sign(struct aws_chunks *chunks, struct slice data, struct buffer *output)
{
    while (data.length) {
        bool ok = chunks->state == AWS_CHUNKS_DATA ? read_data(chunks, &data, output)
                                                   : read_line(chunks, &data, output);
        if (!ok)
            return failure_of(REFUSAL_MALFORMED, "its body is not made of signed AWS chunks");
        if (chunks->size > AWS_CHUNK_LIMIT)
            return failure_of(REFUSAL_BODY_TOO_LARGE, "keyhole signs chunks of at most 1 MiB");
        if (!charge_try(&chunks->memory, chunks->held.capacity, BUDGET_KEEP))
            return failure_of(REFUSAL_OVERLOADED, "its share of --memory has no room for a chunk");
    }
    return (struct failure){0};
}

struct failure aws_chunks_finish(const struct aws_chunks *chunks)
{
    if (chunks->state == AWS_CHUNKS_DONE && buffer_length(&chunks->held) == 0)
        return (struct failure){0};
    return failure_of(REFUSAL_MALFORMED, "its body does not end with the last signed AWS chunk");
}

void aws_chunks_free(struct aws_chunks *chunks)
{
    if (!chunks)
        return;
    charge_set(&chunks->memory, 0);
    buffer_free(&chunks->held);
    buffer_free(&chunks->trailer);
}
