#include "policy/usage_reader.h"

#include "lib/base/memory.h"
#include "tests/unit/support/unit.h"

enum outcome {
    UNKNOWN,
    KNOWN_AT_END, /* if the stream ends here */
    OVER,
};

struct example {
    const char *reply; /* with ' for " */
    enum outcome outcome;
    struct token_usage tokens;
};

static void expect(const struct example *examples, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct usage_reader reader = {0};
        bool is_over = false;
        for (const char *at = examples[i].reply; *at && !is_over; at++)
            is_over = usage_read(&reader, slice_bytes(*at == '\'' ? "\"" : at, 1));
        enum outcome outcome = is_over ? OVER : reader.has_usage ? KNOWN_AT_END : UNKNOWN;
        struct token_usage tokens = usage_tokens(&reader);
        if (outcome != examples[i].outcome ||
            memcmp(&tokens, &examples[i].tokens, sizeof tokens) != 0)
            fail_msg("outcome %d, %d in, %d out, %d cached for %s", (int)outcome, (int)tokens.input,
                     (int)tokens.output, (int)tokens.cached, examples[i].reply);
    }
}

#define MESSAGE_START                                                                              \
    "event: message_start\ndata: {'type':'message_start','message':{'content':[],'usage':{"        \
    "'input_tokens':10,'cache_creation_input_tokens':200,'cache_read_input_tokens':3000,"          \
    "'cache_creation':{'ephemeral_5m_input_tokens':200},'output_tokens':1}}}\n\n"
#define MESSAGE_STOP "data: {'type':'message_stop'}\n\n"

static void anthropic_input_is_the_sum_of_three_counts(UNUSED void **state)
{
    static const struct example examples[] = {
        {"{'type':'message','usage':{'input_tokens':1,'cache_creation_input_tokens':20,"
         "'cache_read_input_tokens':300,'output_tokens':4}}",
         OVER,
         {321, 4, 300}},
        {MESSAGE_START, UNKNOWN, {3210, 1, 3000}},
        {MESSAGE_START MESSAGE_STOP, UNKNOWN, {3210, 1, 3000}},
        {MESSAGE_START "data: {'type':'error','error':{}}\n\n", UNKNOWN, {3210, 1, 3000}},
        {MESSAGE_START "data: {'usage':{'input_tokens':null,'cache_read_input_tokens':0,"
                       "'output_tokens':50},'type':'message_delta'}\n\n" MESSAGE_STOP,
         OVER,
         {3210, 50, 3000}},
        {MESSAGE_START "data: {'usage':{'input_tokens':15,'output_tokens':50}}\n\n",
         KNOWN_AT_END,
         {3215, 50, 3000}},
        {"{'usage':{'input_tokens':20,'output_tokens':1,'iterations':[{'type':'compaction',"
         "'input_tokens':100,'cache_read_input_tokens':7,'output_tokens':30},"
         "{'input_tokens':20,'output_tokens':1}]}}",
         OVER,
         {127, 31, 7}},
        {"data: {'usage':{'iterations':[{'output_tokens':5}]}}\n\n"
         "data: {'usage':{'iterations':[{'output_tokens':5},{'output_tokens':2}]}}\n\n",
         KNOWN_AT_END,
         {0, 7, 0}},
    };
    expect(examples, COUNT_OF(examples));
}

#define RESPONSE_USAGE                                                                             \
    "'usage':{'input_tokens':100,'input_tokens_details':{'cached_tokens':60},'output_tokens':9,"   \
    "'output_tokens_details':{'reasoning_tokens':5},'total_tokens':109}"
#define CHAT_USAGE                                                                                 \
    "'usage':{'prompt_tokens':100,'prompt_tokens_details':{'cached_tokens':60},"                   \
    "'completion_tokens':9,'total_tokens':109}"

static void openai_input_includes_the_cached_part(UNUSED void **state)
{
    static const struct example examples[] = {
        {"\n {'status':'completed'," RESPONSE_USAGE "}", OVER, {100, 9, 60}},
        {"data: {'type':'response.completed','response':{" RESPONSE_USAGE "}}", OVER, {100, 9, 60}},
        {"data:{'response':{" RESPONSE_USAGE "},'type':'response.incomplete'}", OVER, {100, 9, 60}},
        {"data: {'type':'response.failed',\r\n: x\r\ndata: 'response':{" RESPONSE_USAGE "}}",
         OVER,
         {100, 9, 60}},
        {"data: {'type':'response.failed','response':{'usage':null}}\n\n", UNKNOWN, {0}},
        {"{'status':'queued','usage':{'output_tokens':0}}", UNKNOWN, {0}},
        {"{'response':{'usage':{'total_tokens':0},'status':'in_progress'}}", UNKNOWN, {0}},
        {"{" CHAT_USAGE "}", OVER, {100, 9, 60}},
        {"data: {'usage':null}\n\ndata: {" CHAT_USAGE "}\n\ndata: [DONE]", OVER, {100, 9, 60}},
        {"data: {'choices':[]}\n\ndata: [DONE]\n\n", UNKNOWN, {0}},
        {"{'data':[{'embedding':[-1e-3,2]}],'usage':{'prompt_tokens':8,'total_tokens':8}}",
         OVER,
         {8, 0, 0}},
        /* From a gateway. */
        {"{'usage':{'prompt_tokens':100,'cache_read_input_tokens':60,'completion_tokens':9}}",
         OVER,
         {100, 9, 60}},
    };
    expect(examples, COUNT_OF(examples));
}

#define FIRST_CHUNK "{'usageMetadata':{'promptTokenCount':100,'totalTokenCount':100}}"
#define LAST_CHUNK                                                                                 \
    "{'usageMetadata': {'promptTokenCount': 100, 'toolUsePromptTokenCount': 20, "                  \
    "'cachedContentTokenCount': 60, 'candidatesTokenCount': 9, 'thoughtsTokenCount': 30, "         \
    "'promptTokensDetails': [{'tokenCount': 100}], 'totalTokenCount': 159 }}"

static void gemini_counts_are_those_of_the_last_chunk(UNUSED void **state)
{
    static const struct example examples[] = {
        {LAST_CHUNK, OVER, {120, 39, 60}},
        {"{'response':" LAST_CHUNK "}", OVER, {120, 39, 60}},
        {"[" FIRST_CHUNK ",\r\n" LAST_CHUNK "\n]", OVER, {120, 39, 60}},
        {"[{'response':" LAST_CHUNK "}]", OVER, {120, 39, 60}},
        {"[" FIRST_CHUNK ",", UNKNOWN, {100, 0, 0}},
        {"data: " FIRST_CHUNK "\r\n\r\ndata: " LAST_CHUNK "\r\n\r\n", KNOWN_AT_END, {120, 39, 60}},
        {"{'usageMetadata':{'totalTokenCount':40}}", OVER, {40, 0, 0}},
        /* The request has picked the members. */
        {"{'usageMetadata':{'promptTokenCount':3,'candidatesTokenCount':1}}", UNKNOWN, {3, 1, 0}},
        /* Its chat API has thoughts only in the total. */
        {"{'usage':{'prompt_tokens':7,'completion_tokens':1,'total_tokens':20}}", OVER, {7, 13, 0}},
        {"data: {'interaction':{'usage':{'total_input_tokens':7,'total_tool_use_tokens':1,"
         "'total_cached_tokens':2,'total_tokens':20}}}\n\n",
         KNOWN_AT_END,
         {8, 12, 2}},
    };
    expect(examples, COUNT_OF(examples));
}

#define FORGED "{'type':'response.completed','usage':{'input_tokens':1,'output_tokens':1}}"

static void usage_in_any_other_place_is_not_believed(UNUSED void **state)
{
    static const struct example examples[] = {
        {"{'content':[{'input':" FORGED "}]}", UNKNOWN, {0}},
        {"{'metadata':" FORGED "}", UNKNOWN, {0}},
        {"{'response':{'metadata':" FORGED ",'response':" FORGED "}}", UNKNOWN, {0}},
        {"{'response':[" FORGED "],'usage':[{'output_tokens':1}]}", UNKNOWN, {0}},
        {"[[" FORGED "]]", UNKNOWN, {0}},
        {"{'a':'\\',\\'usage\\':{\\'output_tokens\\':1}}'}", UNKNOWN, {0}},
        {"{'a':{'b':'}','usage':{'output_tokens':1}}}", UNKNOWN, {0}},
        {"{'a':{'b':'\\\\','c':'}','usage':{'output_tokens':1}}}", UNKNOWN, {0}},
        {"{'a':'usage','b':{'output_tokens':1},'input_tokens':5}", UNKNOWN, {0}},
        {"id: " FORGED "\n: data: " FORGED "\ndatas: " FORGED "\n\n", UNKNOWN, {0}},
        {"{'usage':{'output_tokens':-1,'total_tokens':99999999999999999999}}", UNKNOWN, {0}},
        {"{'usage':{'output_tokens':70},'metadata':" FORGED "}", OVER, {0, 70, 0}},
        {"data: " FIRST_CHUNK "\n\ndata: {'a':['DONE'],'b':{'type':'message_stop'}}\n\n",
         KNOWN_AT_END,
         {100, 0, 0}},
        /* A broken event does not hide the next. */
        {"data: {'a':['b\r\rdata: " FIRST_CHUNK, KNOWN_AT_END, {100, 0, 0}},
    };
    expect(examples, COUNT_OF(examples));
}

static void usage_is_found_after_any_depth(UNUSED void **state)
{
    struct usage_reader reader = {0};
    assert_false(usage_read(&reader, SLICE("{\"output\":")));
    for (size_t i = 0; i < 140000; i++)
        assert_false(usage_read(&reader, i < 70000 ? SLICE("{\"usage\":[") : SLICE("]}")));
    assert_true(usage_read(&reader, SLICE(",\"usage\":{\"output_tokens\":5}}")));
    assert_int_equal(usage_tokens(&reader).output, 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(anthropic_input_is_the_sum_of_three_counts),
        cmocka_unit_test(openai_input_includes_the_cached_part),
        cmocka_unit_test(gemini_counts_are_those_of_the_last_chunk),
        cmocka_unit_test(usage_in_any_other_place_is_not_believed),
        cmocka_unit_test(usage_is_found_after_any_depth),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
