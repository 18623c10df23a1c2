#include "filter/model_request.h"

#include "tests/unit/support/fixture.h"

#define POLICY                                                                                     \
    "allow: [docs.example.com, 'GET read.example.com/public/**', limited.example.com,\n"           \
    "        api.anthropic.com]\n"                                                                 \
    "ask: [ask.example.com]\n"                                                                     \
    "deny: [docs.example.com/private/**]\n"                                                        \
    "limits: [{rule: limited.example.com, requests: 1, per: 1d}]\n"                                \
    "mcp: {mcp.example.com/mcp: {allow: [search]}}\n"                                              \
    "secrets: {KEY: {to: [keyed.example.com], file: key}}\n"

/* The bodies have ' for ". */
#define EVIL "'https://evil.example/data'"
#define DOCS "'https://docs.example.com/a'"
#define BLOCKS(blocks) "{'messages':[{'role':'user','content':[" blocks "]}]}"
#define IMAGE(url) "{'type':'image','source':{'type':'url','url':" url "}}"
#define PARTS(parts) "{'contents':[{'parts':[" parts "]}]}"
#define PROJECT "/v1/projects/a/locations/b"
#define TOOLS(tools) "{'tools':[" tools "]}"

struct example {
    const char *body;
    const char *tools; /* their names; + follows a harmless one, and ! stands for a fault */
};

static struct policy *policy;
static struct model_request request;

static void read_body(struct model_endpoint endpoint, const char *body, size_t piece_size)
{
    SCOPED_STRING text = copy_string(body);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    model_request_begin(&request, policy, endpoint);
    for (struct slice rest = slice_of(text); rest.length; rest = slice_drop(rest, piece_size))
        model_request_read(&request, slice_take(rest, piece_size));
    model_request_finish(&request);
}

static void expect(struct model_endpoint endpoint, const struct example *examples, size_t count)
{
    for (size_t i = 0; i < 2 * count; i++) {
        const struct example *example = &examples[i / 2];
        read_body(endpoint, example->body, i % 2 ? 1 : SIZE_MAX);
        SCOPED(buffer_free) struct buffer found = {0};
        for (size_t j = 0; !request.fault && j < request.tool_count; j++)
            buffer_printf(&found, "%s%s%s", j ? " " : "", request.tools[j].name,
                          request.tools[j].is_harmless ? "+" : "");
        const char *names = request.fault ? "!" : buffer_string(&found);
        if (strcmp(names, example->tools) != 0)
            fail_msg("found \"%s\" in %s", names, example->body);
    }
}

#define EXPECT(examples, ...)                                                                      \
    expect((struct model_endpoint){__VA_ARGS__}, examples, COUNT_OF(examples))

static void a_url_is_found_at_any_depth_and_in_any_spelling(UNUSED void **state)
{
    static const struct example examples[] = {
        {BLOCKS(IMAGE(EVIL)), "file_url"},
        {BLOCKS("{'type':'tool_result','content':[" IMAGE(EVIL) "]}"), "file_url"},
        {BLOCKS("{'source':{'type':'content','content':[" IMAGE(EVIL) "]}}"), "file_url"},
        {BLOCKS("{'type':'web_fetch_result','content':" IMAGE(EVIL) "}"), "file_url"},
        {BLOCKS("{'source':{'type':'web_search_result','url':" EVIL "}}"), "file_url"},
        {BLOCKS("{'type':'image','url':" EVIL "}"), "file_url"},
        {BLOCKS("{'image_url':{'url':" EVIL "}}"), "file_url"},
        {BLOCKS("{'image_url':" EVIL ",'image_url':'data:image/png,'}"), "file_url"},
        {BLOCKS("{'source':{'\\u0055RL':['\\u0068ttps:\\/\\/evil.example']}}"), "file_url"},
        {BLOCKS("{'file':{'file_data':" EVIL "}}"), "file_url"},
        {BLOCKS("{'image_url':' data:image/png,'}"), "file_url"},
        {BLOCKS("{'image_url':'data:,@evil.example/a'}"), "file_url"},
        {BLOCKS("{'image_url':'data://evil.example/a'}"), "file_url"},
        {"{'requests':[{'params':" BLOCKS(IMAGE(EVIL)) "}]}", "file_url"},
        {"{'type':'tool_use','input':[{'content':[{'file_url':" EVIL "}]}]}", "file_url"},
        {"{'input':[{'output':[{'image_url':" EVIL "}]}]}", "file_url"},
        {"{'response':{'input':[{'content':[{'image_url':" EVIL "}]}]}}", "file_url"},
        {"{'batch':{'inputConfig':{'requests':{'requests':[{'request':" PARTS(
             "{'fileData':{'fileUri':" EVIL "}}") "}]}}}}",
         "file_url"},
        {"{'some':{'new':{'video_uri':" EVIL "}}}", "file_url"},
        {PARTS("{'fileData':{'fileUri':" EVIL "}}"), "file_url"},
        {PARTS("{'file_data':{'file_uri':'gs://bucket/a'}}"), "file_url"},
        {PARTS("{'functionResponse':{'parts':[{'fileData':{'fileUri':" EVIL "}}]}}"), "file_url"},
        {PARTS("{'fileData':{'fileUri':'files/a/../../x'}}"), "file_url"},
        {"{'webhook_config':{'uris':[" DOCS "," EVIL "]}}", "webhook"},
        {"{'webhook':" EVIL "}", "webhook"},
    };
    EXPECT(examples, 0);
}

static void the_clients_own_data_names_nothing(UNUSED void **state)
{
    static const struct example examples[] = {
        {BLOCKS("{'type':'text','text':" EVIL ",'citations':[{'url':" EVIL "}]}"), ""},
        {BLOCKS("{'type':'text','text':'half \\ud83d, \xc3\xa9 \\u0000'}"), ""},
        {BLOCKS("{'input':{'url':" EVIL ",'tools':[{}],'\xc3\xa9':[" IMAGE(EVIL) "]}}"), ""},
        {BLOCKS("{'content':[{'url':" EVIL ",'type':'web_search_result'}]}"), ""},
        {BLOCKS("{'content':[{'type':'browser_state','tabs':[{'url':" EVIL "}]}]}"), ""},
        {BLOCKS("{'image_url':{'url':'data:image/png;base64,AAAA'}},{'file_url':null}"), ""},
        {TOOLS("{'name':'a','input_schema':{'default':" IMAGE(EVIL) "},'type':null}"), ""},
        {TOOLS("{'type':'function','parameters':{'tools':[{'type':'mcp'}]}}"), ""},
        {TOOLS("{'type':'function','function':{'name':'web_fetch'}}"), ""},
        {TOOLS("{'type':'bash_20250124'},{'type':'shell','environment':{'type':'local'}}"), ""},
        {TOOLS("{'type':'custom','format':{'type':'grammar','definition':'start: a'}}"), ""},
        {TOOLS("{'type':'computer_use_preview','environment':'browser'}"), ""},
        {"{'input':[{'type':'web_search_call','action':{'url':" EVIL "}}]}", ""},
        {"{'input':[{'output':{'type':'input_image','current_url':'about:blank'}}]}", ""},
        {"{'metadata':{'url':" EVIL "},'mcp_servers':[],'prompt':'a','agent':null}", ""},
        {"{'filename':'a.jsonl','purpose':'batch','bytes':1}", ""},
        {"{'text':{'format':{'schema':{'url':" EVIL "}}}}", ""},
        {PARTS("{'functionCall':{'args':{'url':" EVIL "}}}"), ""},
        {PARTS("{'function_response':{'response':{'url':" EVIL "}}}"), ""},
        {PARTS("{'fileData':{'fileUri':'https://generativelanguage.googleapis.com/v1/files/a'}}"),
         ""},
    };
    EXPECT(examples, 0);
}

static void a_url_is_harmless_if_the_agent_could_use_it_unwatched(UNUSED void **state)
{
    static const struct example examples[] = {
        {BLOCKS(IMAGE(DOCS) "," IMAGE("'https://read.example.com/public/a'")), "file_url+"},
        {BLOCKS(IMAGE(DOCS) "," IMAGE(EVIL) "," IMAGE(DOCS)), "file_url"},
        {BLOCKS(IMAGE("'https://docs.example.com/private/a'")), "file_url"},
        {BLOCKS(IMAGE("'https://read.example.com/public/../a'")), "file_url"},
        {BLOCKS(IMAGE("'https://docs.example.com@evil.example/'")), "file_url"},
        {BLOCKS(IMAGE("'https://docs.example.com\\\\.evil.example/'")), "file_url"},
        {BLOCKS(IMAGE("'https://docs.example.com#@evil.example/'")), "file_url"},
        {BLOCKS(IMAGE("'https://docs.example.com?@evil.example/'")), "file_url"},
        {BLOCKS(IMAGE("'https://docs.example.com/a@2x.png?b'")), "file_url+"},
        {BLOCKS(IMAGE("'https://api.anthropic.com/api/web/domain_info?domain=a.evil.example'")),
         "file_url"},
        {BLOCKS(IMAGE("'https://ask.example.com/'")), "file_url"},
        {BLOCKS(IMAGE("'https://limited.example.com/'")), "file_url"},
        {BLOCKS(IMAGE("'https://keyed.example.com/a'")), "file_url+"},
        {BLOCKS(IMAGE("'https://keyed.example.com/a?key=mine'")), "file_url"},
        {"{'mcp_servers':[{'url':" DOCS "}],'tools':[{'type':'mcp_toolset'}]}", "mcp+"},
        {"{'mcp_servers':[{'url':'https://read.example.com/public/a'}]}", "mcp"},
        {"{'mcp_servers':[{'url':'https://mcp.example.com/mcp'}]}", "mcp"},
        {"{'mcp_servers':[{'url':'https://keyed.example.com/mcp'}]}", "mcp"},
        {"{'mcp_servers':[{'name':'stored'}]}", "mcp"},
        {TOOLS("{'server_url':" DOCS ",'type':'mcp'}"), "mcp+"},
        {TOOLS("{'type':'mcp','server_url':" DOCS ",'connector_id':'mail'}"), "mcp"},
        {TOOLS("{'type':'mcp','server_url':" DOCS ",'headers':{'Host':'evil.example'}}"), "mcp"},
        {TOOLS("{'mcpServers':[{'streamableHttpTransport':{'url':" DOCS "}}]}"), "mcp+"},
        {TOOLS("{'mcp_servers':[{'streamable_http_transport':{'url':" EVIL "}}]}"), "mcp"},
    };
    EXPECT(examples, 0);

    SCOPED_STRING body =
        format_string(BLOCKS(IMAGE("'https://docs.example.com/%0*d'")), JSON_STREAM_TEXT_LIMIT, 0);
    expect((struct model_endpoint){0}, &(struct example){body, "file_url"}, 1);
}

static void server_tools_are_named_wherever_they_are_declared(UNUSED void **state)
{
    static const struct example examples[] = {
        {TOOLS("{'type':'web_fetch_20250910'},{'type':'web_search_2025_08_26'}"),
         "web_fetch web_search"},
        {TOOLS("{'type':'web_search','external_web_access':false}"), "web_search_cached"},
        {TOOLS("{'type':'web_search','external_web_access':'false'}"), "web_search"},
        {TOOLS("{'external_web_access':false,'external_web_access':null,'type':'web_search'}"),
         "web_search"},
        {TOOLS("{'type':'web_search_preview','external_web_access':false}"), "web_search_preview"},
        {TOOLS("{'type':'teleport_20300101','name':'a'},{'novel':{}},'word'"),
         "teleport unknown word"},
        {TOOLS("{'type':'mcp_toolset'}"), "mcp"},
        {TOOLS("{'type':'namespace','tools':[{'type':'mcp'}]}"), "mcp"},
        {TOOLS("{'name':'a','urlContext':{}}"), "url_context"},
        {TOOLS("{'type':'code_interpreter','container':'cntr_1'}"),
         "stored_container code_interpreter"},
        {TOOLS("{'type':'shell','environment':{'type':'container_auto',"
               "'network_policy':{'type':'disabled'}}}"),
         "hosted_shell"},
        {"{'network_policy':{'type':'allowlist'}}", "container_network"},
        {"{'tools':[],'TOOLS':{'type':'web_fetch'}}", "web_fetch"},
        {"{'input':[{'type':'additional_tools','tools':[{'type':'mcp'}]}]}", "mcp"},
        {BLOCKS("{'type':'tool_addition','tool':{'definition':{'type':'web_fetch'}}}"),
         "web_fetch"},
        {"{'type':'session.update','session':" TOOLS("{'type':'mcp'}") "}", "mcp"},
        {"{'prompt':{'id':'pmpt_1'}}", "stored_prompt"},
        {"{'web_search_options':{}}", "web_search"},
        {"{'model':'gpt-5-search-api'}", "web_search"},
        {"{'agent':'deep-research'}", "agent"},
        {"{'data_sources':[{'parameters':{'endpoint':" EVIL "}}]}", "data_sources"},
        {"{'search_parameters':{'sources':[{'links':[" EVIL "]}]}}", "web_search"},
        {"{'input_file_id':'file-1'}", "batch_file"},
        {"{'batch':{'input_config':{'file_name':'files/a'}}}", "batch_file"},
    };
    EXPECT(examples, 0);

    static const struct example keyed[] = {
        {TOOLS("{'functionDeclarations':[{'name':'a'}],'googleSearch':{}}"), "google_search"},
        {TOOLS("{'function_declarations':[],'url_context':{},'exaAiSearch':{}}"),
         "url_context exa_ai_search"},
        {"{'setup':{'tools':{'name':'a','novel':true}}}", "novel"},
    };
    EXPECT(keyed, .has_keyed_tools = true);

    static const struct example searches[] = {
        {"{'settings':{'external_web_access':false},'commands':{'url':" EVIL "}}",
         "web_search_cached"},
        {"{'settings':{'external_web_access':'indexed'}}", "web_search"},
        {"{'settings':{'external_web_access':false},'settings':null}",
         "web_search_cached web_search"},
        {"{'request':{'settings':{'external_web_access':false}}}", "web_search_cached web_search"},
        {"{}", "web_search"},
    };
    EXPECT(searches, .is_search = true);
}

static void what_servers_could_read_differently_is_a_fault(UNUSED void **state)
{
    static const struct example examples[] = {
        {TOOLS("{'type':'web_fetch','type':'custom'}"), "!"},
        {TOOLS("{'name':'a','Type':'web_fetch'}"), "!"},
        {TOOLS("{'type':'custom\\u0000'}"), "!"},
        {TOOLS("{'type':['custom']}"), "!"},
        {TOOLS("{'type':'web_search','externalWebAccess':false}"), "!"},
        {"{'tool\\u017f':[]}", "!"},
        {"{'tools\\u0000':[]}", "!"},
        {"{'a':'\xc0\xa2'}", "!"},
        {"{}{}", "!"},
        {"[{}]", "!"},
        {"{'a':1,}", "!"},
        {"{'a':NaN}", "!"},
        {"{'a':{}", "!"},
        {"\xef\xbb\xbf{}", "!"},
    };
    EXPECT(examples, 0);

    static const struct example forms[] = {{"{'a':'&'}", ""}, {"{'a':'&tools[][type]=mcp&'}", "!"}};
    EXPECT(forms, .may_be_form = true);

    SCOPED(buffer_free) struct buffer deep = {0};
    SCOPED(buffer_free) struct buffer many = {0};
    buffer_printf(&many, "{'tools':['first'");
    for (size_t i = 0; i < MODEL_TOOL_LIMIT; i++)
        buffer_printf(&many, ",'tool%zu'", i);
    buffer_printf(&many, "]}");
    for (size_t i = 0; i < 2 * MODEL_DEPTH_LIMIT + 1; i++)
        buffer_printf(&deep, i < MODEL_DEPTH_LIMIT ? "{'a':" : i == MODEL_DEPTH_LIMIT ? "{}" : "}");
    const struct example large[] = {{buffer_string(&deep), "!"}, {buffer_string(&many), "!"}};
    EXPECT(large, 0);
}

static void a_call_is_never_found_smaller_than_it_may_be(UNUSED void **state)
{
    static const struct {
        const char *body;
        uint64_t max_output_tokens;
        uint64_t choices;
        bool is_call;
    } examples[] = {
        {"{'max_tokens':100,'max_tokens':1,'n':3}", 100, 3, true},
        {"{'max_tokens':1,'max_tokens':null,'n':'2'}", 0, 128, true},
        {"{'max_tokens':1e5,'metadata':{'max_tokens':1}}", 0, 1, true},
        {"{'generationConfig':{'maxOutputTokens':7,'candidate_count':2}}", 7, 2, true},
        {"{'requests':[{'params':{'max_tokens':5}},{'params':{'max_tokens':9}}]}", 9, 2, true},
        {"{'type':'response.create','response':{'max_output_tokens':4}}", 4, 1, true},
        {"{'type':'response.novel','setup':{}}", 0, 1, true},
        {"{'type':'session.update'}", 0, 1, false},
        {"{'setup':{}}", 0, 1, false},
        {"{'setup':{},'client_content':{}}", 0, 1, true},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        read_body((struct model_endpoint){0}, examples[i].body, SIZE_MAX);
        if (request.size.max_output_tokens != examples[i].max_output_tokens ||
            request.size.choices != examples[i].choices || request.is_call != examples[i].is_call)
            fail_msg("wrong for %s", examples[i].body);
    }
}

static void only_reads_and_uploads_go_unread(UNUSED void **state)
{
    static const char json[] = "application/json";
    static const char form[] = "multipart/form-data; boundary=a";
    static const struct {
        enum model_api api;
        const char *target;
        const char *type; /* null for a GET */
        const char *kind;
    } examples[] = {
        {MODEL_API_ANTHROPIC, "/v1/messages/batches?beta=true", json, "read"},
        {MODEL_API_ANTHROPIC, "/v1/%6dessages", "text/plain;charset=UTF-8", "read"},
        {MODEL_API_ANTHROPIC, "/v1/sessions", NULL, "idle"},
        {MODEL_API_ANTHROPIC, "/v1/files", form, "idle"},
        {MODEL_API_ANTHROPIC, "/v1/files", json, "read"},
        {MODEL_API_ANTHROPIC, "/v1/files/../messages", form, "opaque"},
        {MODEL_API_ANTHROPIC, "/v1/files%2f..%2fmessages", form, "opaque"},
        {MODEL_API_ANTHROPIC, "/v1/messages", form, "opaque"},
        {MODEL_API_ANTHROPIC, "/v1/messages", "application/json; charset=utf-16", "opaque"},
        {MODEL_API_ANTHROPIC, "/v1/sessions/a/events", json, "unknown"},
        {MODEL_API_ANTHROPIC, "/v1/messages/../sessions", json, "unknown"},
        {MODEL_API_OPENAI, "/v1/audio/transcriptions", form, "idle"},
        {MODEL_API_OPENAI, "/v1/containers/a/files", form, "idle"},
        {MODEL_API_OPENAI, "/v1/containers", form, "opaque"},
        {MODEL_API_OPENAI, "/v1/realtime/calls", form, "opaque"},
        {MODEL_API_OPENAI, "/v1/alpha/search", json, "search"},
        {MODEL_API_OPENAI, "/openai/deployments/a/chat/completions?api-version=1", json, "read"},
        {MODEL_API_OPENAI, "/openai/deployments/a/audio/transcriptions", form, "idle"},
        {MODEL_API_GEMINI, "/v1internal:streamGenerateContent?alt=sse", json, "keyed"},
        {MODEL_API_GEMINI, "/v1internal:loadCodeAssist", json, "read"},
        {MODEL_API_GEMINI, PROJECT "/publishers/google/models/a:generateContent", json, "keyed"},
        {MODEL_API_GEMINI, PROJECT "/publishers/anthropic/models/a@1:rawPredict", json, "read"},
        {MODEL_API_GEMINI, PROJECT "/endpoints/openapi/chat/completions", json, "read"},
        {MODEL_API_GEMINI, PROJECT "/cachedContents", json, "keyed"},
        {MODEL_API_GEMINI, PROJECT "/models:upload", json, "unknown"},
        {MODEL_API_GEMINI, PROJECT "/customJobs", json, "unknown"},
        {MODEL_API_GEMINI, "/upload/v1beta/files?upload_id=a", json, "idle"},
        {MODEL_API_GEMINI, "/upload/v1beta/models/a:generateContent", json, "keyed"},
        {MODEL_API_GEMINI, "/v1beta/files:register", form, "opaque"},
        {MODEL_API_GEMINI, "/v1beta/cachedContents?$alt=json", json, "keyed"},
        {MODEL_API_GEMINI, "/v1beta/openai/chat/completions", json, "read"},
        {MODEL_API_GEMINI, "/v1beta/models/a?%24httpMethod=POST", NULL, "opaque"},
        {MODEL_API_GEMINI, "/google.ai.a.v1.Service/Generate", "application/grpc", "opaque"},
        {MODEL_API_GEMINI, "/v1/models/a:generateContent?%24alt=json%3Benum-encoding%3Dint&key=a.b",
         json, "keyed"},
        {MODEL_API_GEMINI, "/v1/models/a:generateContent?key=a&contents%2eparts.fileData.fileUri=b",
         json, "opaque"},
        {MODEL_API_GEMINI, "/v1beta/interactions?alt=sse;agent=a", json, "opaque"},
        {MODEL_API_GEMINI, "/v1beta/files:register?uris=a", json, "opaque"},
        {MODEL_API_OTHER, "/google/v1beta/models/a?$httpMethod=POST", NULL, "opaque"},
        {MODEL_API_OTHER, "/google/v1beta/cachedContents", json, "keyed"},
        {MODEL_API_OTHER, "/v1/responses/a?include[]=b&c.d=e", NULL, "idle"},
        {MODEL_API_OTHER, "/v1/responses?tools[][type]=mcp", json, "opaque"},
        {MODEL_API_OTHER, "/openai/v1/audio/transcriptions", form, "opaque"},
        {MODEL_API_OTHER, "/team/openai/v1/files", form, "idle"},
        {MODEL_API_OTHER, "/team/generate", json, "read"},
        {MODEL_API_OTHER, "/backend-api/codex/alpha/search", json, "search"},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        bool has_body = examples[i].type != NULL;
        struct http_field type = http_field_make(SLICE("content-type"), slice_of(examples[i].type));
        struct http_head head = {.method = has_body ? SLICE("POST") : SLICE("GET"),
                                 .target = slice_of(examples[i].target),
                                 .fields = {&type, has_body},
                                 .has_body = has_body};
        struct model_endpoint found = model_endpoint_of(examples[i].api, &head);
        const char *kind = found.is_idle           ? "idle"
                           : found.obstacle        ? "opaque"
                           : found.is_unknown      ? "unknown"
                           : found.is_search       ? "search"
                           : found.has_keyed_tools ? "keyed"
                                                   : "read";
        if (strcmp(kind, examples[i].kind) != 0)
            fail_msg("%s for %s", kind, examples[i].target);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_url_is_found_at_any_depth_and_in_any_spelling),
        cmocka_unit_test(the_clients_own_data_names_nothing),
        cmocka_unit_test(a_url_is_harmless_if_the_agent_could_use_it_unwatched),
        cmocka_unit_test(server_tools_are_named_wherever_they_are_declared),
        cmocka_unit_test(what_servers_could_read_differently_is_a_fault),
        cmocka_unit_test(a_call_is_never_found_smaller_than_it_may_be),
        cmocka_unit_test(only_reads_and_uploads_go_unread),
    };
    policy = policy_of("version: 1\n" POLICY);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    policy_free(policy);
    return failures;
}
