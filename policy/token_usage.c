#include "policy/token_usage.h"

#include <inttypes.h>

static uint64_t add(uint64_t a, uint64_t b)
{
    return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

uint64_t token_usage_total(struct token_usage tokens)
{
    return add(tokens.input, tokens.output);
}

struct token_usage token_usage_sum(struct token_usage a, struct token_usage b)
{
    return (struct token_usage){add(a.input, b.input), add(a.output, b.output),
                                add(a.cached, b.cached)};
}

void token_usage_describe(struct token_usage tokens, struct buffer *text)
{
    buffer_printf(text, "tokens: %" PRIu64 " in", tokens.input);
    if (tokens.cached)
        buffer_printf(text, " (%" PRIu64 " cached)", tokens.cached);
    buffer_printf(text, ", %" PRIu64 " out", tokens.output);
}

void token_usage_write_json(struct token_usage tokens, struct buffer *output)
{
    if (token_usage_total(tokens))
        buffer_printf(output,
                      ",\"tokens\":{\"input\":%" PRIu64 ",\"output\":%" PRIu64
                      ",\"cached\":%" PRIu64 "}",
                      tokens.input, tokens.output, tokens.cached);
}
