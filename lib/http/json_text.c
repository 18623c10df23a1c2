#include "lib/http/json_text.h"

#include "lib/base/encoding.h"
#include "lib/base/memory.h"

enum {
    DEPTH_LIMIT = 2048,
};

struct scan {
    const char *at;
    const char *end;
    enum json_strings strings;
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

static struct slice rest_of(const struct scan *scan)
{
    return slice_bytes(scan->at, (size_t)(scan->end - scan->at));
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
    bool found = slice_starts_with(rest_of(scan), word);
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

/* The number in the \uXXXX with which the text begins, or -1. */
static int32_t read_code_unit(struct slice text)
{
    int32_t unit = text.length >= 6 && slice_starts_with(text, SLICE("\\u")) ? 0 : -1;
    for (size_t i = 2; i < 6 && unit >= 0; i++) {
        int digit = hex_digit_value(text.data[i]);
        unit = digit < 0 ? -1 : unit * 16 + digit;
    }
    return unit;
}

/* RFC 3629 section 3. */
static struct json_escape as_utf8(int32_t point, size_t length)
{
    static const int32_t first_byte[] = {0, 0x00, 0xc0, 0xe0, 0xf0};
    size_t count = 1U + (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    struct json_escape escape = {length, count, {0}, point && (point < 0xd800 || point > 0xdfff)};
    for (size_t i = count - 1; i > 0; i--, point >>= 6)
        escape.bytes[i] = (char)(0x80 | (point & 0x3f));
    escape.bytes[0] = (char)(first_byte[count] | point);
    return escape;
}

const char json_short_escapes[256] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                      ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};

struct json_escape json_text_read_escape(struct slice text)
{
    if (text.length > 1 && json_short_escapes[(uint8_t)text.data[1]])
        return (struct json_escape){2, 1, {json_short_escapes[(uint8_t)text.data[1]]}, true};

    int32_t unit = read_code_unit(text);
    if (unit < 0)
        return (struct json_escape){0};
    int32_t low = unit >= 0xd800 && unit < 0xdc00 ? read_code_unit(slice_drop(text, 6)) : -1;
    if (low >= 0xdc00 && low < 0xe000)
        return as_utf8(0x10000 + (unit - 0xd800) * 0x400 + (low - 0xdc00), 12);
    return as_utf8(unit, 6);
}

/* Section 7. Adds the string's text to `decoded`, unless that is null. */
static bool take_string(struct scan *scan, struct buffer *decoded)
{
    if (!take(scan, '"'))
        return false;
    for (;;) {
        const char *start = scan->at;
        for (char c; (uint8_t)(c = peek(scan)) >= ' ' && c != '"' && c != '\\';)
            scan->at++;
        if (decoded)
            buffer_append(decoded, taken_since(scan, start));
        if (peek(scan) != '\\')
            return take(scan, '"');
        struct json_escape escape = json_text_read_escape(rest_of(scan));
        if (!escape.length || (scan->strings == JSON_STRINGS_VALID && !escape.is_valid))
            return false;
        if (decoded)
            buffer_append(decoded, slice_bytes(escape.bytes, escape.count));
        scan->at += escape.length;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_LIMIT bounds it. */
static bool take_value(struct scan *scan, size_t depth)
{
    skip_space(scan);
    bool is_object = take(scan, '{');
    if (!is_object && !take(scan, '[')) {
        if (peek(scan) == '"')
            return take_string(scan, NULL);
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
            (is_object && !(take_string(scan, NULL) && take_punctuation(scan, ':'))) ||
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

struct slice json_text_check(struct slice text, enum json_strings strings)
{
    if (text.length == 0 || !text_is_utf8(text))
        return (struct slice){0};
    struct scan scan = scan_of(text, strings);
    struct slice value = read_value(&scan);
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

bool json_text_check_members(struct slice text,
                             bool (*visit)(void *context, const struct json_item *member),
                             void *context)
{
    if (text.length == 0 || !text_is_utf8(text))
        return false;
    struct scan scan = scan_of(text, JSON_STRINGS_WELL_FORMED);
    if (!take_punctuation(&scan, '{'))
        return false;
    skip_space(&scan);
    for (bool more = peek(&scan) != '}'; more; more = take_punctuation(&scan, ',')) {
        struct json_item member;
        skip_space(&scan);
        const char *start = scan.at;
        if (!take_string(&scan, NULL))
            return false;
        member.name = taken_since(&scan, start);
        if (!take_punctuation(&scan, ':'))
            return false;
        member.value = read_value(&scan);
        if (!member.value.length || !visit(context, &member))
            return false;
    }
    bool is_closed = take(&scan, '}');
    skip_space(&scan);
    return is_closed && scan.at == scan.end;
}

bool json_text_decode(struct slice value, struct buffer *text)
{
    buffer_clear(text);
    struct scan scan = scan_of(value, JSON_STRINGS_VALID);
    return take_string(&scan, text);
}

static struct slice skip_separators(struct slice name)
{
    while (name.length && (name.data[0] == '_' || name.data[0] == '-'))
        name = slice_drop(name, 1);
    return name;
}

/* Go's decoders, and others, match names this loosely. */
static bool names_are_alike(struct slice a, struct slice b)
{
    for (;; a = slice_drop(a, 1), b = slice_drop(b, 1)) {
        a = skip_separators(a);
        b = skip_separators(b);
        if (!a.length || !b.length || ascii_lower(a.data[0]) != ascii_lower(b.data[0]))
            return !a.length && !b.length;
    }
}

/* Some letters outside ASCII fold into it, such as U+212A into k. */
static bool is_ascii(struct slice text)
{
    for (size_t i = 0; i < text.length; i++) {
        if ((uint8_t)text.data[i] >= 0x80)
            return false;
    }
    return true;
}

bool json_text_pick(struct slice object, const char *const *names, size_t count,
                    struct slice *values)
{
    memset(values, 0, count * sizeof *values);
    if (!slice_starts_with(object, SLICE("{")))
        return false;
    SCOPED(buffer_free) struct buffer decoded = {0};
    for (struct json_item member; json_text_next(&object, &member);) {
        if (!json_text_decode(member.name, &decoded) || !is_ascii(buffer_slice(&decoded)))
            return false;
        bool is_alike = false;
        size_t i = 0;
        for (; i < count && !slice_is(buffer_slice(&decoded), names[i]); i++)
            is_alike |= names_are_alike(buffer_slice(&decoded), slice_of(names[i]));
        if (i < count ? values[i].length > 0 : is_alike)
            return false;
        if (i < count)
            values[i] = member.value;
    }
    return true;
}
