#include "cli/log/json_line.h"

#include "lib/base/encoding.h"

enum {
    DEPTH_LIMIT = 8
};

struct parser {
    struct slice rest;
    struct buffer *scratch; /* has room for the whole line, so what is in it never moves */
    void *context;
};

static bool take_byte(struct parser *parser, char byte)
{
    if (!parser->rest.length || parser->rest.data[0] != byte)
        return false;
    parser->rest = slice_drop(parser->rest, 1);
    return true;
}

static void skip_space(struct parser *parser)
{
    while (parser->rest.length && parser->rest.data[0] <= ' ' &&
           (take_byte(parser, ' ') || take_byte(parser, '\t') || take_byte(parser, '\r')))
        continue;
}

static bool take_mark(struct parser *parser, char mark)
{
    skip_space(parser);
    return take_byte(parser, mark);
}

static bool take_word(struct parser *parser, struct slice word)
{
    if (!slice_starts_with(parser->rest, word))
        return false;
    parser->rest = slice_drop(parser->rest, word.length);
    return true;
}

static bool take_digits(struct parser *parser)
{
    size_t count = 0;
    while (count < parser->rest.length && ascii_is_digit(parser->rest.data[count]))
        count++;
    parser->rest = slice_drop(parser->rest, count);
    return count > 0;
}

static bool take_number(struct parser *parser)
{
    (void)take_byte(parser, '-');
    if (!take_byte(parser, '0') && !take_digits(parser))
        return false;
    if (take_byte(parser, '.') && !take_digits(parser))
        return false;
    if (!take_byte(parser, 'e') && !take_byte(parser, 'E'))
        return true;
    (void)(take_byte(parser, '+') || take_byte(parser, '-'));
    return take_digits(parser);
}

/* Up to the next quote, backslash or control character. */
static struct slice take_plain(struct parser *parser)
{
    struct slice rest = parser->rest;
    size_t count = 0;
    while (count < rest.length && (uint8_t)rest.data[count] >= ' ' && rest.data[count] != '"' &&
           rest.data[count] != '\\')
        count++;
    parser->rest = slice_drop(rest, count);
    return slice_take(rest, count);
}

static bool take_code_unit(struct parser *parser, uint32_t *unit)
{
    if (!take_word(parser, SLICE("\\u")) || parser->rest.length < 4)
        return false;
    *unit = 0;
    for (size_t i = 0; i < 4; i++) {
        int digit = hex_digit_value(parser->rest.data[i]);
        if (digit < 0)
            return false;
        *unit = *unit << 4 | (uint32_t)digit;
    }
    parser->rest = slice_drop(parser->rest, 4);
    return true;
}

static void put_utf8(struct buffer *output, uint32_t character)
{
    static const uint32_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    unsigned more = character < 0x80 ? 0 : character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    buffer_put_u8(output, (uint8_t)(leads[more] | character >> (6 * more)));
    while (more--)
        buffer_put_u8(output, (uint8_t)(0x80 | (character >> (6 * more) & 0x3f)));
}

static bool take_escape(struct parser *parser)
{
    struct slice letters = SLICE("\"\\/bfnrt");
    if (parser->rest.length < 2 || parser->rest.data[0] != '\\')
        return false;
    size_t index = slice_find(letters, parser->rest.data[1]);
    if (index < letters.length) {
        buffer_put_u8(parser->scratch, (uint8_t) "\"\\/\b\f\n\r\t"[index]);
        parser->rest = slice_drop(parser->rest, 2);
        return true;
    }

    uint32_t character = 0;
    uint32_t low = 0;
    if (!take_code_unit(parser, &character))
        return false;
    struct parser ahead = *parser;
    if ((character & 0xfc00) == 0xd800 && take_code_unit(&ahead, &low) &&
        (low & 0xfc00) == 0xdc00) {
        character = 0x10000 + ((character & 0x3ff) << 10 | (low & 0x3ff));
        *parser = ahead;
    }
    put_utf8(parser->scratch, character);
    return true;
}

/* After the opening quote. Adds the contents to the scratch buffer. */
static bool copy_contents(struct parser *parser)
{
    do
        buffer_append(parser->scratch, take_plain(parser));
    while (!slice_starts_with(parser->rest, SLICE("\"")) && take_escape(parser));
    return take_byte(parser, '"');
}

/* After the opening quote. */
static bool take_string(struct parser *parser, struct slice *text)
{
    struct slice start = parser->rest;
    *text = take_plain(parser);
    if (take_byte(parser, '"'))
        return true;

    size_t begun = buffer_length(parser->scratch);
    parser->rest = start;
    bool valid = copy_contents(parser);
    *text = slice_drop(buffer_slice(parser->scratch), begun);
    return valid;
}

static bool take_key(struct parser *parser, struct slice *key)
{
    return take_mark(parser, '"') && take_string(parser, key) && take_mark(parser, ':');
}

static bool take_value(struct parser *parser, unsigned depth, struct json_value *value);

/* NOLINTBEGIN(misc-no-recursion): DEPTH_LIMIT bounds it. */
static bool take_array(struct parser *parser, unsigned depth, struct slice *strings)
{
    size_t begun = buffer_length(parser->scratch);
    struct json_value item;
    if (take_mark(parser, ']'))
        return true;
    for (;;) {
        if (!(take_mark(parser, '"') ? copy_contents(parser) : take_value(parser, depth, &item)))
            return false;
        if (!take_mark(parser, ','))
            break;
        buffer_put_u8(parser->scratch, ',');
    }
    *strings = slice_drop(buffer_slice(parser->scratch), begun);
    return take_mark(parser, ']');
}

static bool take_object(struct parser *parser, unsigned depth, json_visitor *visit)
{
    struct slice key;
    struct json_value item;
    if (take_mark(parser, '}'))
        return true;
    do {
        if (!take_key(parser, &key) || !take_value(parser, depth, &item) ||
            (visit && !visit(parser->context, key, item)))
            return false;
    } while (take_mark(parser, ','));
    return take_mark(parser, '}');
}

static bool take_value(struct parser *parser, unsigned depth, struct json_value *value)
{
    *value = (struct json_value){JSON_VALUE_STRING, {0}};
    if (take_mark(parser, '"'))
        return take_string(parser, &value->text);
    value->type = JSON_VALUE_NULL;
    if (take_word(parser, SLICE("null")))
        return true;
    value->type = JSON_VALUE_ARRAY;
    if (take_byte(parser, '['))
        return depth < DEPTH_LIMIT && take_array(parser, depth + 1, &value->text);

    struct slice start = parser->rest;
    bool valid = true;
    value->type = JSON_VALUE_BOOLEAN;
    if (take_byte(parser, '{')) {
        value->type = JSON_VALUE_OBJECT;
        valid = depth < DEPTH_LIMIT && take_object(parser, depth + 1, NULL);
    } else if (!take_word(parser, SLICE("true")) && !take_word(parser, SLICE("false"))) {
        value->type = JSON_VALUE_NUMBER;
        valid = take_number(parser);
    }
    value->text = slice_take(start, start.length - parser->rest.length);
    return valid;
}
/* NOLINTEND(misc-no-recursion) */

bool json_line_read(struct slice line, struct buffer *scratch, json_visitor *visit, void *context)
{
    struct parser parser = {line, scratch, context};
    (void)buffer_reserve(scratch, line.length);
    bool valid = take_mark(&parser, '{') && take_object(&parser, 0, visit);
    skip_space(&parser);
    return valid && !parser.rest.length;
}
