#include "lib/base/slice.h"

size_t slice_search(struct slice slice, struct slice needle)
{
    if (needle.length == 0)
        return 0;
    const char *found =
        slice.length ? memmem(slice.data, slice.length, needle.data, needle.length) : NULL;
    return found ? (size_t)(found - slice.data) : slice.length;
}

bool slice_cut(struct slice slice, char separator, struct slice *before, struct slice *after)
{
    size_t at = slice_find(slice, separator);
    *before = slice_take(slice, at);
    *after = slice_drop(slice, at + 1);
    return at < slice.length;
}

bool slice_next(struct slice *rest, char separator, struct slice *piece)
{
    if (rest->length == 0)
        return false;
    slice_cut(*rest, separator, piece, rest);
    return true;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

struct slice slice_trim(struct slice slice)
{
    while (slice.length && is_blank(slice.data[0]))
        slice = slice_drop(slice, 1);
    while (slice.length && is_blank(slice.data[slice.length - 1]))
        slice.length--;
    return slice;
}

bool slice_to_number(struct slice slice, uint64_t maximum, uint64_t *number)
{
    uint64_t value = 0;
    for (size_t i = 0; i < slice.length; i++) {
        if (!ascii_is_digit(slice.data[i]) || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, slice.data[i] - '0', &value))
            return false;
    }
    if (slice.length == 0 || value > maximum)
        return false;
    *number = value;
    return true;
}

bool slice_to_string(struct slice slice, char *string, size_t size)
{
    REQUIRE(size > 0);
    struct slice kept = slice_take(slice, size - 1);
    if (kept.length)
        memcpy(string, kept.data, kept.length);
    string[kept.length] = '\0';
    return kept.length == slice.length;
}

bool slice_is_http_token(struct slice text)
{
    /* ASCII from the space on, with a blank for each character that is not allowed. */
    static const char allowed[] = " ! #$%&'  *+ -. 0123456789      "
                                  " ABCDEFGHIJKLMNOPQRSTUVWXYZ   ^_"
                                  "`abcdefghijklmnopqrstuvwxyz | ~";
    for (size_t i = 0; i < text.length; i++) {
        uint8_t index = (uint8_t)(text.data[i] - ' ');
        if (index >= sizeof allowed - 1 || allowed[index] == ' ')
            return false;
    }
    return text.length > 0;
}

bool slice_is_alphanumeric(struct slice text, const char *also)
{
    for (size_t i = 0; i < text.length; i++) {
        if (!ascii_is_alphanumeric(text.data[i]) && !slice_has(slice_of(also), text.data[i]))
            return false;
    }
    return true;
}
