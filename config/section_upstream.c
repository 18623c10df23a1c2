#include "config/section.h"

enum {
    DNS_PORT = 53
};

struct server_list {
    struct endpoint *items;
    size_t count;
};

struct private_host {
    struct policy *policy;
    struct host_pattern host;
};

static bool read_server(void *context, const struct node *node, struct error *error)
{
    struct server_list *servers = context;
    return endpoint_parse(node->text, DNS_PORT, &servers->items[servers->count++], error) ||
           error_locate(error, node->position);
}

static bool read_dns(void *context, const struct node *node, struct error *error)
{
    struct policy *policy = ((struct policy_draft *)context)->policy;
    struct server_list servers = {
        .items = arena_array(&policy->arena, node_text_count(node), sizeof *servers.items),
    };
    if (!node_read_texts(node, read_server, &servers, error))
        return false;
    policy->dns = servers.items;
    policy->dns_count = servers.count;
    return true;
}

static bool read_ca_file(void *context, const struct node *node, struct error *error)
{
    struct policy_draft *draft = context;
    return draft_read_path(draft, node, &draft->policy->ca_file, error);
}

static bool read_range(void *context, const struct node *node, struct error *error)
{
    struct private_host *entry = context;
    struct policy *policy = entry->policy;
    struct opening *opening = arena_array(&policy->arena, 1, sizeof *opening);
    if (!address_range_parse(node->text, &opening->range, error))
        return error_locate(error, node->position);

    /* Neither kind of range could ever take effect. */
    const struct address *first = &opening->range.first;
    if (address_classify(first) == ADDRESS_FORBIDDEN)
        return error_at(error, node->position,
                        "link-local and cloud metadata addresses are never opened; remove %.80s",
                        node->text.data);
    if (address_unwrap(first).family != first->family)
        return error_at(error, node->position,
                        "IPv4 inside IPv6 is judged as IPv4; write the IPv4 range");

    opening->host = entry->host;
    opening->position = node->position;
    rule_index_open(policy->index, &policy->arena, opening);
    return true;
}

static bool read_private_host(void *context, const struct node *node, struct error *error)
{
    struct private_host entry = {.policy = ((struct policy_draft *)context)->policy};
    if (!host_pattern_parse(node->key->text, &entry.policy->arena, &entry.host, error))
        return error_locate(error, node->key->position);
    if (node_text_count(node) == 0)
        return error_at(error, node->key->position,
                        "this host has no ranges; list some, as in [10.2.0.0/16]");
    return node_read_texts(node, read_range, &entry, error);
}

static bool read_private(void *context, const struct node *node, struct error *error)
{
    return node_read_values(node, read_private_host, context, error);
}

bool section_read_upstream(void *context, const struct node *node, struct error *error)
{
    static const struct key keys[] = {
        {"dns", read_dns},
        {"ca_file", read_ca_file},
        {"private", read_private},
        {"proxy", NULL},
    };
    return node_read_keys(node, keys, COUNT_OF(keys), context, error);
}
