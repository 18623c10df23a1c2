/* The `limits` key: how much may be sent or spent in a period. worker/rate_limiter.h counts. */
#pragma once

#include "policy/decision.h"
#include "policy/rule_index.h"
#include "policy/token_usage.h"

#define POLICY_LIMIT_COUNT 64
#define LIMIT_AMOUNT_MAXIMUM ((uint64_t)1 << 50)

/* Bit N stands for policy->limits->items[N]. */
typedef uint64_t limit_set;

/* These numbers are part of the names of stored counters. */
enum unit {
    UNIT_REQUESTS,
    UNIT_BYTES,
    UNIT_TOKENS,
    UNIT_COUNT,
};

struct limit {
    struct rule rule;             /* read as a deny rule is; no two limits share it and a period */
    uint64_t amounts[UNIT_COUNT]; /* 0 for a unit that is not limited */
    uint32_t period;              /* in milliseconds */
    struct rule_index *alone;     /* of a copy of the rule, and no other */
};

struct limits {
    struct limit items[POLICY_LIMIT_COUNT];
    size_t count;
    struct rule_index index; /* of all their rules */
};

/* Adds a copy of the limit, whose rule is in no index yet. The policy must have room. */
void policy_add_limit(struct policy *policy, const struct limit *limit);

/*
 * The limits that count a request. It matches every limit on its destination if servers differ on
 * its path, if it overrides its method, or if it is a tunnel, which hides both.
 */
limit_set limits_match(const struct limits *limits, const struct request *request);

/* The first limit of a set that is not empty. */
static inline const struct limit *limits_first(const struct limits *limits, limit_set set)
{
    return &limits->items[__builtin_ctzll(set)];
}

/* What is known of a model call before it is sent. {0} is not a call. */
struct call_size {
    uint64_t body_bytes;
    uint64_t max_output_tokens; /* of each choice; 0 if not stated */
    uint64_t choices;
    struct response_id previous; /* that it continues, or empty */
    bool has_stored_input;       /* it names something else that the vendor keeps, such as a file */
};

/* A high estimate of its tokens, from 1 to LIMIT_AMOUNT_MAXIMUM. */
uint64_t call_estimate(struct call_size size);
/* For a request whose body nobody reads: whether its path is, or may be, that of a model call. */
bool target_may_be_call(struct slice target);

/* Adds words such as "600 requests per 1h" or "50MiB per 90s". */
void limit_describe(enum unit unit, uint64_t amount, uint32_t period, struct buffer *text);

/* A unit such as MiB or h. A table of them descends, and ends with the unit whose size is 1. */
struct multiple {
    const char *name;
    uint64_t size;
};

extern const struct multiple size_multiples[];
