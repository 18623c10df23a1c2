#include "config/node.h"

#include "lib/base/buffer.h"
#include "lib/base/spelling.h"

enum {
    DURATION_LIMIT_HOURS = 24 * 7,
};

static void reject_key(const struct node *key, const struct key *keys, size_t key_count,
                       struct error *error)
{
    struct buffer fix = {0};
    struct spelling spelling = {.written = key->text};
    for (size_t i = 0; i < key_count; i++)
        spelling_offer(&spelling, slice_of(keys[i].name));
    if (spelling.nearest.length > 0)
        buffer_printf(&fix, "did you mean \"%.*s\"?", SLICE_PRINT(spelling.nearest));
    for (size_t i = 0; spelling.nearest.length == 0 && i < key_count; i++)
        buffer_printf(&fix, "%s%s", i ? ", " : "the keys here are ", keys[i].name);
    (void)error_at(error, key->position, "unknown key \"%.80s\"; %s", key->text.data,
                   buffer_string(&fix));
    buffer_free(&fix);
}

static bool expect_map(const struct node *node, struct error *error)
{
    return node->kind == NODE_MAP || node->kind == NODE_NULL ||
           error_at(error, node->position,
                    "expected keys with values; write \"key: value\" lines, with a space after "
                    "each colon");
}

bool node_read_keys(const struct node *node, const struct key *keys, size_t key_count,
                    struct error *error)
{
    if (!expect_map(node, error))
        return false;
    for (const struct node *value = node->first; value; value = value->next) {
        size_t i = 0;
        while (i < key_count && !slice_is(value->key->text, keys[i].name))
            i++;
        if (i == key_count) {
            reject_key(value->key, keys, key_count, error);
            return false;
        }
        if (!keys[i].read(keys[i].context, value, error))
            return false;
    }
    return true;
}

bool node_read_values(const struct node *node, node_reader *read, void *context,
                      struct error *error)
{
    if (!expect_map(node, error))
        return false;
    for (const struct node *value = node->first; value; value = value->next) {
        if (!read(context, value, error))
            return false;
    }
    return true;
}

bool node_read_texts(const struct node *node, node_reader *read, void *context, struct error *error)
{
    if (node->kind == NODE_NULL)
        return true;
    if (node->kind != NODE_LIST)
        return node_expect_text(node, error) && read(context, node, error);
    for (const struct node *item = node->first; item; item = item->next) {
        if (!node_expect_text(item, error) || !read(context, item, error))
            return false;
    }
    return true;
}

size_t node_text_count(const struct node *node)
{
    return node->kind == NODE_LIST ? node->count : node->kind != NODE_NULL;
}

bool node_expect_text(const struct node *node, struct error *error)
{
    if (node->kind == NODE_LIST)
        return error_at(error, node->position,
                        "expected one value, not a list; put quotes around a value that starts "
                        "with [");
    if (node->kind == NODE_MAP)
        return error_at(error, node->position,
                        "expected a value, not keys; check the indentation, and leave no space "
                        "after a colon within a value");
    if (node->kind == NODE_NULL || node->text.length == 0)
        return error_at(error, node->position, "a value is missing; fill it in or remove the line");
    return true;
}

bool node_read_bool(void *context, const struct node *node, struct error *error)
{
    bool *value = context;
    *value = slice_equal_fold(node->text, SLICE("true"));
    return *value || slice_equal_fold(node->text, SLICE("false")) ||
           error_at(error, node->position, "this is not a truth value; write true or false");
}

bool node_read_duration(void *milliseconds, const struct node *node, struct error *error)
{
    enum {
        HOUR = 60 * 60 * 1000
    };
    static const struct {
        const char *name;
        uint32_t size;
    } units[] = {{"ms", 1}, {"s", 1000}, {"m", 60 * 1000}, {"h", HOUR}, {"d", 24 * HOUR}};

    if (!node_expect_text(node, error))
        return false;
    size_t digits = 0;
    while (digits < node->text.length && ascii_is_digit(node->text.data[digits]))
        digits++;
    struct slice unit = slice_trim(slice_drop(node->text, digits));
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        uint64_t count = 0;
        if (slice_is(unit, units[i].name) &&
            slice_to_number(slice_take(node->text, digits),
                            DURATION_LIMIT_HOURS * HOUR / units[i].size, &count) &&
            count > 0) {
            *(uint32_t *)milliseconds = (uint32_t)count * units[i].size;
            return true;
        }
    }
    return error_at(error, node->position,
                    "this is not a duration from 1ms to %dd; write a whole number and a unit, as "
                    "in 200ms, 30s, 2m, 1h or 1d",
                    DURATION_LIMIT_HOURS / 24);
}

bool node_hold(void *held, const struct node *node, struct error *error)
{
    (void)error;
    *(const struct node **)held = node;
    return true;
}
