#include "credentials/pasted_key.h"

#include "lib/base/memory.h"

/* Spaces, joiners, direction marks and the like, in UTF-8: all bytes but the last, and its range.
 */
static const struct {
    struct slice start;
    uint8_t first;
    uint8_t last;
} invisible[] = {
    {SLICE_INIT("\xc2"), 0x80, 0xa0},     {SLICE_INIT("\xc2"), 0xad, 0xad},
    {SLICE_INIT("\xcd"), 0x8f, 0x8f},     {SLICE_INIT("\xd8"), 0x9c, 0x9c},
    {SLICE_INIT("\xe1\xa0"), 0x8e, 0x8e}, {SLICE_INIT("\xe2\x80"), 0x80, 0x8f},
    {SLICE_INIT("\xe2\x80"), 0xa8, 0xaf}, {SLICE_INIT("\xe2\x81"), 0x9f, 0xaf},
    {SLICE_INIT("\xe3\x80"), 0x80, 0x80}, {SLICE_INIT("\xe3\x85"), 0xa4, 0xa4},
    {SLICE_INIT("\xef\xb8"), 0x80, 0x8f}, {SLICE_INIT("\xef\xbb"), 0xbf, 0xbf},
};

/* Of the invisible character that `text` starts with, or 0. */
static size_t invisible_length(struct slice text)
{
    for (size_t i = 0; i < COUNT_OF(invisible); i++) {
        size_t last = invisible[i].start.length;
        if (text.length > last && slice_starts_with(text, invisible[i].start) &&
            (uint8_t)text.data[last] >= invisible[i].first &&
            (uint8_t)text.data[last] <= invisible[i].last)
            return last + 1;
    }
    return 0;
}

struct slice pasted_key_trim(struct slice text)
{
    size_t start = text.length;
    size_t end = 0;
    for (size_t i = 0; i < text.length;) {
        size_t blank =
            slice_has(SLICE(" \t\r\n"), text.data[i]) ? 1 : invisible_length(slice_drop(text, i));
        if (!blank) {
            start = size_min(start, i);
            end = i + 1;
        }
        i += blank ? blank : 1;
    }
    return slice_drop(slice_take(text, end), start);
}

static bool starts_with_one_of(struct slice text, struct slice prefixes)
{
    for (struct slice prefix; slice_next(&prefixes, '|', &prefix);) {
        if (slice_equal_fold(slice_take(text, prefix.length), prefix))
            return true;
    }
    return false;
}

/* Not base64 with its padding, nor a cookie or a signed query such as sv=2024&sig=x. */
static bool is_assignment(struct slice key, struct slice secret_name)
{
    struct slice name;
    struct slice value;
    if (!slice_cut(key, '=', &name, &value) || !value.length || value.data[0] == '=')
        return false;
    if (starts_with_one_of(name, SLICE("export |set |$env:")))
        return true;
    name = slice_trim(name);
    if (!slice_is_alphanumeric(name, "_"))
        return false;
    bool has_lower_case = false;
    for (size_t i = 0; i < name.length; i++)
        has_lower_case |= name.data[i] >= 'a' && name.data[i] <= 'z';
    for (size_t i = 0; i < name.length; i++) {
        if ((!has_lower_case || name.data[i] == '_') &&
            starts_with_one_of(slice_drop(name, i + has_lower_case),
                               SLICE("key|token|secret|password")))
            return true;
    }
    return slice_equal_fold(name, secret_name) || (!has_lower_case && slice_has(name, '_'));
}

static bool is_header_line(struct slice key)
{
    struct slice name;
    struct slice value;
    return slice_cut(key, ':', &name, &value) && slice_is_http_token(name) &&
           (slice_starts_with(value, SLICE(" ")) ||
            starts_with_one_of(key, SLICE("authorization:|x-api-key:")));
}

const char *pasted_key_doubt(struct slice key, struct slice name)
{
    if (slice_has(key, '\0'))
        return "it must be one line, with no NUL byte; if it is UTF-16, save it as UTF-8";
    if (slice_has(key, '\n') || slice_starts_with(key, SLICE("{")))
        return NULL;
    for (size_t i = 0; i < key.length; i++) {
        uint8_t byte = (uint8_t)key.data[i];
        if ((byte < ' ' && byte != '\t') || byte == 0x7f || invisible_length(slice_drop(key, i)))
            return "it must be one line, with no invisible or control character; copy the key "
                   "again";
    }
    if (starts_with_one_of(key, SLICE("\"|'|`|\u2018|\u2019|\u201c|\u201d|\u201e|\u00ab")) ||
        (slice_starts_with(key, SLICE("<")) && slice_ends_with(key, SLICE(">"))))
        return "it is in quotes or brackets; give the key alone";
    if (starts_with_one_of(key, SLICE("bearer |bearer\t|basic |token ")))
        return "it starts with Bearer, Basic or Token, which the client sends; give the key alone";
    if (is_assignment(key, name))
        return "it has the form NAME=VALUE; give the key alone";
    if (is_header_line(key))
        return "it has the form Name: value; give the key alone";
    if (starts_with_one_of(key, SLICE("${|$(")))
        return "it is a variable that was not expanded; give the key itself";
    return NULL;
}
