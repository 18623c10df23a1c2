#include "broker/scrub/escapes.h"

#include <endian.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/http/json_text.h"

static struct json_escape read_percent(struct slice text)
{
    /* One more than a hex digit's value. A branch on the digit would often be mispredicted. */
    static const uint8_t ranks[256] = {
        /* clang-format off */
        ['0'] = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10,
        ['A'] = 11, 12, 13, 14, 15, 16,
        ['a'] = 11, 12, 13, 14, 15, 16,
        /* clang-format on */
    };
    if (text.length < 3 || !ranks[(uint8_t)text.data[1]] || !ranks[(uint8_t)text.data[2]])
        return (struct json_escape){0};
    int byte = (ranks[(uint8_t)text.data[1]] - 1) * 16 + ranks[(uint8_t)text.data[2]] - 1;
    return (struct json_escape){.length = 3, .count = 1, .bytes = {(char)byte}};
}

unsigned escapes_in(struct slice text)
{
    return (slice_has(text, '%') ? ESCAPES_PERCENT : 0U) |
           (slice_has(text, '\\') ? ESCAPES_JSON : 0U);
}

/* Of text that is not empty: its first escape, or else its first byte as it is. */
__attribute__((always_inline)) static inline struct json_escape read_next(struct slice text,
                                                                          unsigned kinds)
{
    struct json_escape escape = {0};
    if (text.data[0] == '%' && (kinds & ESCAPES_PERCENT))
        escape = read_percent(text);
    else if (text.data[0] == '\\' && (kinds & ESCAPES_JSON))
        escape = json_text_read_escape(text);
    return escape.length ? escape
                         : (struct json_escape){.length = 1, .count = 1, .bytes = {text.data[0]}};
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
    size_t room = text.length + sizeof(struct json_escape);
    char *bytes = buffer_reserve(&result->bytes, room);
    size_t count = 0;
    while (text.length) {
        struct json_escape escape = read_next(text, kinds);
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
        struct json_escape escape = read_next(slice_drop(text, offset), result->kinds);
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
