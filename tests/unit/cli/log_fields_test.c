/* The log's reader against jansson, on lines that are put together and damaged at random. */
#include "cli/log/fields.h"

#include <jansson.h>

#include "tests/unit/support/fixture.h"

enum {
    ROUNDS = 30000
};

struct sample {
    struct slice text, list, name;
    uint64_t number, count;
    bool flag, has_object;
};

#define AT(member) offsetof(struct sample, member)

static const struct field object_fields[] = {{SLICE_INIT("text"), FIELD_TEXT, .offset = AT(name)}};
static const struct field group_fields[] = {{SLICE_INIT("n"), FIELD_NUMBER, .offset = AT(count)}};
static const struct field sample_fields[] = {
    {SLICE_INIT("text"), FIELD_TEXT, .offset = AT(text)},
    {SLICE_INIT("list"), FIELD_LIST, AT(list), .separator = ','},
    {SLICE_INIT("n"), FIELD_NUMBER, .offset = AT(number)},
    {SLICE_INIT("flag"), FIELD_FLAG, .offset = AT(flag)},
    {SLICE_INIT("by"), FIELD_OBJECT, AT(has_object), .members = FIELDS(object_fields)},
    {SLICE_INIT("group"), FIELD_GROUP, .members = FIELDS(group_fields)},
};

static struct slice copy_text(const json_t *value, struct buffer *scratch)
{
    size_t begun = buffer_length(scratch);
    for (size_t i = 0; i < (json_is_array(value) ? json_array_size(value) : 1); i++) {
        const json_t *item = json_is_array(value) ? json_array_get(value, i) : value;
        buffer_append(scratch, i ? SLICE(",") : SLICE(""));
        buffer_append(scratch, slice_bytes(json_string_value(item), json_string_length(item)));
    }
    return slice_drop(buffer_slice(scratch), begun);
}

static bool store_all(const json_t *object, struct fields fields, struct buffer *scratch,
                      struct sample *sample)
{
    static const json_type types[] = {JSON_STRING, JSON_ARRAY, JSON_REAL, JSON_TRUE, JSON_OBJECT};
    for (const struct field *field = fields.items; field < fields.items + fields.count; field++) {
        const json_t *value = json_object_get(object, field->key.data);
        if (!value || json_is_null(value) || field->type == FIELD_GROUP ||
            (field->type == FIELD_FLAG && json_is_false(value)))
            continue;
        double number = json_real_value(value);
        void *place = (char *)sample + field->offset;
        if (json_typeof(value) != types[field->type] || number < 0 || number > 0x1p64)
            return false;
        if (field->type == FIELD_NUMBER)
            *(uint64_t *)place = number < 0x1p64 ? (uint64_t)number : UINT64_MAX;
        else if (field->type == FIELD_TEXT || field->type == FIELD_LIST)
            *(struct slice *)place = copy_text(value, scratch);
        else
            *(bool *)place = true;
    }
    return true;
}

/* Whether the line was taken. */
static bool compare(struct slice line)
{
    struct fields fields = FIELDS(sample_fields);
    SCOPED(buffer_free) struct buffer scratch = {0};
    SCOPED(buffer_free) struct buffer copies = {0};
    struct sample a = {0};
    struct sample b = {0};
    (void)buffer_reserve(&copies, line.length);
    json_auto_t *root =
        json_loadb(line.data, line.length, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    bool expected =
        json_is_object(root) && store_all(root, fields, &copies, &a) &&
        store_all(json_object_get(root, "by"), sample_fields[4].members, &copies, &a) &&
        store_all(json_object_get(root, "group"), sample_fields[5].members, &copies, &a);
    if (fields_read(line, fields, &scratch, &b) != expected ||
        (expected && !(slice_equal(a.text, b.text) && slice_equal(a.list, b.list) &&
                       slice_equal(a.name, b.name) && a.number == b.number && a.count == b.count &&
                       a.flag == b.flag && a.has_object == b.has_object)))
        fail_msg("jansson %s %.*s", expected ? "takes" : "refuses", SLICE_PRINT(line));
    return expected;
}

static void put_object(struct buffer *line, size_t depth);

/* NOLINTNEXTLINE(misc-no-recursion) */
static void put_value(struct buffer *line, enum field_type type, size_t depth)
{
    static const char *const strings[] = {
        "",        "a",        "a longer piece", "\\\"",  "\\\\", "\\n", "\\u0000",
        "\\u00e9", "\xc3\xa9", "\\ud83d\\ude00", "1e999", ":",    "]",   "\x7f",
        "\\/",     "\\ud83d"};
    static const char *const numbers[] = {"0",
                                          "443",
                                          "31.4",
                                          "-0",
                                          "-1",
                                          "1E+3",
                                          "25e-1",
                                          "-1e-999",
                                          "1e999",
                                          "999999999999999",
                                          "0.99999999999999999",
                                          "9007199254740993",
                                          "18446744073709551615",
                                          "28446744073709551615"};
    static const char *const words[] = {"true", "false", "null"};
    type = random_below(10) ? type : (enum field_type)random_below(FIELD_GROUP);
    if (type == FIELD_TEXT) {
        const char *first = RANDOM_ITEM(strings);
        buffer_printf(line, "\"%s%s\"", first, RANDOM_ITEM(strings));
    } else if (type == FIELD_NUMBER) {
        buffer_append(line, slice_of(RANDOM_ITEM(numbers)));
    } else if (type == FIELD_FLAG || depth > 2) {
        buffer_append(line, slice_of(RANDOM_ITEM(words)));
    } else if (type == FIELD_LIST) {
        buffer_put_u8(line, '[');
        for (size_t left = random_below(4); left; left--) {
            put_value(line, FIELD_TEXT, depth + 1);
            buffer_append(line, left > 1 ? SLICE(",") : SLICE(" "));
        }
        buffer_put_u8(line, ']');
    } else {
        put_object(line, depth + 1);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void put_object(struct buffer *line, size_t depth)
{
    static const char *const odd_names[] = {"",        "other",    "t\\u0065xt",
                                            "\\u006e", "n\\u0000", "tex"};
    buffer_put_u8(line, '{');
    for (size_t left = random_below(5); left; left--) {
        const struct field *field = &RANDOM_ITEM(sample_fields);
        const char *name = random_below(6) ? field->key.data : RANDOM_ITEM(odd_names);
        buffer_printf(line, "\"%s\"%s", name, random_below(4) ? ":" : " :\t");
        put_value(line, field->type, depth);
        buffer_append(line, left > 1 ? SLICE(", ") : SLICE(""));
    }
    buffer_put_u8(line, '}');
}

static void a_line_reads_as_jansson_reads_it(void **state UNUSED)
{
    static const char damage[] = "{}[]\",:\\ \r\1\x80\xff"
                                 "0e.-";
    size_t counts[2] = {0};
    for (size_t round = 0; round < ROUNDS; round++) {
        SCOPED(buffer_free) struct buffer whole = {0};
        SCOPED(buffer_free) struct buffer line = {0};
        put_object(&whole, 0);
        struct slice text = buffer_slice(&whole);
        counts[compare(text)]++;
        size_t at = random_below(text.length + 1);
        buffer_append(&line, slice_take(text, at));
        buffer_append(&line,
                      slice_bytes(&damage[random_below(sizeof damage - 1)], random_below(2)));
        buffer_append(&line, slice_drop(text, random_below(8) ? at + random_below(2) : 0));
        (void)compare(buffer_slice(&line));
        (void)compare(slice_take(text, at));
    }
    assert_true(counts[0] > ROUNDS / 5 && counts[1] > ROUNDS / 5);
}

static void nesting_ends_where_jansson_ends_it(void **state UNUSED)
{
    size_t taken = 0;
    for (size_t round = 0; round < 12; round++) {
        SCOPED(buffer_free) struct buffer line = {0};
        size_t depth = 2045 + round / 2;
        buffer_append(&line, SLICE("{\"other\":"));
        for (size_t i = 0; i < 2 * depth; i++)
            buffer_printf(&line, "%s%c", i != depth ? "" : round % 2 ? "1" : " ", "[]"[i >= depth]);
        buffer_put_u8(&line, '}');
        taken += compare(buffer_slice(&line));
    }
    assert_int_equal(taken, 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_line_reads_as_jansson_reads_it),
        cmocka_unit_test(nesting_ends_where_jansson_ends_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
