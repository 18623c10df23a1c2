/* Our reader and jansson take the same texts, and find the same members and strings in them. */
#include "lib/http/json_text.h"

#include <jansson.h>
#include <strings.h>

#include "fuzz/fuzz.h"

enum {
    DEPTH_LIMIT = 64, /* each level reads all that is in it again */
};

static bool is_same_text(struct slice literal, const char *text, size_t length)
{
    struct buffer decoded = {0};
    bool is_same = json_text_decode(literal, &decoded) &&
                   slice_equal(buffer_slice(&decoded), slice_bytes(text, length));
    buffer_free(&decoded);
    return is_same;
}

/* What is picked is the one member that a server finds, even if it ignores case. */
static void check_picking(struct slice value, json_t *tree)
{
    const char *const name = "name";
    struct slice picked;
    if (!json_text_pick(value, &name, 1, &picked))
        return;
    PROPERTY(json_is_object(tree));
    size_t count = 0;
    for (void *at = json_object_iter(tree); at; at = json_object_iter_next(tree, at))
        count += strcasecmp(json_object_iter_key(at), name) == 0;
    PROPERTY(count == (picked.length > 0));
    json_auto_t *found =
        json_loadb(picked.data, picked.length, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
    PROPERTY(!count || json_equal(found, json_object_get(tree, name)));
}

/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_LIMIT bounds it. */
static void compare(struct slice value, json_t *tree, size_t depth)
{
    PROPERTY(json_is_string(tree) ==
             is_same_text(value, json_string_value(tree), json_string_length(tree)));
    PROPERTY(json_is_object(tree) == (value.data[0] == '{'));
    PROPERTY(json_is_array(tree) == (value.data[0] == '['));
    check_picking(value, tree);
    if (depth == DEPTH_LIMIT || !(json_is_object(tree) || json_is_array(tree)))
        return;
    size_t count = 0;
    void *member = json_object_iter(tree);
    for (struct json_item item; json_text_next(&value, &item); count++) {
        const char *name = json_object_iter_key(member);
        PROPERTY(name ? is_same_text(item.name, name, strlen(name)) : item.name.length == 0);
        json_t *inner = name ? json_object_iter_value(member) : json_array_get(tree, count);
        PROPERTY(inner != NULL);
        compare(item.value, inner, depth + 1);
        member = json_object_iter_next(tree, member);
    }
    PROPERTY(count == json_array_size(tree) + json_object_size(tree));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = fuzz_input(data, size);
    struct slice value = json_text_check(text, JSON_STRINGS_VALID);
    PROPERTY(!value.length || json_text_check(text, JSON_STRINGS_WELL_FORMED).data == value.data);
    /* jansson overlooks a NUL after a number or a word. */
    if (slice_has(text, '\0')) {
        PROPERTY(value.length == 0);
        return 0;
    }
    json_error_t error;
    json_t *tree =
        json_loadb(text.data, text.length,
                   JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES, &error);
    if (tree) {
        PROPERTY(value.length > 0);
        compare(value, tree, 0);
    } else if (value.length) {
        /* Repeated names are for our callers to judge, and the others are jansson's own limits. */
        enum json_error_code code = json_error_code(&error);
        PROPERTY(code == json_error_duplicate_key || code == json_error_numeric_overflow ||
                 code == json_error_stack_overflow);
    }
    json_decref(tree);
    return 0;
}
