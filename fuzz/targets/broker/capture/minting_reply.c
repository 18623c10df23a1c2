/*
 * A reply in which nothing is found is unchanged. Any other can be read again, and then has only
 * placeholders where its values were. No text makes an expiry overflow.
 */
#include "broker/capture/reply.h"

#include "fuzz/fuzz.h"
#include "fuzz/support/fixed_policy.h"

#define PLACEHOLDER "the-placeholder"

static const char policy_text[] =
    "secrets: {A: {to: [a.example]}}\n"
    "capture:\n"
    "  nested: {from: a.example, values: [json:/a/*/b/0, json:/~0~1],\n"
    "           expires: json:/a/*/c, url: json:/a/*/d}\n";

static const struct policy *policy;

static void replace(struct slice body, struct buffer *output, size_t *count, bool is_again)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct http_fields fields = {0};
    SCOPED(minting_reply_free) struct minting_reply reply = {&arena, &fields, .body = body};
    const char *problem = minting_reply_read(&reply, policy, ~(capture_set)0);
    PROPERTY(!is_again || (!problem && reply.count == *count));
    if (problem)
        return;
    for (size_t i = 0; i < reply.count; i++) {
        PROPERTY(http_is_field_value(reply.minted[i].value) && reply.minted[i].value.length);
        PROPERTY(!is_again || slice_is(reply.minted[i].value, PLACEHOLDER) ||
                 reply.minted[i].capture->is_aws);
        reply.minted[i].placeholder = SLICE(PLACEHOLDER);
    }
    minting_reply_write(&reply, output);
    PROPERTY(reply.count || slice_equal(buffer_slice(output), body));
    *count = reply.count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!policy)
        policy = fixed_policy(policy_text);
    struct slice text = fuzz_input(data, size);
    SCOPED(buffer_free) struct buffer once = {0};
    SCOPED(buffer_free) struct buffer twice = {0};
    size_t count = 0;
    replace(text, &once, &count, false);
    if (count)
        replace(buffer_slice(&once), &twice, &count, true);
    uint64_t seconds = 0;
    PROPERTY(!expiry_parse(text, 1, &seconds) || seconds < INT64_MAX);
    return 0;
}
