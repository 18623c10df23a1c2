#include "filter/mcp_list.h"

#include "lib/http/json_text.h"

/* The depths in {"result": {"tools": [...]}}. */
enum {
    IN_MESSAGE = 1,
    IN_RESULT,
    IN_LIST
};

static const struct list_form {
    const char *name;
    const char *member; /* that names an entry */
    enum operation_kind kind;
} forms[] = {
    {"tools", "name", OPERATION_TOOL},
    {"prompts", "name", OPERATION_PROMPT},
    {"resources", "uri", OPERATION_RESOURCE},
    {"resourceTemplates", "uriTemplate", OPERATION_RESOURCE},
};

static bool keeps_entry(const struct mcp_list *editor)
{
    const struct list_form *list = editor->at.list;
    struct slice entry = buffer_slice(&editor->entry);
    struct slice value;
    SCOPED(buffer_free) struct buffer name = {0};
    if (entry.length > MCP_ENTRY_LIMIT ||
        !json_text_pick(json_text_check(entry, JSON_STRINGS_WELL_FORMED), &list->member, 1,
                        &value) ||
        !json_text_decode(value, &name))
        return false;
    struct operation operation = {list->kind, .name = buffer_slice(&name)};
    return !decision_is_final(operation_decide_at(editor->services, operation));
}

static void end_entry(struct mcp_list *editor, struct buffer *output)
{
    if (keeps_entry(editor)) {
        if (editor->at.has_kept_entry)
            buffer_put_u8(output, ',');
        editor->at.has_kept_entry = true;
        buffer_append(output, buffer_slice(&editor->entry));
    }
    buffer_clear(&editor->entry);
}

/* In an object, the last string before a bracket is the name of the member that it opens. */
static void enter(struct mcp_list_position *at, char bracket)
{
    struct slice name = slice_bytes(at->name, at->name_length);
    if (at->depth == IN_MESSAGE)
        at->is_in_result = bracket == '{' && slice_is(name, "result");
    for (size_t i = 0; at->depth == IN_RESULT && i < COUNT_OF(forms); i++) {
        if (at->is_in_result && bracket == '[' && slice_is(name, forms[i].name)) {
            at->list = &forms[i];
            at->has_kept_entry = false;
        }
    }
    at->depth++;
}

static void advance(struct mcp_list_position *at, char c)
{
    if (at->is_in_string) {
        at->is_in_string = at->is_after_backslash || c != '"';
        at->is_after_backslash = !at->is_after_backslash && c == '\\';
        if (at->is_in_string && at->name_length < sizeof at->name)
            at->name[at->name_length++] = c;
    } else if (c == '"') {
        at->is_in_string = true;
        at->name_length = 0;
    } else if (c == '{' || c == '[') {
        enter(at, c);
    } else if ((c == '}' || c == ']') && at->depth) {
        at->depth--;
    }
}

static void take_json(struct mcp_list *editor, char c, struct buffer *output)
{
    struct mcp_list_position *at = &editor->at;
    if (at->list && at->depth == IN_LIST && !at->is_in_string &&
        (c == ',' || c == ']' || c == '}')) {
        end_entry(editor, output);
        if (c == ',')
            return;
        at->list = NULL;
    }
    if (!at->list)
        buffer_put_u8(output, (uint8_t)c);
    else if (buffer_length(&editor->entry) <= MCP_ENTRY_LIMIT)
        buffer_put_u8(&editor->entry, (uint8_t)c);
    advance(at, c);
}

/*
 * Follows the lines of an event stream, and says whether this byte is in an event's data. An entry
 * that spans lines comes out on its last one, and leaves the others empty, which JSON allows.
 */
static bool is_data(struct mcp_list *editor, char c)
{
    const struct slice field = SLICE("data:");
    bool completes_line_end = c == '\n' && editor->is_after_return;
    editor->is_after_return = c == '\r';
    if (c == '\r' || c == '\n') {
        if (editor->column == 0 && !completes_line_end) {
            editor->at = (struct mcp_list_position){0};
            buffer_clear(&editor->entry);
        }
        editor->column = 0;
        return false;
    }
    if (editor->column >= field.length)
        return editor->column == field.length;
    /* A stream may start with a byte order mark. */
    if (editor->column || !slice_has(SLICE("\xef\xbb\xbf"), c))
        editor->column = c == field.data[editor->column] ? editor->column + 1 : SIZE_MAX;
    return false;
}

void mcp_list_edit(struct mcp_list *editor, struct slice data, struct buffer *output)
{
    for (size_t i = 0; i < data.length; i++) {
        if (!editor->is_event_stream || is_data(editor, data.data[i]))
            take_json(editor, data.data[i], output);
        else
            buffer_put_u8(output, (uint8_t)data.data[i]);
    }
    if (!editor->at.list)
        buffer_free(&editor->entry);
}
