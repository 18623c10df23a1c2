#include "policy/policy.h"

#include <stdlib.h>

#include "policy/capture.h"
#include "policy/graphql_policy.h"
#include "policy/limit.h"
#include "policy/operation.h"

const struct place credential_headers[] = {
    {PLACE_HEADER, SLICE_INIT("Authorization"), 0}, {PLACE_HEADER, SLICE_INIT("X-Api-Key"), 0},
    {PLACE_HEADER, SLICE_INIT("Api-Key"), 0},       {PLACE_HEADER, SLICE_INIT("X-Goog-Api-Key"), 0},
    {PLACE_HEADER, SLICE_INIT("Private-Token"), 0},
};
const size_t credential_header_count = COUNT_OF(credential_headers);

bool is_environment_name(struct slice name)
{
    return name.length > 0 && name.length <= SECRET_NAME_LIMIT && !ascii_is_digit(name.data[0]) &&
           slice_is_alphanumeric(name, "_");
}

struct policy *policy_new(void)
{
    struct policy *policy = allocate(sizeof *policy);
    policy->index = arena_array(&policy->arena, 1, sizeof *policy->index);
    return policy;
}

void policy_add_limit(struct policy *policy, const struct limit *limit)
{
    struct arena *arena = &policy->arena;
    if (!policy->limits)
        policy->limits = arena_array(arena, 1, sizeof *policy->limits);
    struct limits *limits = policy->limits;
    REQUIRE(limits->count < POLICY_LIMIT_COUNT);
    struct limit *added = &limits->items[limits->count++];
    *added = *limit;
    rule_index_add(&limits->index, arena, &added->rule);

    struct rule *copy = arena_array(arena, 1, sizeof *copy);
    *copy = limit->rule;
    added->alone = arena_array(arena, 1, sizeof *added->alone);
    rule_index_add(added->alone, arena, copy);
}

void policy_free(struct policy *policy)
{
    for (struct policy *wider; policy; policy = wider) {
        wider = policy->wider;
        rule_index_free(policy->index);
        if (policy->graphql)
            rule_index_free(&policy->graphql->endpoints);
        for (struct service *service = policy->services; service; service = service->next) {
            rule_index_free(&service->broad);
            rule_index_free(&service->strict);
        }
        for (size_t i = 0; i < policy->capture_count; i++) {
            struct capture *capture = (struct capture *)policy->captures[i];
            if (capture->is_built_in)
                continue;
            rule_index_free(&capture->from);
            rule_index_free(&capture->to);
        }
        if (policy->limits)
            rule_index_free(&policy->limits->index);
        for (size_t i = 0; policy->limits && i < policy->limits->count; i++)
            rule_index_free(policy->limits->items[i].alone);
        free(policy->variables);
        free(policy->files);
        arena_free(&policy->arena);
        free(policy);
    }
}
