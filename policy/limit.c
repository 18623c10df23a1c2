#include "policy/limit.h"

#include <inttypes.h>

#include "lib/base/memory.h"
#include "policy/rule_index.h"

struct multiple {
    const char *name;
    uint64_t size;
};

/* Both descend to 1. */
static const struct multiple sizes[] = {
    {"TiB", 1ULL << 40}, {"TB", 1000000000000}, {"GiB", 1 << 30},
    {"GB", 1000000000},  {"MiB", 1 << 20},      {"MB", 1000000},
    {"KiB", 1 << 10},    {"kB", 1000},          {"B", 1},
};
static const struct multiple durations[] = {{"h", 3600000}, {"m", 60000}, {"s", 1000}, {"ms", 1}};

static bool covers(const struct rule *rule, enum scheme scheme, uint16_t port)
{
    return (rule->any_scheme || rule->scheme == scheme) && (rule->port == 0 || rule->port == port);
}

/* For a limit whose host pattern matches. */
static bool counts(const struct limit *limit, const struct request *request)
{
    const struct destination *destination = request->destination;
    if (!covers(&limit->rule, destination->scheme, destination->port))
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
    rule_index_find(limits->index, request->destination, &entries);
    struct rule_cursor cursor = {.entries = &entries};
    limit_set matches = 0;
    for (const struct rule *rule; (rule = rule_cursor_next(&cursor));) {
        /* The rule is a limit's first member. */
        const struct limit *limit = (const void *)rule;
        matches |= (limit_set)counts(limit, request) << (limit - limits->items);
    }
    return matches;
}

static bool includes(const struct host_pattern *outer, const struct host_pattern *inner)
{
    if (outer->kind == HOST_ANY)
        return true;
    if (outer->kind == inner->kind && slice_equal(outer->name, inner->name))
        return true;
    return outer->kind == HOST_BELOW && inner->name.length > outer->name.length &&
           slice_ends_with(inner->name, outer->name) &&
           inner->name.data[inner->name.length - outer->name.length - 1] == '.';
}

static bool share_a_way(const struct rule *a, const struct rule *b)
{
    return (a->any_scheme || b->any_scheme || a->scheme == b->scheme) &&
           (!a->port || !b->port || a->port == b->port);
}

/* An upgrade is a GET too. */
static bool share_a_method(method_set a, method_set b)
{
    return !a || !b || (a & b) || ((a | b) & METHOD_WEBSOCKET);
}

bool limit_may_apply(const struct policy *policy, const struct limit *limit)
{
    const struct rule *own = &limit->rule;
    for (const struct rule *rule = policy->index->first_written; rule; rule = rule->next_written) {
        if (rule->effect != EFFECT_DENY && share_a_way(own, rule) &&
            share_a_method(own->methods, rule->methods) &&
            (includes(&own->host, &rule->host) || includes(&rule->host, &own->host)))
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
    if (unit == UNIT_REQUESTS)
        buffer_printf(text, "%" PRIu64 " request%s", amount, amount == 1 ? "" : "s");
    else
        write_multiple(amount, sizes, text);
    buffer_append(text, SLICE(" per "));
    write_multiple(period, durations, text);
}

bool limit_parse_size(struct slice text, uint64_t *bytes)
{
    size_t digits = 0;
    while (digits < text.length && ascii_is_digit(text.data[digits]))
        digits++;
    struct slice name = digits == text.length ? SLICE("B") : slice_trim(slice_drop(text, digits));
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        uint64_t count = 0;
        if (slice_is(name, sizes[i].name) &&
            slice_to_number(slice_take(text, digits), LIMIT_AMOUNT_MAXIMUM / sizes[i].size,
                            &count)) {
            *bytes = count * sizes[i].size;
            return count > 0;
        }
    }
    return false;
}

void limits_free(struct limits *limits)
{
    if (!limits)
        return;
    for (size_t i = 0; i < limits->count; i++)
        rule_index_free(limits->items[i].alone);
    rule_index_free(limits->index);
}
