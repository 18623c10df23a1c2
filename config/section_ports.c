/* sandbox.publish and sandbox.host_ports. */
#include "config/port_text.h"
#include "config/section.h"

struct mapping_list {
    struct policy *policy;
    struct port_mapping *items;
};

static bool read_mapping(void *context, const struct node *node, struct error *error)
{
    struct mapping_list *list = context;
    if (port_mapping_parse(node->text, &list->items[list->policy->published_count++], error))
        return true;
    error_format_position(error, node->position);
    return false;
}

bool section_read_publish(void *context, const struct node *node, struct error *error)
{
    struct policy *policy = ((struct policy_draft *)context)->policy;
    size_t count = policy->published_count + node_text_count(node);
    struct mapping_list list = {policy, arena_array(&policy->arena, count, sizeof *list.items)};
    for (size_t i = 0; i < policy->published_count; i++)
        list.items[i] = policy->published[i];
    policy->published = list.items;
    return node_read_texts(node, read_mapping, &list, error);
}

static bool read_host_port(void *context, const struct node *node, struct error *error)
{
    struct policy_draft *draft = context;
    uint16_t port = 0;
    if (!port_parse(node->text, &port, error)) {
        error_format_position(error, node->position);
        return false;
    }
    /* Under `serve` the section means nothing, whatever upstream.private opens. */
    if (!draft->policy->has_host_ports)
        return true;
    const char *rule = arena_format(&draft->policy->arena, HOST_PORT_RULE, port);
    return draft_add_rule(draft, slice_of(rule), EFFECT_ALLOW, node->position, error) != NULL;
}

bool section_read_host_ports(void *context, const struct node *node, struct error *error)
{
    return node_read_texts(node, read_host_port, context, error);
}
