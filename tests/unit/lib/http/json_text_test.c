#include "lib/http/json_text.h"

#include <jansson.h>

#include "lib/base/memory.h"
#include "tests/unit/support/unit.h"

static void compare_with_jansson(struct slice text)
{
    json_t *tree =
        json_loadb(text.data, text.length, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
    struct slice rest = json_text_check(text, JSON_STRINGS_VALID);
    if ((rest.length > 0) != (tree != NULL))
        fail_msg("they differ on %.*s", SLICE_PRINT(text));
    size_t count = 0;
    for (struct json_item item;
         (json_is_array(tree) || json_is_object(tree)) && json_text_next(&rest, &item); count++) {
        assert_int_equal(item.name.length > 0, json_is_object(tree));
        assert_int_equal(json_text_check(item.value, JSON_STRINGS_VALID).length, item.value.length);
    }
    assert_int_equal(count, json_array_size(tree) + json_object_size(tree));
    json_decref(tree);
}

static void it_agrees_with_jansson_on_every_small_change_to_a_document(UNUSED void **state)
{
    static const char *const documents[] = {
        " {\"first\" : [1, -0.5e+1, true] ,\"other\\n\":{\"c\":null},\"\":\"\\u00e9\\\"\"}\n",
        "[ [] , {} ,\"a\",false,0 ]",
        "-1E2",
    };
    struct slice bytes = SLICE("{}[],:\"\\ \n\f0-+.enx\xc3");
    for (size_t i = 0; i < COUNT_OF(documents); i++) {
        struct slice text = slice_of(documents[i]);
        for (size_t at = 0; at <= text.length; at++) {
            compare_with_jansson(slice_take(text, at));
            /* Each byte, and then none, is inserted and put in place of another. */
            for (size_t change = 0; change < 2 * (bytes.length + 1); change++) {
                struct buffer changed = {0};
                buffer_append(&changed, slice_take(text, at));
                buffer_append(&changed, slice_take(slice_drop(bytes, change / 2), 1));
                buffer_append(&changed, slice_drop(text, at + change % 2));
                compare_with_jansson(buffer_slice(&changed));
                buffer_free(&changed);
            }
        }
    }
}

static bool pick(const char *text, struct slice values[2])
{
    static const char *const names[] = {"name", "taskId"};
    struct slice object = json_text_check(slice_of(text), JSON_STRINGS_WELL_FORMED);
    assert_true(object.length > 0);
    return json_text_pick(object, names, COUNT_OF(names), values);
}

static void picking_finds_only_the_objects_own_members(UNUSED void **state)
{
    struct slice values[2];
    assert_true(pick("{\"a\": {\"taskId\": 1}, \"a\": 2, \"n\\u0061me\" : [ 3 ] }", values));
    assert_slice(values[0], "[ 3 ]");
    assert_slice(values[1], "");
    assert_true(pick("{\"names\": 1, \"task\": 2, \"taskId\": null}", values));
    assert_slice(values[0], "");
    assert_slice(values[1], "null");
}

static void picking_fails_where_a_server_might_find_another_value(UNUSED void **state)
{
    static const char *const texts[] = {
        "[{\"name\": 1}]",
        "\"name\"",
        "{\"name\": 1, \"name\": 1}",
        "{\"name\": 1, \"n\\u0061me\": 2}",
        "{\"Name\": 1}",
        "{\"name\": 1, \"_name\": 2}",
        "{\"task_id\": 1}",
        "{\"task-id\": 1}",
        "{\"tas\\u212aId\": 1}",
        "{\"name\\u0000\": 1}",
    };
    struct slice values[2];
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (pick(texts[i], values))
            fail_msg("took %s", texts[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_agrees_with_jansson_on_every_small_change_to_a_document),
        cmocka_unit_test(picking_finds_only_the_objects_own_members),
        cmocka_unit_test(picking_fails_where_a_server_might_find_another_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
