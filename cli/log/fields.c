#include "cli/log/fields.h"

#include <math.h>
#include <stdlib.h>

#include "lib/http/json_text.h"

enum {
    FIELD_LIMIT = 32,
    DEPTH_LIMIT = 2048,
    EXACT_DIGITS = 15, /* a double holds any number of so many */
};

struct reading {
    struct fields fields;
    struct buffer *scratch;
    bool has_escapes;
    size_t next; /* the field after the last one found, since lines mostly keep the table's order */
    struct slice values[FIELD_LIMIT];
};

/* Drops the fraction. False unless it is short, and has no sign or exponent. */
static bool read_short_number(struct slice value, uint64_t *number)
{
    bool in_fraction = false;
    uint64_t whole = 0;
    if (value.length > EXACT_DIGITS)
        return false;
    for (size_t i = 0; i < value.length; i++) {
        if (value.data[i] == '.')
            in_fraction = true;
        else if (!ascii_is_digit(value.data[i]))
            return false;
        else if (!in_fraction)
            whole = whole * 10 + (uint64_t)(value.data[i] - '0');
    }
    *number = whole;
    return true;
}

static double read_real(struct slice value)
{
    SCOPED(buffer_free) struct buffer copy = {0};
    buffer_append(&copy, value);
    return strtod(buffer_string(&copy), NULL);
}

static bool begins_number(char c)
{
    return c == '-' || ascii_is_digit(c);
}

/* Moves a string out of checked text. False for half a surrogate pair, or a NUL in a name. */
static bool take_portable_string(struct slice *rest)
{
    bool has_nul = false;
    size_t at = 1;
    while (rest->data[at] != '"') {
        struct json_escape escape = {.length = 1, .is_valid = true};
        if (rest->data[at] == '\\')
            escape = json_text_read_escape(slice_drop(*rest, at));
        if (!escape.is_valid && escape.bytes[0])
            return false;
        has_nul |= !escape.is_valid;
        at += escape.length;
    }
    for (at++; at < rest->length && (uint8_t)rest->data[at] <= ' ';)
        at++;
    *rest = slice_drop(*rest, at);
    return !has_nul || !slice_starts_with(*rest, SLICE(":"));
}

/*
 * RFC 8259 sections 6, 8.2 and 9 leave some JSON to each reader. keyhole writes none of it, so it
 * is damage: those strings, a number too large for a double, and very deep nesting.
 */
static bool is_portable(struct slice rest, size_t depth)
{
    while (rest.length) {
        char c = rest.data[0];
        size_t length = 1;
        depth -= c == ']' || c == '}';
        if (depth >= DEPTH_LIMIT && (uint8_t)c > ' ')
            return false;
        depth += c == '[' || c == '{';
        if (c == '"') {
            if (!take_portable_string(&rest))
                return false;
            continue;
        }
        if (begins_number(c)) {
            uint64_t number = 0;
            while (length < rest.length && slice_has(SLICE("0123456789.eE+-"), rest.data[length]))
                length++;
            struct slice value = slice_take(rest, length);
            if (!read_short_number(value, &number) && isinf(read_real(value)))
                return false;
        }
        rest = slice_drop(rest, length);
    }
    return true;
}

static struct slice inside_quotes(struct slice string)
{
    return slice_bytes(string.data + 1, string.length - 2);
}

static void append_decoded(struct buffer *output, struct slice string)
{
    for (struct slice rest = inside_quotes(string); rest.length;) {
        size_t length = slice_find(rest, '\\');
        buffer_append(output, slice_take(rest, length));
        rest = slice_drop(rest, length);
        if (rest.length) {
            struct json_escape escape = json_text_read_escape(rest);
            buffer_append(output, slice_bytes(escape.bytes, escape.count));
            rest = slice_drop(rest, escape.length);
        }
    }
}

static struct slice read_text(const struct reading *reading, struct slice string)
{
    if (!reading->has_escapes || !slice_has(string, '\\'))
        return inside_quotes(string);
    size_t begun = buffer_length(reading->scratch);
    append_decoded(reading->scratch, string);
    return slice_drop(buffer_slice(reading->scratch), begun);
}

static struct slice read_list(struct slice array, char separator, struct buffer *scratch)
{
    size_t begun = buffer_length(scratch);
    struct json_item item;
    for (size_t i = 0; json_text_next(&array, &item); i++) {
        if (i)
            buffer_put_u8(scratch, (uint8_t)separator);
        if (item.value.data[0] == '"')
            append_decoded(scratch, item.value);
    }
    return slice_drop(buffer_slice(scratch), begun);
}

/* A count may be as large as UINT64_MAX, which a double rounds up. */
static bool read_number(struct slice value, uint64_t *number)
{
    if (read_short_number(value, number))
        return true;
    double real = read_real(value);
    if (real < 0 || real > 0x1p64)
        return false;
    *number = real < 0x1p64 ? (uint64_t)real : UINT64_MAX;
    return true;
}

static bool note_member(void *context, const struct json_item *member)
{
    struct reading *reading = context;
    /* Only escapes can spoil a string, and a line that has any is looked at whole. */
    if (member->value.data[0] != '"' && !is_portable(member->value, 1))
        return false;
    struct slice name = read_text(reading, member->name);
    size_t count = reading->fields.count;
    for (size_t left = count, i = reading->next; left; left--, i++) {
        i = i < count ? i : 0;
        struct slice key = reading->fields.items[i].key;
        if (key.length == name.length && key.data[0] == name.data[0] && slice_equal(key, name)) {
            reading->values[i] = member->value;
            reading->next = i + 1;
            break;
        }
    }
    return true;
}

static bool read_object(struct slice text, struct fields fields, struct buffer *scratch,
                        char *structure);

/* NOLINTNEXTLINE(misc-no-recursion): only as deep as the tables. */
static bool store(const struct reading *reading, const struct field *field, struct slice value,
                  char *structure)
{
    void *place = structure + field->offset;
    char first = value.data[0];
    if (field->type == FIELD_TEXT && first == '"')
        *(struct slice *)place = read_text(reading, value);
    else if (field->type == FIELD_LIST && first == '[')
        *(struct slice *)place = read_list(value, field->separator, reading->scratch);
    else if (field->type == FIELD_NUMBER && begins_number(first))
        return read_number(value, place);
    else if (field->type == FIELD_FLAG && (first == 't' || first == 'f'))
        *(bool *)place = first == 't';
    else if (field->type == FIELD_OBJECT && first == '{')
        *(bool *)place = true;
    else if (field->type != FIELD_GROUP)
        return first == 'n';
    return first != '{' || read_object(value, field->members, reading->scratch, structure);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool read_object(struct slice text, struct fields fields, struct buffer *scratch,
                        char *structure)
{
    REQUIRE(fields.count <= FIELD_LIMIT);
    struct reading reading = {fields, scratch, .has_escapes = slice_has(text, '\\')};
    if (!json_text_check_members(text, note_member, &reading) ||
        (reading.has_escapes && !is_portable(text, 0)))
        return false;
    for (size_t i = 0; i < fields.count; i++) {
        if (reading.values[i].length &&
            !store(&reading, &fields.items[i], reading.values[i], structure))
            return false;
    }
    return true;
}

bool fields_read(struct slice line, struct fields fields, struct buffer *scratch, void *structure)
{
    buffer_clear(scratch);
    /* No byte is decoded twice or grows by it, so what is copied here never moves. */
    (void)buffer_reserve(scratch, line.length);
    return read_object(line, fields, scratch, structure);
}
