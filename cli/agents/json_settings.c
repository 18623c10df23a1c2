/* Merges some keys of the user's JSON settings into the file that the agent keeps in its home. */
#include "cli/agents/setting_text.h"
#include "cli/agents/transfer.h"

enum {
    DEPTH_LIMIT = 8,
    VALUE_LIMIT = 250000, /* each can take 250 bytes of memory, for three of text */
};

json_t *json_parse_object(struct slice text)
{
    SCOPED(buffer_free) struct buffer bare = {0};
    size_t values = 0;
    for (size_t i = 0; i < text.length; i++)
        values += slice_has(SLICE(",[{"), text.data[i]);
    if (values > VALUE_LIMIT)
        return NULL;
    json_strip_comments(text.length ? text : SLICE("{}"), &bare);
    json_t *root = json_loadb(buffer_string(&bare), buffer_length(&bare), JSON_ALLOW_NUL, NULL);
    if (json_is_object(root))
        return root;
    json_decref(root);
    return NULL;
}

void json_file_open(struct transfer *transfer, const char *inside, struct json_file *file)
{
    SCOPED(buffer_free) struct buffer text = {0};
    json_t *root =
        transfer_read(transfer, inside, &text) ? json_parse_object(buffer_slice(&text)) : NULL;
    *file = (struct json_file){inside, root, json_deep_copy(root)};
    if (!root)
        transfer_warn(
            transfer,
            "the sandbox's ~%s is not a JSON object, or is too large; to get your settings, "
            "remove %s%s",
            inside, view_find_home(transfer->view)->source, inside);
}

void json_file_close(struct transfer *transfer, struct json_file *file)
{
    if (file->root && !json_equal(file->root, file->original)) {
        /* Not indented, which would let deep nesting multiply the size. */
        SCOPED_STRING text = json_dumps(file->root, 0);
        if (text)
            transfer_write(transfer, file->inside, slice_of(text));
    }
    json_decref(file->root);
    json_decref(file->original);
}

json_t *json_enter(json_t *object, const char *name)
{
    if (!json_object_get(object, name))
        json_object_set_new(object, name, json_object());
    return json_object_get(object, name);
}

/* The object that holds a dotted key, or null. `key` is left at its last name. */
static json_t *find_holder(json_t *object, const char **key, bool makes)
{
    for (const char *dot; (dot = strchr(*key, '.')); *key = dot + 1) {
        SCOPED_STRING name = format_string("%.*s", (int)(dot - *key), *key);
        object = makes ? json_enter(object, name) : json_object_get(object, name);
    }
    return object;
}

static json_t *find(json_t *object, const char *key)
{
    json_t *holder = find_holder(object, &key, false);
    return json_object_get(holder, key);
}

void json_file_suggest(struct json_file *file, const char *key, json_t *value)
{
    json_t *holder = find_holder(file->root, &key, true);
    if (!json_object_get(holder, key))
        json_object_set(holder, key, value);
    json_decref(value);
}

/* NOLINTBEGIN(misc-no-recursion): DEPTH_LIMIT bounds the depth. */
/* A copy without the strings that may hold a key. Null if it is such a string. */
static json_t *without_keys(json_t *value, unsigned depth)
{
    struct slice text = slice_bytes(json_string_value(value), json_string_length(value));
    if (!value || depth == DEPTH_LIMIT || setting_may_hold_key(text))
        return NULL;
    if (!json_is_array(value) && !json_is_object(value))
        return json_incref(value);
    json_t *copy = json_is_array(value) ? json_array() : json_object();
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_append_new(copy, without_keys(json_array_get(value, i), depth + 1));
    for (void *each = json_object_iter(value); each; each = json_object_iter_next(value, each))
        json_object_set_new(copy, json_object_iter_key(each),
                            without_keys(json_object_iter_value(each), depth + 1));
    return copy;
}
/* NOLINTEND(misc-no-recursion) */

static char *digest_of(const json_t *value)
{
    SCOPED_STRING text = json_dumps(value, JSON_ENCODE_ANY | JSON_SORT_KEYS);
    return transfer_digest(slice_of(text));
}

static void merge_key(struct transfer *transfer, struct json_file *file, json_t *users,
                      const char *key)
{
    SCOPED_STRING name = format_string("%s in %s", key, file->inside);
    SCOPED_JSON value = without_keys(find(users, key), 0);
    const json_t *own = find(file->root, key);
    const char *last = transfer_recall(transfer, name);
    SCOPED_STRING digest = digest_of(value ? value : own);
    bool is_as_last = last && strcmp(last, digest) == 0;
    json_t *holder = find_holder(file->root, &key, value != NULL);
    if (value)
        transfer_record(transfer, name, digest);
    if (value && (!own || (last && !is_as_last)))
        json_object_set(holder, key, value);
    else if (!value && is_as_last)
        json_object_del(holder, key);
}

void json_file_merge(struct transfer *transfer, struct json_file *file, const char *path,
                     const char *const *keys)
{
    SCOPED(buffer_free) struct buffer text = {0};
    host_file_read(transfer, path, &text);
    SCOPED_JSON users = json_parse_object(buffer_slice(&text));
    if (!users)
        transfer_warn(transfer,
                      "%s is not copied to the sandbox: it is not a JSON object, or is too large",
                      path);
    for (; file->root && *keys; keys++)
        merge_key(transfer, file, users, *keys);
}
