#include "config/policy_edit.h"

#include "config/node.h"
#include "lib/base/encoding.h"

struct edit {
    struct slice text;
    const struct node *root;
    struct slice rule;
    const char *spelt; /* the rule in YAML */
    const char *newline;
    struct arena arena;
    struct buffer result;
};

static const struct node *find_allow(const struct node *root)
{
    const struct node *value = root->kind == NODE_MAP ? root->first : NULL;
    while (value && !slice_is(value->key->text, "allow"))
        value = value->next;
    return value;
}

/* One text stands for a list of one, whose `next` is the next key's value. */
static const struct node *next_rule(const struct node *allow, const struct node *previous)
{
    if (allow && allow->kind == NODE_TEXT)
        return previous ? NULL : allow;
    if (previous)
        return previous->next;
    return allow ? allow->first : NULL;
}

static bool has_rule(const struct node *root, struct slice rule)
{
    const struct node *allow = find_allow(root);
    for (const struct node *each = NULL; (each = next_rule(allow, each));) {
        if (slice_equal(each->text, rule))
            return true;
    }
    return false;
}

/* Adds all that a node says, in a form that no other node has. */
/* NOLINTNEXTLINE(misc-no-recursion): a document's depth is bounded. */
static void write_node(const struct node *node, struct buffer *meaning)
{
    buffer_put_string(meaning, node->key ? node->key->text : SLICE(""));
    buffer_put_u8(meaning, (uint8_t)node->kind);
    buffer_put_string(meaning, node->text);
    buffer_put_u64(meaning, node->count);
    for (const struct node *each = node->first; each; each = each->next)
        write_node(each, meaning);
}

static void write_all_but_rule(const struct node *root, struct slice rule, struct buffer *meaning)
{
    const struct node *allow = find_allow(root);
    for (const struct node *each = root->first; each; each = each->next) {
        if (each != allow)
            write_node(each, meaning);
    }
    for (const struct node *each = NULL; (each = next_rule(allow, each));) {
        if (!slice_equal(each->text, rule))
            buffer_put_string(meaning, each->text);
    }
}

/* Puts `addition` in at this offset. False if the result does not mean what it should. */
static bool try_insert(struct edit *edit, size_t offset, const char *addition)
{
    buffer_clear(&edit->result);
    buffer_append(&edit->result, slice_take(edit->text, offset));
    buffer_append(&edit->result, slice_of(addition));
    buffer_append(&edit->result, slice_drop(edit->text, offset));

    struct error ignored;
    const struct node *root =
        document_parse("", buffer_slice(&edit->result), &edit->arena, &ignored);
    if (!root || !has_rule(root, edit->rule))
        return false;
    SCOPED(buffer_free) struct buffer before = {0};
    SCOPED(buffer_free) struct buffer after = {0};
    write_all_but_rule(edit->root, edit->rule, &before);
    write_all_but_rule(root, edit->rule, &after);
    return slice_equal(buffer_slice(&before), buffer_slice(&after));
}

static size_t line_start(struct slice text, unsigned line)
{
    struct slice rest = text;
    for (unsigned i = 1; i < line; i++)
        rest = slice_drop(rest, slice_find(rest, '\n') + 1);
    return text.length - rest.length;
}

/* Columns count characters. */
static size_t offset_of(struct slice text, struct position position)
{
    size_t offset = line_start(text, position.line);
    for (unsigned i = 1; i < position.column && offset < text.length; i++) {
        do
            offset++;
        while (offset < text.length && ((uint8_t)text.data[offset] & 0xc0) == 0x80);
    }
    return offset;
}

static bool starts_with(const struct edit *edit, const struct node *node, struct slice start)
{
    return slice_starts_with(slice_drop(edit->text, offset_of(edit->text, node->position)), start);
}

/* At the start of a line, or at the end of a file that may lack its last newline. */
static bool try_lines(struct edit *edit, size_t offset, const char *lines)
{
    bool is_line_open = offset && edit->text.data[offset - 1] != '\n';
    return try_insert(edit, offset,
                      arena_format(&edit->arena, "%s%s%s", is_line_open ? edit->newline : "", lines,
                                   edit->newline));
}

static const char *list_item(struct edit *edit, unsigned column)
{
    return arena_format(&edit->arena, "%*s- %s", (int)column - 1, "", edit->spelt);
}

static const char *quoted_rule(struct edit *edit)
{
    SCOPED(buffer_free) struct buffer quoted = {0};
    encode_json_string(&quoted, edit->rule);
    return arena_copy(&edit->arena, buffer_slice(&quoted)).data;
}

/* `text` becomes the first entry between brackets or braces. */
static bool add_to_flow(struct edit *edit, const struct node *node, const char *text)
{
    return try_insert(edit, offset_of(edit->text, node->position) + 1,
                      arena_format(&edit->arena, "%s%s", text, node->count ? ", " : ""));
}

static bool add_key(struct edit *edit)
{
    const struct node *root = edit->root;
    if (starts_with(edit, root, SLICE("{")))
        return add_to_flow(edit, root,
                           arena_format(&edit->arena, "\"allow\": [%s]", quoted_rule(edit)));
    unsigned column = root->kind == NODE_MAP ? root->position.column : 1;
    return try_lines(edit, edit->text.length,
                     arena_format(&edit->arena, "%*sallow:%s%s", (int)column - 1, "", edit->newline,
                                  list_item(edit, column + 2)));
}

static bool add_to_list(struct edit *edit, const struct node *list)
{
    if (starts_with(edit, list, SLICE("[")))
        return add_to_flow(edit, list, quoted_rule(edit));
    const struct node *last = list->first;
    while (last && last->next)
        last = last->next;
    /* If the last item goes on over several lines, the rule comes first. */
    const char *item = list_item(edit, list->position.column);
    return (last && try_lines(edit, line_start(edit->text, last->position.line + 1), item)) ||
           try_lines(edit, line_start(edit->text, list->position.line), item);
}

static bool add_rule(struct edit *edit)
{
    const struct node *allow = find_allow(edit->root);
    if (!allow)
        return add_key(edit);
    if (allow->kind == NODE_LIST)
        return add_to_list(edit, allow);
    struct position key = allow->key->position;
    const char *item = list_item(edit, key.column + 2);
    if (allow->kind == NODE_NULL)
        return try_lines(edit, line_start(edit->text, key.line + 1), item);
    /* One rule becomes the second item of a list. */
    return try_insert(edit, offset_of(edit->text, key) + strlen("allow:"),
                      arena_format(&edit->arena, "%s%s%s%*s-", edit->newline, item, edit->newline,
                                   (int)key.column + 1, ""));
}

bool policy_edit_allow(const char *file, struct buffer *text, struct slice rule,
                       struct error *error)
{
    struct edit edit = {.text = buffer_slice(text), .rule = slice_trim(rule)};
    edit.newline = slice_search(edit.text, SLICE("\r\n")) < edit.text.length ? "\r\n" : "\n";
    bool is_plain = edit.rule.length && ascii_is_letter(edit.rule.data[0]) &&
                    slice_is_alphanumeric(edit.rule, " ,./*_-") && slice_has(edit.rule, '.');
    edit.spelt = is_plain ? arena_copy(&edit.arena, edit.rule).data : quoted_rule(&edit);
    edit.root = document_parse(file, edit.text, &edit.arena, error);

    bool ok = edit.root != NULL;
    if (ok && !has_rule(edit.root, edit.rule)) {
        ok = add_rule(&edit) || error_set(error,
                                          "%s has a layout to which keyhole cannot add a rule; add "
                                          "it under \"allow\" by hand",
                                          file);
        if (ok) {
            buffer_clear(text);
            buffer_append(text, buffer_slice(&edit.result));
        }
    }
    buffer_free(&edit.result);
    arena_free(&edit.arena);
    return ok;
}
