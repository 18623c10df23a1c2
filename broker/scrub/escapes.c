#include "broker/scrub/escapes.h"

#include <endian.h>
#include <stdlib.h>

#include "lib/base/memory.h"

enum {
    ESCAPE_BYTE_LIMIT = 4,
};

struct escape {
    size_t length; /* in the text; 0 if there is no escape */
    size_t count;
    char bytes[ESCAPE_BYTE_LIMIT];
};

/* One more than a hex digit's value. A table, since a branch on the digit is often mispredicted. */
static const uint8_t hex_ranks[256] = {
    /* clang-format off */
    ['0'] = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10,
    ['A'] = 11, 12, 13, 14, 15, 16,
    ['a'] = 11, 12, 13, 14, 15, 16,
    /* clang-format on */
};

/* The number in the `digits` hex digits that follow `prefix`, or -1. */
static inline int32_t read_hex(struct slice text, struct slice prefix, size_t digits)
{
    if (text.length < prefix.length + digits || memcmp(text.data, prefix.data, prefix.length) != 0)
        return -1;
    int32_t number = 0;
    for (size_t i = 0; i < digits; i++) {
        uint8_t rank = hex_ranks[(uint8_t)text.data[prefix.length + i]];
        if (rank == 0)
            return -1;
        number = number * 16 + rank - 1;
    }
    return number;
}

/* RFC 3629 section 3. */
static struct escape as_utf8(int32_t point, size_t length)
{
    static const int32_t first_byte[] = {0, 0x00, 0xc0, 0xe0, 0xf0};
    size_t count = 1U + (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    struct escape escape = {.length = length, .count = count};
    for (size_t i = count - 1; i > 0; i--, point >>= 6)
        escape.bytes[i] = (char)(0x80 | (point & 0x3f));
    escape.bytes[0] = (char)(first_byte[count] | point);
    return escape;
}

static struct escape read_json(struct slice text)
{
    static const char meanings[256] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                       ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};
    if (text.length > 1 && meanings[(uint8_t)text.data[1]])
        return (struct escape){2, 1, {meanings[(uint8_t)text.data[1]]}};

    int32_t unit = read_hex(text, SLICE("\\u"), 4);
    if (unit < 0)
        return (struct escape){0};
    if (unit >= 0xd800 && unit < 0xdc00) {
        int32_t low = read_hex(slice_drop(text, 6), SLICE("\\u"), 4);
        if (low >= 0xdc00 && low < 0xe000)
            return as_utf8(0x10000 + (unit - 0xd800) * 0x400 + (low - 0xdc00), 12);
    }
    return as_utf8(unit, 6);
}

static struct escape read_percent(struct slice text)
{
    int32_t byte = read_hex(text, SLICE("%"), 2);
    return byte < 0 ? (struct escape){0} : (struct escape){3, 1, {(char)byte}};
}

unsigned escapes_in(struct slice text)
{
    return (slice_has(text, '%') ? ESCAPES_PERCENT : 0U) |
           (slice_has(text, '\\') ? ESCAPES_JSON : 0U);
}

/* Of text that is not empty: its first escape, or else its first byte as it is. */
__attribute__((always_inline)) static inline struct escape read_next(struct slice text,
                                                                     unsigned kinds)
{
    struct escape escape = {0};
    if (text.data[0] == '%' && (kinds & ESCAPES_PERCENT))
        escape = read_percent(text);
    else if (text.data[0] == '\\' && (kinds & ESCAPES_JSON))
        escape = read_json(text);
    return escape.length ? escape : (struct escape){1, 1, {text.data[0]}};
}

/* The top bit of the lowest byte that equals `byte` is set, and no bit below it. */
static inline uint64_t find_in_word(uint64_t word, uint8_t byte)
{
    const uint64_t ones = UINT64_MAX / 255;
    word ^= ones * byte;
    return (word - ones) & ~word & ones << 7;
}

/* Copies whole words up to the first % or \, and gives the number of bytes before it. */
static inline size_t copy_plain(char *bytes, struct slice text)
{
    size_t count = 0;
    for (uint64_t word = 0; count + sizeof word <= text.length; count += sizeof word) {
        memcpy(&word, text.data + count, sizeof word);
        memcpy(bytes + count, &word, sizeof word);
        uint64_t found = find_in_word(le64toh(word), '%') | find_in_word(le64toh(word), '\\');
        if (found)
            return count + (size_t)__builtin_ctzll(found) / 8;
    }
    return count;
}

void unescape(struct unescaped *result, struct slice text, unsigned kinds)
{
    result->text = text;
    result->kinds = kinds;
    free(result->origins);
    result->origins = NULL;
    buffer_clear(&result->bytes);
    /* No escape is shorter than what it stands for, but the last may be stored with its padding. */
    size_t room = text.length + ESCAPE_BYTE_LIMIT;
    char *bytes = buffer_reserve(&result->bytes, room);
    size_t count = 0;
    while (text.length) {
        struct escape escape = read_next(text, kinds);
        memcpy(bytes + count, escape.bytes, sizeof escape.bytes);
        count += escape.count;
        text = slice_drop(text, escape.length);
        size_t plain = copy_plain(bytes + count, text);
        count += plain;
        text = slice_drop(text, plain);
    }
    buffer_commit(&result->bytes, room);
    buffer_truncate(&result->bytes, count);
}

static uint32_t *trace_origins(const struct unescaped *result)
{
    struct slice text = result->text;
    REQUIRE(text.length < UINT32_MAX);
    uint32_t *origins = resize_array(NULL, text.length + 1, sizeof *origins);
    size_t count = 0;
    for (size_t offset = 0; offset < text.length;) {
        struct escape escape = read_next(slice_drop(text, offset), result->kinds);
        for (size_t i = 0; i < escape.count; i++)
            origins[count++] = (uint32_t)offset;
        offset += escape.length;
    }
    REQUIRE(count == buffer_length(&result->bytes));
    origins[count] = (uint32_t)text.length;
    return origins;
}

size_t unescaped_origin(struct unescaped *result, size_t index)
{
    REQUIRE(index <= buffer_length(&result->bytes));
    if (!result->origins)
        result->origins = trace_origins(result);
    return result->origins[index];
}

void unescaped_free(struct unescaped *result)
{
    buffer_free(&result->bytes);
    free(result->origins);
    *result = (struct unescaped){0};
}
