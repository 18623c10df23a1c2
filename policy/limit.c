#include "policy/limit.h"

#include <inttypes.h>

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

static void write_multiple(uint64_t value, const struct multiple *multiple, struct buffer *text)
{
    while (value % multiple->size)
        multiple++;
    buffer_printf(text, "%" PRIu64 "%s", value / multiple->size, multiple->name);
}

void limit_describe(enum unit unit, uint64_t amount, uint32_t period, struct buffer *text)
{
    if (unit == UNIT_REQUESTS)
        buffer_printf(text, "%" PRIu64 " request%s", amount, amount == 1 ? "" : "s");
    else
        write_multiple(amount, size_multiples, text);
    buffer_append(text, SLICE(" per "));
    write_multiple(period, durations, text);
}
