#include "policy/graphql_policy.h"

#include "lib/base/encoding.h"

enum {
    KEYS_IN_PATH_LIMIT = 2, /* with more, every request counts as one for an endpoint */
};

static const struct decision no_match = {.refusal = REFUSAL_NOT_ALLOWED};

/* The segments of a target's path that will get a key, in order. */
struct keyed_segments {
    struct slice each[KEYS_IN_PATH_LIMIT + 1];
    size_t count;
};

static bool takes_key(const struct policy *policy, struct slice segment, size_t number)
{
    bool found = false;
    struct buffer text = {0};
    for (size_t i = 0; i < policy->secret_count; i++) {
        const struct secret *secret = &policy->secrets[i];
        for (size_t j = 0; !found && j < secret->place_count; j++) {
            if (secret->places[j].kind != PLACE_PATH || secret->places[j].segment != number)
                continue;
            buffer_clear(&text);
            decode_percent(&text, segment, false);
            found = slice_ends_with(buffer_slice(&text), secret->placeholder);
        }
    }
    buffer_free(&text);
    return found;
}

static struct keyed_segments find_keyed_segments(const struct policy *policy, struct slice target)
{
    struct keyed_segments keyed = {0};
    struct slice rest = slice_take(target, slice_find(target, '?'));
    struct slice segment;
    for (size_t number = 0; keyed.count < COUNT_OF(keyed.each) && slice_next(&rest, '/', &segment);
         number++) {
        if (takes_key(policy, segment, number))
            keyed.each[keyed.count++] = segment;
    }
    return keyed;
}

static struct decision match_as_written(const struct policy *policy, const struct request *request)
{
    return policy_decide(&(struct policy){.index = &policy->graphql->endpoints}, request);
}

/* With `texts` in place of the keyed segments. */
static struct decision match_with(const struct policy *policy, struct request request,
                                  const struct keyed_segments *keyed, const struct slice *texts)
{
    struct buffer target = {0};
    struct slice rest = request.target;
    for (size_t i = 0; i < keyed->count; i++) {
        size_t offset = (size_t)(keyed->each[i].data - rest.data);
        buffer_append(&target, slice_take(rest, offset));
        buffer_append(&target, texts[i]);
        rest = slice_drop(rest, offset + keyed->each[i].length);
    }
    buffer_append(&target, rest);
    request.target = buffer_slice(&target);
    struct decision match = match_as_written(policy, &request);
    buffer_free(&target);
    return match;
}

/* A rule's segment, taken as plain text, fits itself, wildcards and all. */
static struct decision match_with_segments_of(const struct rule *rule, const struct policy *policy,
                                              const struct request *request,
                                              const struct keyed_segments *keyed)
{
    struct slice texts[KEYS_IN_PATH_LIMIT];
    for (struct slice outer = rule->text; slice_next(&outer, '/', &texts[0]);) {
        for (struct slice inner = rule->text; slice_next(&inner, '/', &texts[1]);) {
            struct decision match = texts[0].length && texts[1].length
                                        ? match_with(policy, *request, keyed, texts)
                                        : no_match;
            if (match.refusal != REFUSAL_NOT_ALLOWED)
                return match;
        }
    }
    return no_match;
}

struct decision graphql_policy_match(const struct policy *policy, const struct request *request)
{
    if (!policy->graphql)
        return no_match;
    struct decision match = match_as_written(policy, request);
    struct keyed_segments keyed = find_keyed_segments(policy, request->target);
    if (keyed.count == 0)
        return match;

    struct host_entries entries;
    rule_index_find(&policy->graphql->endpoints, request->destination, &entries);
    struct rule_cursor cursor = {.entries = &entries};
    const struct rule *rule = NULL;
    while (match.refusal == REFUSAL_NOT_ALLOWED && (rule = rule_cursor_next(&cursor)))
        match = keyed.count > KEYS_IN_PATH_LIMIT
                    ? (struct decision){REFUSAL_DENIED, .rule = rule->text}
                    : match_with_segments_of(rule, policy, request, &keyed);
    return match;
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
