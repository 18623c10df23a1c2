#include "policy/graphql_policy.h"

struct decision graphql_policy_match(const struct policy *policy, const struct request *request)
{
    if (!policy->graphql)
        return (struct decision){.refusal = REFUSAL_NOT_ALLOWED};
    return policy_decide(&(struct policy){.index = &policy->graphql->endpoints}, request);
}

size_t graphql_policy_mutations(const struct policy *policy, const struct destination *destination,
                                const struct slice **names)
{
    *names = NULL;
    for (size_t i = 0; policy->graphql && i < policy->graphql->host_count; i++) {
        const struct mutation_list *list = &policy->graphql->mutations[i];
        if (slice_equal(list->host, destination_host(destination))) {
            *names = list->names;
            return list->count;
        }
    }
    return 0;
}

/* What the endpoints' rules would say if segment `number` of the path, from 1, were `text`. */
static struct decision match_with_segment(const struct policy *policy, struct request request,
                                          size_t number, struct slice text)
{
    struct slice path = slice_take(request.target, slice_find(request.target, '?'));
    struct slice rest = path;
    for (size_t i = 0; i < number; i++)
        rest = slice_drop(rest, slice_find(rest, '/') + 1);
    if (rest.length == 0)
        return (struct decision){.refusal = REFUSAL_NOT_ALLOWED};
    struct buffer target = {0};
    buffer_append(&target, slice_take(path, path.length - rest.length));
    buffer_append(&target, text);
    buffer_append(&target, slice_drop(rest, slice_find(rest, '/')));
    request.target = buffer_slice(&target);
    struct decision match = graphql_policy_match(policy, &request);
    buffer_free(&target);
    return match;
}

static struct decision match_with_any_key(const struct policy *policy,
                                          const struct request *request, size_t number)
{
    struct host_entries entries;
    rule_index_find(&policy->graphql->endpoints, request->destination, &entries);
    struct rule_cursor cursor = {.entries = &entries};
    struct decision match = {.refusal = REFUSAL_NOT_ALLOWED};
    for (const struct rule *rule; (rule = rule_cursor_next(&cursor));) {
        for (struct slice segment, rest = rule->text; slice_next(&rest, '/', &segment);) {
            if (match.refusal == REFUSAL_NOT_ALLOWED && slice_has(segment, '*'))
                match = match_with_segment(policy, *request, number, segment);
        }
    }
    return match;
}

struct decision graphql_endpoint_match(const struct policy *policy, const struct request *request,
                                       secret_set usable)
{
    struct decision match = graphql_policy_match(policy, request);
    for (secret_set rest = usable; rest; rest &= rest - 1) {
        const struct secret *secret = &policy->secrets[__builtin_ctzll(rest)];
        for (size_t i = 0; i < secret->place_count; i++) {
            if (match.refusal == REFUSAL_NOT_ALLOWED && secret->places[i].kind == PLACE_PATH)
                match = match_with_any_key(policy, request, secret->places[i].segment);
        }
    }
    return match;
}
