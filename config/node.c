#include "config/node.h"

#include "lib/base/buffer.h"
#include "lib/base/spelling.h"
#include "policy/limit.h"

enum {
    DAY = 24 * 60 * 60 * 1000,
    DURATION_LIMIT_DAYS = 7,
};

static void reject_key(const struct node *key, const struct key *keys, size_t key_count,
                       struct error *error)
{
    SCOPED(buffer_free) struct buffer fix = {0};
    struct spelling spelling = {.written = key->text};
    for (size_t i = 0; i < key_count; i++)
        spelling_offer(&spelling, slice_of(keys[i].name));
    if (spelling.nearest.length > 0)
        buffer_printf(&fix, "did you mean \"%.*s\"?", SLICE_PRINT(spelling.nearest));
    for (size_t i = 0; spelling.nearest.length == 0 && i < key_count; i++)
        buffer_printf(&fix, "%s%s", i ? ", " : "the keys here are ", keys[i].name);
    (void)error_at(error, key->position, "unknown key \"%.80s\"; %s", key->text.data,
                   buffer_string(&fix));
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

/* A whole number and a unit, worth from 1 to `maximum`. */
static bool parse_quantity(struct slice text, const struct multiple *unit, uint64_t maximum,
                           uint64_t *value)
{
    size_t digits = 0;
    while (digits < text.length && ascii_is_digit(text.data[digits]))
        digits++;
    for (; !slice_is(slice_trim(slice_drop(text, digits)), unit->name); unit++) {
        if (unit->size == 1)
            return false;
    }
    if (!slice_to_number(slice_take(text, digits), maximum / unit->size, value))
        return false;
    *value *= unit->size;
    return *value > 0;
}

bool size_parse(struct slice text, uint64_t *bytes)
{
    return (slice_to_number(text, LIMIT_AMOUNT_MAXIMUM, bytes) && *bytes > 0) ||
           parse_quantity(text, size_multiples, LIMIT_AMOUNT_MAXIMUM, bytes);
}

bool node_read_duration(void *milliseconds, const struct node *node, struct error *error)
{
    static const struct multiple units[] = {
        {"d", DAY}, {"h", DAY / 24}, {"m", 60000}, {"s", 1000}, {"ms", 1}};
    uint64_t value = 0;
    if (!node_expect_text(node, error))
        return false;
    if (!parse_quantity(node->text, units, (uint64_t)DURATION_LIMIT_DAYS * DAY, &value))
        return error_at(
            error, node->position,
            "this is not a duration from 1ms to %dd; write a whole number and a unit, as "
            "in 200ms, 30s, 2m, 1h or 1d",
            DURATION_LIMIT_DAYS);
    *(uint32_t *)milliseconds = (uint32_t)value;
    return true;
}

bool node_hold(void *held, const struct node *node, struct error *error)
{
    (void)error;
    *(const struct node **)held = node;
    return true;
}
