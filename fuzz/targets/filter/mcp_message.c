/*
 * A server that reads the body with jansson finds the method and the tool that were judged. If that
 * is a call, the search finds it too, under any split.
 */
#include "filter/mcp_message.h"

#include <jansson.h>

#include "filter/mcp_search.h"
#include "fuzz/fuzz.h"
#include "lib/base/memory.h"

static struct slice text_in(const json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);
    return slice_bytes(json_string_value(value), json_string_length(value));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice body = fuzz_input(data, size);
    struct mcp_search whole = {0};
    struct mcp_search split = {0};
    mcp_search_body(&whole, body);
    for (size_t i = 0; i < size; i++)
        mcp_search_body(&split, fuzz_input(data + i, 1));
    PROPERTY(whole.has_call == split.has_call && whole.has_version == split.has_version);
    (void)mcp_search_query(body);

    SCOPED(arena_free) struct arena arena = {0};
    struct mcp_message message;
    const char *flaw = mcp_message_read(body, &arena, &message);
    json_auto_t *tree = json_loadb(body.data, size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    bool is_call = slice_is(text_in(tree, "method"), "tools/call");
    PROPERTY(!is_call || whole.has_call);
    PROPERTY(flaw || message.operation_count > 0);
    if (flaw || !tree)
        return 0;
    PROPERTY(slice_equal(message.method, text_in(tree, "method")));
    struct operation first = message.operations[0];
    PROPERTY(is_call == (first.kind == OPERATION_TOOL));
    PROPERTY(!is_call || slice_equal(first.name, text_in(json_object_get(tree, "params"), "name")));
    return 0;
}
