#include "broker/scrub/escapes.h"

#include <stdlib.h>

#include "lib/base/encoding.h"
#include "lib/base/memory.h"

struct escape {
    size_t length; /* in the text; 0 if there is no escape */
    size_t count;
    char bytes[4];
};

/* The number in the `digits` hex digits that follow `prefix`, or -1. */
static int32_t read_hex(struct slice text, struct slice prefix, size_t digits)
{
    if (text.length < prefix.length + digits || !slice_starts_with(text, prefix))
        return -1;
    int32_t number = 0;
    for (size_t i = 0; i < digits; i++) {
        int digit = hex_digit_value(text.data[prefix.length + i]);
        if (digit < 0)
            return -1;
        number = number * 16 + digit;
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
    static const struct slice letters = SLICE_INIT("\"\\/bfnrt");
    static const char meanings[] = "\"\\/\b\f\n\r\t";
    size_t index = text.length > 1 ? slice_find(letters, text.data[1]) : letters.length;
    if (index < letters.length)
        return (struct escape){2, 1, {meanings[index]}};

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

void unescape(struct unescaped *result, struct slice text, unsigned kinds)
{
    REQUIRE(text.length < UINT32_MAX);
    if (result->capacity <= text.length) {
        result->capacity = text.length + 1;
        result->origins = resize_array(result->origins, result->capacity, sizeof(uint32_t));
    }
    buffer_clear(&result->bytes);
    /* No escape is shorter than what it stands for. */
    char *bytes = buffer_reserve(&result->bytes, text.length);
    uint32_t *origins = result->origins;
    size_t count = 0;
    for (size_t offset = 0; offset < text.length;) {
        char first = text.data[offset];
        struct escape escape = {0};
        if (first == '%' && (kinds & ESCAPES_PERCENT))
            escape = read_percent(slice_drop(text, offset));
        else if (first == '\\' && (kinds & ESCAPES_JSON))
            escape = read_json(slice_drop(text, offset));
        if (!escape.length) {
            bytes[count] = first;
            origins[count++] = (uint32_t)offset++;
        }
        for (size_t i = 0; i < escape.count; i++) {
            bytes[count] = escape.bytes[i];
            origins[count++] = (uint32_t)offset;
        }
        offset += escape.length;
    }
    origins[count] = (uint32_t)text.length;
    buffer_commit(&result->bytes, count);
}

void unescaped_free(struct unescaped *result)
{
    buffer_free(&result->bytes);
    free(result->origins);
    *result = (struct unescaped){0};
}
