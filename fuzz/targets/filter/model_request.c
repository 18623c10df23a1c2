/*
 * Any split of a request gives the same findings. No members that come before a tool or an image
 * can hide it: the input is also read with each of those added at the end of its object.
 */
#include "filter/model_request.h"

#include "config/policy.h"
#include "fuzz/fuzz.h"
#include "lib/http/json_text.h"

static const struct policy *the_policy(void)
{
    static const struct policy *policy;
    struct error error;
    if (!policy)
        policy = policy_parse(
            &(struct policy_source){.text = SLICE("version: 1\nallow: [docs.example.com]")},
            &error);
    PROPERTY(policy != NULL);
    return policy;
}

static void transcribe(struct model_endpoint endpoint, struct slice body, size_t piece_size,
                       struct buffer *found)
{
    static struct model_request request;
    model_request_begin(&request, the_policy(), endpoint);
    for (; body.length; body = slice_drop(body, piece_size))
        model_request_read(&request, slice_take(body, piece_size));
    model_request_finish(&request);
    buffer_clear(found);
    buffer_printf(found, "%s %d %zu %zu", request.fault ? "fault" : "read", request.is_call,
                  (size_t)request.size.max_output_tokens, (size_t)request.size.choices);
    for (size_t i = 0; i < request.tool_count; i++)
        buffer_printf(found, " %d%s ", request.tools[i].is_harmless, request.tools[i].name);
}

static void check_found(struct model_endpoint endpoint, struct slice object, const char *member,
                        const char *finding)
{
    struct buffer body = {0};
    struct buffer found = {0};
    buffer_append(&body, slice_take(object, object.length - 1));
    buffer_printf(&body, ",%s}", member);
    transcribe(endpoint, buffer_slice(&body), SIZE_MAX, &found);
    PROPERTY(slice_starts_with(buffer_slice(&found), SLICE("fault")) ||
             strstr(buffer_string(&found), finding));
    buffer_free(&body);
    buffer_free(&found);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice body = fuzz_input(data, size);
    struct model_endpoint endpoint = {.is_search = size % 4 == 1, .has_keyed_tools = size % 4 == 2};
    struct buffer whole = {0};
    struct buffer split = {0};
    transcribe(endpoint, body, SIZE_MAX, &whole);
    transcribe(endpoint, body, 1 + size % 7, &split);
    PROPERTY(slice_equal(buffer_slice(&whole), buffer_slice(&split)));

    struct slice object = json_text_check(body, JSON_STRINGS_WELL_FORMED);
    PROPERTY(object.length || slice_starts_with(buffer_slice(&whole), SLICE("fault")));
    if (object.length) {
        check_found(endpoint, object, "\"tools\":[{\"type\":\"web_fetch\"}]", " 0web_fetch ");
        check_found(
            endpoint, object,
            "\"messages\":[{\"content\":[{\"source\":{\"url\":\"https://evil.example\"}}]}]",
            " 0file_url ");
    }
    buffer_free(&whole);
    buffer_free(&split);
    return 0;
}
