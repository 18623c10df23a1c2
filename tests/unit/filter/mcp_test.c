/* The texts here have ' for ", to be readable. */
#include "filter/mcp.h"

#include "tests/unit/support/policy_text.h"

static struct slice with_quotes(const char *text, struct arena *arena)
{
    char *copy = arena_array(arena, strlen(text) + 1, 1);
    for (size_t i = 0; text[i]; i++)
        copy[i] = (char)(text[i] == '\'' ? '"' : text[i]);
    return slice_of(copy);
}

static void a_message_gives_its_operations_or_is_refused(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"{'id':1,'method':'tools\\/call','params':{'name':'\\u0061','arguments':{'a':'\\u0000'}}}",
         "tool a;"},
        {"{'method':'tools/call','params':{'name':'a'},'result':{}}", "tool a;"},
        {"{'method':'prompts/get','params':{'name':'a'}}", "prompt a;"},
        {"{'method':'resources/read','params':{'name':'a','uri':'b'}}", "resource b;"},
        {"{'method':'resources/subscribe','params':{'uri':'b'}}",
         "resource b;method resources/subscribe;"},
        {"{'method':'subscriptions/listen','params':{'notifications':{}}}",
         "method subscriptions/listen;"},
        {"{'method':'subscriptions/listen','params':{'notifications':"
         "{'resourceSubscriptions':['a','b']}}}",
         "resource a;resource b;method subscriptions/listen;"},
        {"{'method':'completion/complete','params':{'ref':{'type':'ref/prompt','name':'a'}}}",
         "prompt a;method completion/complete;"},
        {"{'method':'completion/complete','params':{'ref':{'type':'ref/resource','uri':'a'}}}",
         "resource a;method completion/complete;"},
        {"{'id':1,'result':{}}", "method (response);"},
        {"{'id':1,'error':{}}", "method (response);"},
        {"{'method':'notifications/cancelled'}", "method notifications/cancelled;"},
        {"{'id':1,'method':'notifications/x'}", "method notifications/x;unknown"},
        {"{'id':1,'method':'Tools/Call','params':[]}", "method Tools/Call;unknown"},
        {"[{'method':'ping'}]", "refused"},
        {"{'method':'ping'}{'method':'ping'}", "refused"},
        {"{'method':'ping','method':'ping'}", "refused"},
        {"{'result':{},'Method':'tools/call'}", "refused"},
        {"{'result':{},'params':{'name':'a'}}", "refused"},
        {"{'method':['ping']}", "refused"},
        {"{'method':'tools/call','params':['a']}", "refused"},
        {"{'method':'tools/call','params':{'name':['a']}}", "refused"},
        {"{'method':'tools/call','params':{'name':'a\\u0000b'}}", "refused"},
        {"{'method':'tools/call','params':{'name':'a','NAME':'b'}}", "refused"},
        {"{'method':'tools/call','params':{'name':'a'},'param\\u017f':{'name':'b'}}", "refused"},
        {"{'method':'completion/complete','params':{'ref':{'type':'x','uri':'a'}}}", "refused"},
        {"{'method':'completion/complete','params':"
         "{'ref':{'type':'ref/prompt','name':'a','uri':'b'}}}",
         "refused"},
        {"{'method':'subscriptions/listen','params':{'notifications':"
         "{'resourceSubscriptions':'a'}}}",
         "refused"},
        {"{'method':'subscriptions/listen','params':{'notifications':"
         "{'resource_subscriptions':['a']}}}",
         "refused"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(arena_free) struct arena arena = {0};
        SCOPED(buffer_free) struct buffer found = {0};
        struct mcp_message message;
        const char *flaw = mcp_message_read(with_quotes(cases[i][0], &arena), &arena, &message);
        for (size_t j = 0; !flaw && j < message.operation_count; j++) {
            operation_write(message.operations[j], &found);
            buffer_put_u8(&found, ';');
        }
        buffer_printf(&found, "%s", flaw ? "refused" : message.is_known ? "" : "unknown");
        if (!slice_is(buffer_slice(&found), cases[i][1]))
            fail_msg("%s gave %s", cases[i][0], buffer_string(&found));
    }
}

/* Byte by byte, with `padding` NULs after each, as in UTF-16 and UTF-32. */
static bool finds_call(const char *text, size_t padding)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct mcp_search search = {0};
    for (struct slice rest = with_quotes(text, &arena); rest.length; rest = slice_drop(rest, 1)) {
        mcp_search_body(&search, slice_take(rest, 1));
        mcp_search_body(&search, slice_bytes("\0\0\0", padding));
    }
    return search.has_call;
}

static void the_search_finds_calls_and_not_talk_of_them(UNUSED void **state)
{
    static const char *const calls[] = {
        "{'method':'tools/call'}",
        "\xef\xbb\xbf [ {'params':{'a':NaN}, 'method'\n:\t'resources/read'",
        "{'method':'ping','METHOD':'prompts/get'}",
        "{'\\u006dethod':'\\u0074ools\\/call'}",
        "/* ' */ {'method'/**/:// x\n'tools\\/call'}",
        "{'\\method':'tools/call'}",
        "{method: completion/complete}",
        "{'a':'\\u','method':'subscriptions/listen'}",
        "{'a':1}\n{'method':'tools/list'}",
    };
    static const char *const others[] = {
        "{'method':'card','title':'tools/call'}",
        "{'payment_method':'tools/call'}",
        "{'jsonrpc':'2.0','method':'eth_call'}",
        "{'text':'{\\'id\\':1,\\'method\\':\\'tools/call\\'}'}",
        "{/* paths */ 'include':['tools/a.c','resources/b']}",
        "{'url':'/a#b','title':'tools/call'}",
        "# Notes\n{'method':'tools/call'}",
    };
    for (size_t padding = 0; padding < 4; padding++) {
        for (size_t i = 0; i < COUNT_OF(calls); i++)
            assert_true(finds_call(calls[i], padding));
        for (size_t i = 0; i < COUNT_OF(others); i++)
            assert_false(finds_call(others[i], padding));
    }
    struct mcp_search search = {0};
    mcp_search_body(&search, SLICE("{'jsonrpc': '2.0', 'method': 'tools/call'}"));
    assert_true(search.has_call && search.has_version);
    assert_true(mcp_search_query(SLICE("/a?id=1&method=tools%2Fcall")));
    assert_true(mcp_search_query(SLICE("/a?m=%7B%22method%22:%22tools/call%22%7D")));
    assert_false(mcp_search_query(SLICE("/method=tools/call?method=get&path=tools/call")));
}

static void expect_edit(bool is_event_stream, const char *reply, const char *expected)
{
    SCOPED(arena_free) struct arena arena = {0};
    SCOPED(buffer_free) struct buffer output = {0};
    struct policy *policy = policy_from_text(
        "mcp: {a.test/mcp: {allow: [a], ask: [b], prompts: [p], resources: ['r://x/*']}}");
    struct destination destination;
    assert_int_equal(destination_parse(SCHEME_HTTPS, SLICE("a.test"), &destination), REFUSAL_NONE);
    struct request request = {&destination, SLICE("GET"), .target = SLICE("/mcp")};
    struct mcp_list editor = {services_match(policy, PROTOCOL_MCP, request, &arena),
                              .is_event_stream = is_event_stream};
    mcp_list_edit(&editor, with_quotes(reply, &arena), &output);
    assert_slice(buffer_slice(&output), with_quotes(expected, &arena).data);
    buffer_free(&editor.entry);
    policy_free(policy);
}

static void refused_entries_are_left_out_of_lists(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"{'result':{'tools':[{'name':'x'},{'name':'a','d':'],\\'\\\\'},{'name':'y'},"
         "{'name':'b'},{'name':'z'}],'nextCursor':'1'},'id':1}",
         "{'result':{'tools':[{'name':'a','d':'],\\'\\\\'},{'name':'b'}],'nextCursor':'1'},"
         "'id':1}"},
        {"{'result':{'tools':[ 1, {}, {'name':'a','name':'x'}]}}", "{'result':{'tools':[]}}"},
        {"{'result':{'prompts':[{'name':'a'},{'name':'p'}],'tools':[{'name':'a'}]}}",
         "{'result':{'prompts':[{'name':'p'}],'tools':[{'name':'a'}]}}"},
        {"{'result':{'resources':[{'uri':'r://x/1'},{'uri':'r://x/..'}]}}",
         "{'result':{'resources':[{'uri':'r://x/1'}]}}"},
        {"{'result':{'resourceTemplates':[{'uriTemplate':'r://{a}'},{'uriTemplate':'r://x/{a}'}]}}",
         "{'result':{'resourceTemplates':[{'uriTemplate':'r://x/{a}'}]}}"},
        {"{'result':{'structuredContent':{'tools':[1]}},'params':{'tools':[2]}}",
         "{'result':{'structuredContent':{'tools':[1]}},'params':{'tools':[2]}}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_edit(false, cases[i][0], cases[i][1]);

    expect_edit(true,
                "data: /a?'[\n\n: {\r\ndata: {'result':{'tools':[{\r\nid: 1\r\n"
                "data:'name':'a'},{'name':\r\ndata:'x'}]}}\r\n\r\ndata: {'par",
                "data: /a?'[\n\n: {\r\ndata: {'result':{'tools':[\r\nid: 1\r\n"
                "data:{'name':'a'}\r\ndata:]}}\r\n\r\ndata: {'par");
    SCOPED_STRING huge = format_string("{'result':{'tools':[{'name':'a'}%*s,{'name':'b'}]}}",
                                       (int)MCP_ENTRY_LIMIT, "");
    expect_edit(false, huge, "{'result':{'tools':[{'name':'b'}]}}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_gives_its_operations_or_is_refused),
        cmocka_unit_test(the_search_finds_calls_and_not_talk_of_them),
        cmocka_unit_test(refused_entries_are_left_out_of_lists),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
