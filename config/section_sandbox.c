#include "config/resource_limits.h"
#include "config/section.h"
#include "policy/isolation.h"

struct share_list {
    struct policy_draft *draft;
    bool writable;
    struct share *items;
};

struct pattern_list {
    struct arena *arena;
    const char *const **patterns;
    const char **next;
};

struct named_limit {
    const char *name;
    struct resource_limits *limits;
};

static bool read_share(void *context, const struct node *node, struct error *error)
{
    struct share_list *list = context;
    struct share *share = &list->items[list->draft->policy->share_count++];
    share->writable = list->writable;
    return draft_read_path(list->draft, node, &share->path, error);
}

static bool read_shares(void *context, const struct node *node, struct error *error)
{
    struct share_list *list = context;
    struct policy *policy = list->draft->policy;
    size_t count = policy->share_count + node_text_count(node);
    list->items = arena_array(&policy->arena, count, sizeof *list->items);
    for (size_t i = 0; i < policy->share_count; i++)
        list->items[i] = policy->shares[i];
    policy->shares = list->items;
    return node_read_texts(node, read_share, list, error);
}

static bool read_pattern(void *context, const struct node *node, struct error *error)
{
    struct pattern_list *list = context;
    *list->next++ = arena_copy(list->arena, node->text).data;
    return node_expect_text(node, error);
}

static bool read_patterns(void *context, const struct node *node, struct error *error)
{
    struct pattern_list *list = context;
    const char *const *earlier = *list->patterns;
    size_t count = 0;
    while (earlier && earlier[count])
        count++;
    *list->patterns = list->next =
        arena_array(list->arena, count + node_text_count(node) + 1, sizeof *list->next);
    for (size_t i = 0; i < count; i++)
        *list->next++ = earlier[i];
    return node_read_texts(node, read_pattern, list, error);
}

/* A later file cannot turn it off. */
static bool read_review(void *context, const struct node *node, struct error *error)
{
    bool is_wanted = false;
    bool ok = node_read_bool(&is_wanted, node, error);
    *(bool *)context |= is_wanted;
    return ok;
}

/* A later file cannot weaken it. */
static bool read_isolation(void *context, const struct node *node, struct error *error)
{
    enum isolation *strongest = context;
    enum isolation isolation = ISOLATION_NAMESPACE;
    if (!node_expect_text(node, error))
        return false;
    if (!isolation_parse(node->text, &isolation))
        return error_at(error, node->position, "isolation takes " ISOLATION_CHOICES);
    *strongest = isolation > *strongest ? isolation : *strongest;
    return true;
}

static bool read_limit(void *context, const struct node *node, struct error *error)
{
    const struct named_limit *limit = context;
    struct error cause;
    return node_expect_text(node, error) &&
           (resource_limit_parse(limit->name, node->text, limit->limits, &cause) ||
            error_at(error, node->position, "%s %s", limit->name, cause.message));
}

bool section_read_sandbox(void *context, const struct node *node, struct error *error)
{
    struct policy_draft *draft = context;
    struct policy *policy = draft->policy;
    struct share_list writable = {draft, .writable = true};
    const struct key keys[] = {
        {"share", read_shares, &(struct share_list){draft, .writable = false}},
        {"share_rw", read_shares, &writable},
        {"share-rw", read_shares, &writable}, /* as the flag is spelt */
        {"hide", read_patterns, &(struct pattern_list){&policy->arena, .patterns = &policy->hide}},
        {"reveal", read_patterns,
         &(struct pattern_list){&policy->arena, .patterns = &policy->reveal}},
        {"publish", section_read_publish, draft},
        {"host_ports", section_read_host_ports, draft},
        {"review", read_review, &policy->is_reviewed},
        {"isolation", read_isolation, &policy->isolation},
        {"memory", read_limit, &(struct named_limit){"memory", &policy->resources}},
        {"processes", read_limit, &(struct named_limit){"processes", &policy->resources}},
        {"cpus", read_limit, &(struct named_limit){"cpus", &policy->resources}},
    };
    return node_read_keys(node, keys, COUNT_OF(keys), error);
}
