#include "config/section.h"
#include "policy/graphql.h"
#include "policy/graphql_policy.h"

struct mutation_draft {
    struct arena *arena;
    struct mutation_list *list; /* with room for the names to come */
};

static struct graphql_policy *graphql_of(struct policy *policy)
{
    if (!policy->graphql)
        policy->graphql = arena_array(&policy->arena, 1, sizeof *policy->graphql);
    return policy->graphql;
}

static bool read_endpoint(void *context, const struct node *node, struct error *error)
{
    struct policy *policy = ((struct policy_draft *)context)->policy;
    struct rule *rule = rule_parse(node->text, EFFECT_DENY, &policy->arena, error);
    if (!rule)
        return error_locate(error, node->position);
    /* The same mutation could then be sent unread, with another method or query. */
    if (rule->methods || rule->query.name.length)
        return error_at(error, node->position,
                        "a GraphQL endpoint has no method or query; write it as in "
                        "api.example.com/graphql");
    if (!rule->any_scheme && rule->scheme != SCHEME_HTTPS && rule->scheme != SCHEME_HTTP)
        return error_at(error, node->position,
                        "keyhole reads GraphQL only in HTTP requests; remove the scheme");
    rule->position = node->position;
    rule_index_add(&graphql_of(policy)->endpoints, &policy->arena, rule);
    return true;
}

bool section_read_graphql_read_only(void *context, const struct node *node, struct error *error)
{
    return node_read_texts(node, read_endpoint, context, error);
}

static bool read_mutation(void *context, const struct node *node, struct error *error)
{
    struct mutation_draft *draft = context;
    if (!graphql_is_name(node->text))
        return error_at(error, node->position,
                        "this is not a mutation's name; write one such as createPullRequest");
    draft->list->names[draft->list->count++] = arena_copy(draft->arena, node->text);
    return true;
}

/* The host's list, which a preset may have begun, with room for `more` names. */
static struct mutation_list *make_room(struct policy *policy, struct slice host, size_t more)
{
    struct graphql_policy *graphql = policy->graphql;
    struct mutation_list *list = graphql->mutations;
    while (list < graphql->mutations + graphql->host_count && !slice_equal(list->host, host))
        list++;
    graphql->host_count += list == graphql->mutations + graphql->host_count;
    struct slice *names = arena_array(&policy->arena, list->count + more, sizeof *names);
    for (size_t i = 0; i < list->count; i++)
        names[i] = list->names[i];
    *list = (struct mutation_list){host, names, list->count};
    return list;
}

static bool read_host(void *context, const struct node *node, struct error *error)
{
    struct policy *policy = ((struct policy_draft *)context)->policy;
    struct host_pattern host;
    if (!host_pattern_parse(node->key->text, &policy->arena, &host, error))
        return error_locate(error, node->key->position);
    if (host.kind != HOST_EXACT)
        return error_at(error, node->key->position,
                        "mutations are permitted host by host; write the name without a *");
    struct mutation_draft draft = {&policy->arena,
                                   make_room(policy, host.name, node_text_count(node))};
    return node_read_texts(node, read_mutation, &draft, error);
}

bool section_read_graphql_mutations(void *context, const struct node *node, struct error *error)
{
    struct policy *policy = ((struct policy_draft *)context)->policy;
    if (node->count) {
        struct graphql_policy *graphql = graphql_of(policy);
        struct mutation_list *lists =
            arena_array(&policy->arena, graphql->host_count + node->count, sizeof *lists);
        for (size_t i = 0; i < graphql->host_count; i++)
            lists[i] = graphql->mutations[i];
        graphql->mutations = lists;
    }
    return node_read_values(node, read_host, context, error);
}
