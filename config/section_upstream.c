#include "config/secret_draft.h"
#include "policy/upstream_proxy.h"

enum {
    DNS_PORT = 53
};

struct private_host {
    struct policy *policy;
    struct host_pattern host;
};

static bool read_server(void *context, const struct node *node, struct error *error)
{
    struct endpoint **next = context;
    return endpoint_parse(node->text, DNS_PORT, (*next)++, error) ||
           error_locate(error, node->position);
}

static bool read_dns(void *context, const struct node *node, struct error *error)
{
    struct policy *policy = ((struct policy_draft *)context)->policy;
    policy->dns_count = node_text_count(node);
    struct endpoint *next = arena_array(&policy->arena, policy->dns_count, sizeof *next);
    policy->dns = next;
    return node_read_texts(node, read_server, &next, error);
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
    struct private_range *opened = arena_array(&policy->arena, 1, sizeof *opened);
    if (!address_range_parse(node->text, &opened->range, error))
        return error_locate(error, node->position);

    /* Neither kind of range could ever take effect. */
    const struct address *first = &opened->range.first;
    if (address_classify(first) == ADDRESS_FORBIDDEN)
        return error_at(error, node->position,
                        "link-local and cloud metadata addresses are never opened; remove %.80s",
                        node->text.data);
    if (address_unwrap(first).family != first->family)
        return error_at(error, node->position,
                        "IPv4 inside IPv6 is judged as IPv4; write the IPv4 range");

    opened->host = entry->host;
    opened->position = node->position;
    rule_index_add_range(policy->index, &policy->arena, opened);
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

static struct upstream_proxy *upstream_proxy_of(struct policy *policy)
{
    if (!policy->upstream_proxy)
        policy->upstream_proxy = arena_array(&policy->arena, 1, sizeof *policy->upstream_proxy);
    return policy->upstream_proxy;
}

/* The text is never quoted, since such URLs often hold a password. */
static bool read_proxy(void *context, const struct node *node, struct error *error)
{
    struct upstream_proxy *upstream_proxy =
        upstream_proxy_of(((struct policy_draft *)context)->policy);
    if (slice_has(node->text, '@'))
        return error_at(error, node->position,
                        "a login does not belong in the proxy's URL; use \"proxy_login\"");
    struct slice prefix = SLICE("http://");
    struct slice authority = slice_drop(node->text, prefix.length);
    authority.length -= slice_ends_with(authority, SLICE("/"));
    return (slice_starts_with(node->text, prefix) &&
            destination_parse(SCHEME_HTTP, authority, &upstream_proxy->proxy) == REFUSAL_NONE &&
            upstream_proxy->proxy.port_was_written) ||
           error_at(error, node->position, "this is not a proxy's URL; write http://HOST:PORT");
}

/* No rule binds the login and it has no place, so no request can have it swapped in. */
static bool read_proxy_login(void *context, const struct node *node, struct error *error)
{
    struct secret_draft entry = {.draft = context};
    struct policy *policy = entry.draft->policy;
    entry.secret = upstream_proxy_of(policy)->login =
        arena_array(&policy->arena, 1, sizeof *entry.secret);
    *entry.secret = (struct secret){
        .name = SLICE("upstream.proxy_login"),
        .placeholder = SLICE("upstream.proxy_login: none"), /* an empty one would match "" */
        .position = node->key->position,
    };
    const struct key keys[] = {
        {"file", secret_read_file, &entry},
        {"store", secret_read_store, &entry},
        {"command", secret_read_command, &entry},
        {"env", secret_read_env, &entry},
        {"ttl", secret_read_ttl, &entry},
        {"timeout", node_read_duration, &entry.secret->timeout},
    };
    if (!node_read_keys(node, keys, COUNT_OF(keys), error))
        return false;
    if (!entry.has_source)
        return error_at(error, node->key->position,
                        "the login has no source; add \"file\", \"command\" or \"store\"");
    return secret_finish_source(&entry, error);
}

static bool read_direct_host(void *context, const struct node *node, struct error *error)
{
    struct policy *policy = context;
    struct host_pattern *host =
        &policy->upstream_proxy->direct[policy->upstream_proxy->direct_count++];
    if (!host_pattern_parse(node->text, &policy->arena, host, error))
        return error_locate(error, node->position);
    return host->kind != HOST_ANY ||
           error_at(error, node->position, "with * nothing would use the proxy; name the hosts");
}

static bool read_direct(void *context, const struct node *node, struct error *error)
{
    struct policy *policy = ((struct policy_draft *)context)->policy;
    struct upstream_proxy *upstream_proxy = upstream_proxy_of(policy);
    upstream_proxy->direct =
        arena_array(&policy->arena, node_text_count(node), sizeof *upstream_proxy->direct);
    return node_read_texts(node, read_direct_host, policy, error);
}

bool section_read_upstream(void *context, const struct node *node, struct error *error)
{
    const struct key keys[] = {
        {"dns", read_dns, context},
        {"ca_file", read_ca_file, context},
        {"private", read_private, context},
        {"proxy", read_proxy, context},
        {"proxy_login", read_proxy_login, context},
        {"direct", read_direct, context},
    };
    const struct policy *policy = ((struct policy_draft *)context)->policy;
    return node_read_keys(node, keys, COUNT_OF(keys), error) &&
           (!policy->upstream_proxy || policy->upstream_proxy->proxy.port ||
            error_at(error, node->key->position,
                     "\"proxy_login\" and \"direct\" need a proxy; add \"proxy\" or remove them"));
}

bool draft_add_proxy_login(struct policy_draft *draft, struct error *error)
{
    struct policy *policy = draft->policy;
    struct upstream_proxy *upstream_proxy = policy->upstream_proxy;
    if (!upstream_proxy_has_login(upstream_proxy))
        return true;
    if (policy->secret_count == POLICY_SECRET_LIMIT)
        return error_at(error, upstream_proxy->login->position,
                        "with the login there are over %d secrets; split them between policies",
                        POLICY_SECRET_LIMIT);
    upstream_proxy->login_index = policy->secret_count++;
    draft->secrets[upstream_proxy->login_index] = *upstream_proxy->login;
    return true;
}
