#include "config/section.h"
#include "lib/base/memory.h"
#include "policy/limit.h"

#define EXAMPLE "{rule: api.example.com, requests: 600, per: 1h}"

struct limit_draft {
    struct arena *arena;
    struct rule *rule;
    struct limit limit;
};

static bool read_rule(void *context, const struct node *node, struct error *error)
{
    struct limit_draft *draft = context;
    if (!node_expect_text(node, error))
        return false;
    draft->rule = rule_parse(node->text, EFFECT_DENY, draft->arena, error);
    if (!draft->rule)
        return error_locate(error, node->position);
    draft->rule->position = node->position;
    return true;
}

/* Such as 5000000, 5_000_000, 500k or 1.5M. A small m could be a slip for minutes. */
static bool parse_count(struct slice text, uint64_t *count)
{
    bool is_thousands = slice_ends_with(text, SLICE("k")) || slice_ends_with(text, SLICE("K"));
    uint64_t scale = is_thousands ? 1000 : slice_ends_with(text, SLICE("M")) ? 1000 * 1000 : 1;
    struct slice number = slice_take(text, text.length - (scale > 1));
    bool is_fraction = false;
    *count = 0;
    for (size_t i = 0; i < number.length; i++) {
        char c = number.data[i];
        if (ascii_is_digit(c)) {
            *count = *count * 10 + (uint64_t)(c - '0');
            scale /= is_fraction ? 10 : 1;
        } else if (c == '.' && !is_fraction) {
            is_fraction = true;
        } else if (c != '_') {
            return false;
        }
        if (!scale || *count > LIMIT_AMOUNT_MAXIMUM / scale)
            return false;
    }
    *count *= scale;
    return *count > 0;
}

static bool read_count(const char *unit, uint64_t *amount, const struct node *node,
                       struct error *error)
{
    return node_expect_text(node, error) &&
           (parse_count(node->text, amount) ||
            error_at(error, node->position,
                     "this is not a number of %s; write a whole number from 1 with no commas, as "
                     "in 600, 500k, 1.5M or 5_000_000, or use deny to permit none",
                     unit));
}

static bool read_requests(void *amount, const struct node *node, struct error *error)
{
    return read_count("requests", amount, node, error);
}

static bool read_tokens(void *amount, const struct node *node, struct error *error)
{
    return read_count("tokens", amount, node, error);
}

static bool read_bytes(void *amount, const struct node *node, struct error *error)
{
    return node_expect_text(node, error) &&
           (size_parse(node->text, amount) ||
            error_at(error, node->position,
                     "this is not a size from 1B to 1024TiB; write a whole number and a unit, as "
                     "in 500kB, 64KiB, 50MiB or 2GB"));
}

/* A rule and a period name a limit's counters, so two limits with both alike are made one. */
static bool merge(struct limit *earlier, const struct limit_draft *draft, struct error *error)
{
    for (size_t unit = 0; unit < UNIT_COUNT; unit++) {
        uint64_t amount = draft->limit.amounts[unit];
        if (earlier->amounts[unit] && amount &&
            earlier->rule.position.file == draft->rule->position.file)
            return error_at(error, draft->rule->position,
                            "an earlier limit has the same rule and period; keep one of them");
        /* The limits of two files both hold if the smaller does. */
        if (amount && (!earlier->amounts[unit] || amount < earlier->amounts[unit]))
            earlier->amounts[unit] = amount;
    }
    return true;
}

static bool add(struct policy *policy, struct limit_draft *draft, struct error *error)
{
    struct limits *limits = policy->limits;
    for (size_t i = 0; limits && i < limits->count; i++) {
        struct limit *earlier = &limits->items[i];
        if (earlier->period == draft->limit.period &&
            slice_equal(earlier->rule.text, draft->rule->text))
            return merge(earlier, draft, error);
    }
    if (limits && limits->count == POLICY_LIMIT_COUNT)
        return error_at(error, draft->rule->position,
                        "a policy has at most %d limits; cover several hosts with a wildcard",
                        POLICY_LIMIT_COUNT);
    draft->limit.rule = *draft->rule;
    policy_add_limit(policy, &draft->limit);
    return true;
}

static bool read_limit(struct policy *policy, const struct node *node, struct error *error)
{
    struct limit_draft draft = {.arena = &policy->arena};
    const struct key keys[] = {
        {"rule", read_rule, &draft},
        {"requests", read_requests, &draft.limit.amounts[UNIT_REQUESTS]},
        {"bytes_up", read_bytes, &draft.limit.amounts[UNIT_BYTES]},
        {"tokens", read_tokens, &draft.limit.amounts[UNIT_TOKENS]},
        {"per", node_read_duration, &draft.limit.period},
    };
    if (node->kind != NODE_MAP)
        return error_at(error, node->position, "this is not a limit; write one as in " EXAMPLE);
    if (!node_read_keys(node, keys, COUNT_OF(keys), error))
        return false;
    if (!draft.rule)
        return error_at(error, node->position,
                        "this limit has no rule; add one, such as rule: \"*\" for every host");
    const uint64_t *amounts = draft.limit.amounts;
    if (!amounts[UNIT_REQUESTS] && !amounts[UNIT_BYTES] && !amounts[UNIT_TOKENS])
        return error_at(error, node->position,
                        "this limit has no amount; add requests, bytes_up or tokens");
    if (!draft.limit.period)
        return error_at(error, node->position,
                        "this limit has no period; add one, such as per: 1h");
    return add(policy, &draft, error);
}

bool section_read_limits(void *context, const struct node *node, struct error *error)
{
    struct policy *policy = ((struct policy_draft *)context)->policy;
    if (node->kind != NODE_LIST)
        return node->kind == NODE_NULL || read_limit(policy, node, error);
    for (const struct node *item = node->first; item; item = item->next) {
        if (!read_limit(policy, item, error))
            return false;
    }
    return true;
}
