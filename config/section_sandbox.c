#include "config/section.h"

struct share_list {
    struct policy_draft *draft;
    struct share *items;
    bool writable;
};

static bool read_share(void *context, const struct node *node, struct error *error)
{
    struct share_list *list = context;
    struct share *share = &list->items[list->draft->policy->share_count++];
    share->writable = list->writable;
    return draft_read_path(list->draft, node, &share->path, error);
}

static bool read_shares(struct policy_draft *draft, const struct node *node, bool writable,
                        struct error *error)
{
    struct policy *policy = draft->policy;
    size_t count = policy->share_count + node_text_count(node);
    struct share *items = arena_array(&policy->arena, count, sizeof *items);
    for (size_t i = 0; i < policy->share_count; i++)
        items[i] = policy->shares[i];
    policy->shares = items;
    return node_read_texts(node, read_share, &(struct share_list){draft, items, writable}, error);
}

static bool read_read_only(void *context, const struct node *node, struct error *error)
{
    return read_shares(context, node, false, error);
}

static bool read_writable(void *context, const struct node *node, struct error *error)
{
    return read_shares(context, node, true, error);
}

struct pattern_list {
    struct arena *arena;
    const char **next;
};

static bool read_pattern(void *context, const struct node *node, struct error *error)
{
    struct pattern_list *list = context;
    *list->next++ = arena_copy(list->arena, node->text).data;
    return node_expect_text(node, error);
}

static bool read_patterns(struct policy *policy, const struct node *node,
                          const char *const **patterns, struct error *error)
{
    const char **items = arena_array(&policy->arena, node_text_count(node) + 1, sizeof *items);
    *patterns = items;
    return node_read_texts(node, read_pattern, &(struct pattern_list){&policy->arena, items},
                           error);
}

static bool read_hide(void *context, const struct node *node, struct error *error)
{
    struct policy *policy = ((struct policy_draft *)context)->policy;
    return read_patterns(policy, node, &policy->hide, error);
}

static bool read_reveal(void *context, const struct node *node, struct error *error)
{
    struct policy *policy = ((struct policy_draft *)context)->policy;
    return read_patterns(policy, node, &policy->reveal, error);
}

static bool read_review(void *context, const struct node *node, struct error *error)
{
    return node_read_bool(node, &((struct policy_draft *)context)->policy->is_reviewed, error);
}

bool section_read_sandbox(void *context, const struct node *node, struct error *error)
{
    static const struct key keys[] = {
        {"share", read_read_only},   {"share_rw", read_writable},
        {"share-rw", read_writable}, /* as the flag is spelt */
        {"hide", read_hide},         {"reveal", read_reveal},
        {"review", read_review},
    };
    return node_read_keys(node, keys, COUNT_OF(keys), context, error);
}
