#include "broker/scrub/wraps.h"

#include <stdlib.h>

#include "lib/base/memory.h"

enum {
    INDENT_LIMIT = 32,
};

/* Each comes before those that are a part of it. */
static const struct slice line_ends[] = {
    SLICE_INIT("\r\n"),   SLICE_INIT("\n"),  SLICE_INIT("\r"),
    SLICE_INIT("\\r\\n"), SLICE_INIT("\\n"), SLICE_INIT("%0D%0A"),
    SLICE_INIT("%0d%0a"), SLICE_INIT("%0A"), SLICE_INIT("%0a"),
};

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t';
}

/* The length of the wrap with which the text begins, or 0. */
static size_t leading_wrap(struct slice text)
{
#pragma GCC unroll 16
    for (size_t i = 0; i < COUNT_OF(line_ends); i++) {
        if (!slice_starts_with(text, line_ends[i]))
            continue;
        size_t length = line_ends[i].length;
        size_t limit = size_min(text.length, length + INDENT_LIMIT);
        while (length < limit && is_blank(text.data[length]))
            length++;
        return length;
    }
    return 0;
}

/* The same for the end of the text. */
static size_t trailing_wrap(struct slice text)
{
    size_t indent = 0;
    while (indent < size_min(text.length, INDENT_LIMIT) &&
           is_blank(text.data[text.length - indent - 1]))
        indent++;
    text.length -= indent;
    for (size_t i = 0; i < COUNT_OF(line_ends); i++) {
        if (slice_ends_with(text, line_ends[i]))
            return line_ends[i].length + indent;
    }
    return 0;
}

/* The offset of the first byte that could begin a wrap, or the text's length. */
static size_t find_candidate(struct slice text)
{
    typedef char byte_lanes __attribute__((vector_size(16)));
    size_t offset = 0;
    for (byte_lanes bytes; offset + sizeof bytes <= text.length; offset += sizeof bytes) {
        memcpy(&bytes, text.data + offset, sizeof bytes);
        bytes = (byte_lanes)((bytes == '\n') | (bytes == '\r') | (bytes == '\\') | (bytes == '%'));
        uint64_t halves[2];
        memcpy(halves, &bytes, sizeof halves);
        if (halves[0])
            return offset + (size_t)__builtin_ctzll(le64toh(halves[0])) / 8;
        if (halves[1])
            return offset + 8 + (size_t)__builtin_ctzll(le64toh(halves[1])) / 8;
    }
    while (offset < text.length && !slice_has(SLICE("\n\r\\%"), text.data[offset]))
        offset++;
    return offset;
}

/* Moves what precedes the next wrap out of `rest`, and drops that wrap. */
static struct slice take_line(struct slice *rest)
{
    size_t length = 0;
    size_t wrap = 0;
    while ((length += find_candidate(slice_drop(*rest, length))) < rest->length &&
           !(wrap = leading_wrap(slice_drop(*rest, length))))
        length++;
    struct slice line = slice_take(*rest, length);
    *rest = slice_drop(*rest, length + wrap);
    return line;
}

bool wraps_next_run(enum alphabet alphabet, size_t minimum, struct slice *rest, struct slice *run)
{
    const char *start = NULL; /* of a run that reaches the end of the previous line */
    size_t count = 0;         /* of its bytes, wraps aside */
    while (rest->length) {
        struct slice from_line = *rest;
        struct slice line = take_line(rest);
        size_t leading = start ? alphabet_leading(alphabet, line) : 0;
        count += leading;
        if (leading && leading == line.length && rest->length)
            continue;
        if (start && count >= minimum) {
            *run = slice_bytes(start, (size_t)(line.data - start) + leading);
            *rest = slice_drop(from_line, leading);
            return true;
        }
        count = rest->length ? alphabet_trailing(alphabet, line) : 0;
        start = count ? line.data + line.length - count : NULL;
    }
    return false;
}

size_t wraps_trailing(enum alphabet alphabet, struct slice text)
{
    struct slice rest = slice_take(text, text.length - alphabet_trailing(alphabet, text));
    for (size_t wrap = 0; (wrap = trailing_wrap(rest));) {
        size_t word = alphabet_trailing(alphabet, slice_take(rest, rest.length - wrap));
        if (word == 0)
            break;
        rest.length -= wrap + word;
    }
    return text.length - rest.length;
}

void unwrap(struct unwrapped *result, struct slice text)
{
    result->text = text;
    free(result->origins);
    result->origins = NULL;
    buffer_clear(&result->bytes);
    buffer_reserve(&result->bytes, text.length);
    while (text.length)
        buffer_append(&result->bytes, take_line(&text));
}

static uint32_t *trace_origins(struct slice text)
{
    REQUIRE(text.length < UINT32_MAX);
    uint32_t *origins = resize_array(NULL, text.length, sizeof *origins);
    size_t count = 0;
    for (struct slice rest = text; rest.length;) {
        struct slice line = take_line(&rest);
        for (size_t i = 0; i < line.length; i++)
            origins[count++] = (uint32_t)(line.data + i - text.data);
    }
    return origins;
}

size_t unwrapped_origin(struct unwrapped *result, size_t index)
{
    REQUIRE(index < buffer_length(&result->bytes));
    if (!result->origins)
        result->origins = trace_origins(result->text);
    return result->origins[index];
}

void unwrapped_free(struct unwrapped *result)
{
    buffer_free(&result->bytes);
    free(result->origins);
    *result = (struct unwrapped){0};
}
