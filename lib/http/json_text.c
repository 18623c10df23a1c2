#include "lib/http/json_text.h"

#include <jansson.h>

#include "lib/base/encoding.h"

enum {
    DEPTH_LIMIT = 2048,
};

struct scan {
    const char *at;
    const char *end;
    enum json_strings strings;
    struct buffer decoded;
};

static struct scan scan_of(struct slice text, enum json_strings strings)
{
    return (struct scan){.at = text.data, .end = text.data + text.length, .strings = strings};
}

/* NUL at the end. */
static char peek(const struct scan *scan)
{
    return (char)(scan->at < scan->end ? *scan->at : '\0');
}

static bool take(struct scan *scan, char wanted)
{
    bool found = peek(scan) == wanted;
    scan->at += found;
    return found;
}

static struct slice taken_since(const struct scan *scan, const char *start)
{
    return slice_bytes(start, (size_t)(scan->at - start));
}

static void skip_space(struct scan *scan)
{
    for (char c; (c = peek(scan)) == ' ' || c == '\n' || c == '\r' || c == '\t';)
        scan->at++;
}

static bool take_punctuation(struct scan *scan, char wanted)
{
    skip_space(scan);
    return take(scan, wanted);
}

static bool take_word(struct scan *scan, struct slice word)
{
    bool found = slice_starts_with(slice_bytes(scan->at, (size_t)(scan->end - scan->at)), word);
    scan->at += found ? word.length : 0;
    return found;
}

static bool take_digits(struct scan *scan)
{
    const char *start = scan->at;
    while (ascii_is_digit(peek(scan)))
        scan->at++;
    return scan->at > start;
}

/* Section 6. */
static bool take_number(struct scan *scan)
{
    take(scan, '-');
    if ((!take(scan, '0') && !take_digits(scan)) || (take(scan, '.') && !take_digits(scan)))
        return false;
    if (!take(scan, 'e') && !take(scan, 'E'))
        return true;
    if (!take(scan, '+'))
        take(scan, '-');
    return take_digits(scan);
}

/* What follows a backslash. */
static bool take_escape(struct scan *scan)
{
    if (!take(scan, 'u'))
        return slice_has(SLICE("\"\\/bfnrt"), peek(scan)) && take(scan, peek(scan));
    for (size_t i = 0; i < 4; i++) {
        if (hex_digit_value(peek(scan)) < 0)
            return false;
        scan->at++;
    }
    return true;
}

/* Section 7. */
static bool take_string(struct scan *scan)
{
    const char *start = scan->at;
    if (!take(scan, '"'))
        return false;
    while (!take(scan, '"')) {
        char c = peek(scan);
        if ((uint8_t)c < ' ')
            return false;
        scan->at++;
        if (c == '\\' && !take_escape(scan))
            return false;
    }
    return scan->strings == JSON_STRINGS_WELL_FORMED ||
           json_text_decode(taken_since(scan, start), &scan->decoded);
}

/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_LIMIT bounds it. */
static bool take_value(struct scan *scan, size_t depth)
{
    skip_space(scan);
    bool is_object = take(scan, '{');
    if (!is_object && !take(scan, '[')) {
        if (peek(scan) == '"')
            return take_string(scan);
        if (!ascii_is_letter(peek(scan)))
            return take_number(scan);
        return take_word(scan, SLICE("true")) || take_word(scan, SLICE("false")) ||
               take_word(scan, SLICE("null"));
    }
    char closing = is_object ? '}' : ']';
    if (take_punctuation(scan, closing))
        return true;
    do {
        skip_space(scan);
        if (depth == DEPTH_LIMIT ||
            (is_object && !(take_string(scan) && take_punctuation(scan, ':'))) ||
            !take_value(scan, depth + 1))
            return false;
    } while (take_punctuation(scan, ','));
    return take(scan, closing);
}

/* Empty if there is none. */
static struct slice read_value(struct scan *scan)
{
    skip_space(scan);
    const char *start = scan->at;
    return take_value(scan, 0) ? taken_since(scan, start) : (struct slice){0};
}

/* Section 8.1. */
static bool is_utf8(struct slice text)
{
    json_t *string = json_stringn(text.data, text.length);
    bool ok = string != NULL;
    json_decref(string);
    return ok;
}

struct slice json_text_check(struct slice text, enum json_strings strings)
{
    if (text.length == 0 || !is_utf8(text))
        return (struct slice){0};
    struct scan scan = scan_of(text, strings);
    struct slice value = read_value(&scan);
    buffer_free(&scan.decoded);
    skip_space(&scan);
    return scan.at == scan.end ? value : (struct slice){0};
}

bool json_text_next(struct slice *rest, struct json_item *item)
{
    /* The first byte is the opening bracket, a comma or the closing bracket. */
    struct scan scan = scan_of(slice_drop(*rest, 1), JSON_STRINGS_WELL_FORMED);
    *item = (struct json_item){.value = read_value(&scan)};
    if (take_punctuation(&scan, ':')) {
        item->name = item->value;
        item->value = read_value(&scan);
        skip_space(&scan);
    }
    *rest = slice_drop(*rest, (size_t)(scan.at - rest->data));
    return item->value.length > 0;
}

static bool is_plain(struct slice text)
{
    for (size_t i = 0; i < text.length; i++) {
        if ((uint8_t)text.data[i] < ' ' || (uint8_t)text.data[i] > '~' || text.data[i] == '\\')
            return false;
    }
    return true;
}

bool json_text_decode(struct slice value, struct buffer *text)
{
    buffer_clear(text);
    if (!slice_starts_with(value, SLICE("\"")))
        return false;
    if (is_plain(value)) {
        buffer_append(text, slice_drop(slice_take(value, value.length - 1), 1));
        return true;
    }
    json_t *string = json_loadb(value.data, value.length, JSON_DECODE_ANY, NULL);
    bool ok = string != NULL;
    buffer_append(text, slice_bytes(json_string_value(string), json_string_length(string)));
    json_decref(string);
    return ok;
}
