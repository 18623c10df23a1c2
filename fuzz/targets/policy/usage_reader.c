/*
 * Any split of a reply gives the same usage. No text changes a reply's usage from inside a string,
 * and no JSON does from inside a member that an API echoes.
 */
#include "policy/usage_reader.h"

#include "fuzz/fuzz.h"
#include "lib/base/encoding.h"
#include "lib/base/memory.h"
#include "lib/http/json_text.h"

static bool is_same(struct token_usage a, struct token_usage b)
{
    return a.input == b.input && a.output == b.output && a.cached == b.cached;
}

static void check_splits(struct slice reply)
{
    struct usage_reader whole = {0};
    struct usage_reader split = {0};
    bool is_over = false;
    for (size_t i = 0; i < reply.length && !is_over; i++)
        is_over = usage_read(&split, slice_bytes(reply.data + i, 1));
    PROPERTY(usage_read(&whole, reply) == is_over);
    PROPERTY(whole.has_usage == split.has_usage && whole.is_error == split.is_error);
    PROPERTY(is_same(usage_tokens(&whole), usage_tokens(&split)));
    PROPERTY(usage_tokens(&whole).cached <= usage_tokens(&whole).input);
}

static void check_echo(struct slice start, struct slice value)
{
    struct usage_reader reader = {0};
    PROPERTY(!usage_read(&reader, start));
    PROPERTY(!usage_read(&reader, SLICE("{\"response\":{\"usage\":{\"input_tokens\":7,"
                                        "\"output_tokens\":5},\"metadata\":")));
    PROPERTY(!usage_read(&reader, value) && !reader.has_usage);
    PROPERTY(usage_read(&reader, SLICE("},\"type\":\"response.completed\"}")));
    PROPERTY(is_same(usage_tokens(&reader), (struct token_usage){7, 5, 0}));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = fuzz_input(data, size);
    check_splits(text);

    SCOPED(buffer_free) struct buffer quoted = {0};
    encode_json_string(&quoted, text);
    check_echo(SLICE("data: "), buffer_slice(&quoted));
    if (json_text_check(text, JSON_STRINGS_WELL_FORMED).length)
        check_echo(SLICE(""), text);
    return 0;
}
