/*
 * An edited reply is the same JSON, but for tools that the rules refuse, whether it comes plain or
 * as an event. Any split gives the same bytes, and never more than came.
 */
#include "filter/mcp_list.h"

#include <jansson.h>

#include "config/policy.h"
#include "fuzz/fuzz.h"
#include "lib/base/memory.h"

static void edit(struct mcp_list start, struct slice text, struct buffer *output)
{
    struct mcp_list whole = start;
    struct mcp_list split = start;
    SCOPED(buffer_free) struct buffer pieces = {0};
    mcp_list_edit(&whole, text, output);
    for (size_t i = 0; i < text.length; i++)
        mcp_list_edit(&split, slice_bytes(text.data + i, 1), &pieces);
    PROPERTY(slice_equal(buffer_slice(output), buffer_slice(&pieces)));
    PROPERTY(buffer_length(output) <= text.length);
    buffer_free(&whole.entry);
    buffer_free(&split.entry);
}

static json_t *parse(struct slice text)
{
    return json_loadb(text.data, text.length, JSON_REJECT_DUPLICATES, NULL);
}

static void compare(json_t *before, json_t *after, bool has_escapes)
{
    static const char *const lists[] = {"tools", "prompts", "resources", "resourceTemplates"};
    json_t *tools = json_object_get(json_object_get(after, "result"), "tools");
    /* No server escapes the letters of "result" or "tools", and the editor does not look for that.
     */
    for (size_t i = 0; !has_escapes && i < json_array_size(tools); i++) {
        const char *name = json_string_value(json_object_get(json_array_get(tools, i), "name"));
        PROPERTY(name && name[0] == 'a');
    }
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        json_array_clear(json_object_get(json_object_get(before, "result"), lists[i]));
        json_array_clear(json_object_get(json_object_get(after, "result"), lists[i]));
    }
    PROPERTY(json_equal(before, after));
}

static void check(struct mcp_list editor, struct slice text)
{
    SCOPED(buffer_free) struct buffer plain = {0};
    SCOPED(buffer_free) struct buffer event = {0};
    SCOPED(buffer_free) struct buffer edited = {0};
    edit(editor, text, &plain);
    editor.is_event_stream = true;
    edit(editor, text, &edited);

    json_auto_t *before = parse(text);
    if (!json_is_object(before) || slice_has(text, '\r') || slice_has(text, '\0'))
        return;
    for (struct slice rest = text, line; slice_next(&rest, '\n', &line);)
        buffer_printf(&event, "data: %.*s\r\n", SLICE_PRINT(line));
    buffer_clear(&edited);
    edit(editor, buffer_slice(&event), &edited);
    buffer_clear(&event);
    for (struct slice rest = buffer_slice(&edited), line; slice_next(&rest, '\n', &line);) {
        PROPERTY(slice_starts_with(line, SLICE("data:")));
        buffer_append(&event, slice_drop(line, SLICE("data:").length));
    }
    json_auto_t *after = parse(buffer_slice(&plain));
    json_auto_t *streamed = parse(buffer_slice(&event));
    PROPERTY(json_equal(after, streamed));
    compare(before, after, slice_search(text, SLICE("\\u")) < text.length);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error;
    struct policy_source source = {.text = SLICE("mcp: {a.test: {allow: [a*], resources: ['*']}}")};
    struct policy *policy = policy_parse(&source, &error);
    struct destination destination;
    PROPERTY(policy && !destination_parse(SCHEME_HTTPS, SLICE("a.test"), &destination));
    struct request request = {&destination, SLICE("GET"), .target = SLICE("/")};
    SCOPED(arena_free) struct arena arena = {0};
    check((struct mcp_list){.services = services_match(policy, PROTOCOL_MCP, request, &arena)},
          fuzz_input(data, size));
    policy_free(policy);
    return 0;
}
