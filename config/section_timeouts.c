#include "config/section.h"

static bool read_connect(void *context, const struct node *node, struct error *error)
{
    return node_read_duration(node, &((struct timeouts *)context)->connect, error);
}

static bool read_head(void *context, const struct node *node, struct error *error)
{
    return node_read_duration(node, &((struct timeouts *)context)->head, error);
}

static bool read_reply(void *context, const struct node *node, struct error *error)
{
    return node_read_duration(node, &((struct timeouts *)context)->reply, error);
}

static bool read_idle(void *context, const struct node *node, struct error *error)
{
    return node_read_duration(node, &((struct timeouts *)context)->idle, error);
}

bool section_read_timeouts(void *context, const struct node *node, struct error *error)
{
    static const struct key keys[] = {
        {"connect", read_connect},
        {"head", read_head},
        {"reply", read_reply},
        {"idle", read_idle},
    };
    struct policy_draft *draft = context;
    return node_read_keys(node, keys, COUNT_OF(keys), &draft->policy->timeouts, error);
}
