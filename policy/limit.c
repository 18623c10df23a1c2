#include "policy/limit.h"

#include <inttypes.h>

#include "lib/base/memory.h"

enum {
    UNSTATED_OUTPUT = 128 * 1000, /* tokens; the most that the vendors' largest models write */
};

const struct multiple size_multiples[] = {
    {"TiB", 1ULL << 40}, {"TB", 1000000000000}, {"GiB", 1 << 30},
    {"GB", 1000000000},  {"MiB", 1 << 20},      {"MB", 1000000},
    {"KiB", 1 << 10},    {"kB", 1000},          {"B", 1},
};
static const struct multiple durations[] = {{"h", 3600000}, {"m", 60000}, {"s", 1000}, {"ms", 1}};

/* For a limit whose host pattern matches. */
static bool counts(const struct limit *limit, const struct request *request)
{
    const struct destination *destination = request->destination;
    if (!rule_covers(&limit->rule, destination))
        return false;
    if (!rule_is_narrowed(&limit->rule) || scheme_is_tunnel(destination->scheme))
        return true;
    /* Whatever a deny rule would refuse, for any reason. */
    struct policy denying = {.index = limit->alone};
    return policy_decide(&denying, request).refusal != REFUSAL_NOT_ALLOWED;
}

limit_set limits_match(const struct limits *limits, const struct request *request)
{
    struct host_entries entries;
    rule_index_find(&limits->index, request->destination, &entries);
    struct rule_cursor cursor = {.entries = &entries};
    limit_set matches = 0;
    for (const struct rule *rule; (rule = rule_cursor_next(&cursor));) {
        /* The rule is a limit's first member. */
        const struct limit *limit = (const void *)rule;
        matches |= (limit_set)counts(limit, request) << (limit - limits->items);
    }
    return matches;
}

static uint64_t bounded(uint64_t amount)
{
    return amount < LIMIT_AMOUNT_MAXIMUM ? amount : LIMIT_AMOUNT_MAXIMUM;
}

/* Prose has about four bytes to a token, but text can be written to have only one. */
uint64_t call_estimate(struct call_size size)
{
    uint64_t output = size.max_output_tokens ? size.max_output_tokens : UNSTATED_OUTPUT;
    if (__builtin_mul_overflow(output, size.choices ? size.choices : 1, &output))
        return LIMIT_AMOUNT_MAXIMUM;
    return bounded(bounded(size.body_bytes) + bounded(output));
}

bool target_may_be_call(struct slice target)
{
    /* How the paths end at the three vendors, at Vertex and Bedrock, and at Ollama. */
    /* clang-format off */
    static const char *const names[] = {
        "messages", "complete", "completions", "responses", "compact", "embeddings",
        "generateContent", "streamGenerateContent", "interactions", "rawPredict", "streamRawPredict",
        "invoke", "invoke-with-response-stream", "converse", "converse-stream", "chat", "generate",
    };
    /* clang-format on */
    struct slice path = slice_before(target, '?');
    while (slice_ends_with(path, SLICE("/")))
        path.length--;
    size_t start = path.length;
    while (start > 0 && path.data[start - 1] != '/' && path.data[start - 1] != ':')
        start--;
    struct slice last = slice_drop(path, start);
    /* A server may decode or resolve any other spelling to one of the names. */
    if (slice_has(path, ';') || slice_has(path, '#') || slice_starts_with(last, SLICE(".")) ||
        (last.length && !slice_is_alphanumeric(last, "-_.")))
        return true;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (slice_equal_fold(slice_before(last, '.'), slice_of(names[i])))
            return true;
    }
    return false;
}

static void write_multiple(uint64_t value, const struct multiple *multiple, struct buffer *text)
{
    while (value % multiple->size)
        multiple++;
    buffer_printf(text, "%" PRIu64 "%s", value / multiple->size, multiple->name);
}

void limit_describe(enum unit unit, uint64_t amount, uint32_t period, struct buffer *text)
{
    if (unit == UNIT_BYTES)
        write_multiple(amount, size_multiples, text);
    else
        buffer_printf(text, "%" PRIu64 " %s%s", amount, unit == UNIT_TOKENS ? "token" : "request",
                      amount == 1 ? "" : "s");
    buffer_append(text, SLICE(" per "));
    write_multiple(period, durations, text);
}
