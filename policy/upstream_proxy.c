#include "policy/upstream_proxy.h"

#include "policy/decision.h"
#include "policy/host_port.h"

static bool matches(const struct host_pattern *pattern, struct slice host)
{
    if (pattern->kind == HOST_EXACT)
        return slice_equal(host, pattern->name);
    return host.length > pattern->name.length && slice_ends_with(host, pattern->name) &&
           host.data[host.length - pattern->name.length - 1] == '.';
}

bool upstream_proxy_carries(const struct policy *policy, const struct destination *destination)
{
    const struct upstream_proxy *upstream_proxy = policy->upstream_proxy;
    for (size_t i = 0; upstream_proxy && i < upstream_proxy->direct_count; i++) {
        if (matches(&upstream_proxy->direct[i], destination_host(destination)))
            return false;
    }
    /* To that proxy, localhost is another machine. */
    return upstream_proxy && !policy_names_host_port(policy, destination);
}

static bool upstream_proxy_forwards(const struct policy *policy,
                                    const struct destination *destination)
{
    return destination->scheme == SCHEME_HTTP && upstream_proxy_carries(policy, destination) &&
           !upstream_proxy_is_service(policy->upstream_proxy) &&
           (!policy->upstream_proxy->login || policy_names_host(policy, destination));
}

bool upstream_proxy_forwards_request(const struct policy *policy,
                                     const struct destination *destination, struct slice method)
{
    /* The proxy may answer TRACE itself, with the login in the answer. */
    return upstream_proxy_forwards(policy, destination) && !method_is_echoed(method);
}

secret_set upstream_proxy_login_sent_to(const struct policy *policy,
                                        const struct destination *destination)
{
    bool is_sent = upstream_proxy_has_login(policy->upstream_proxy) &&
                   upstream_proxy_forwards(policy, destination);
    return is_sent ? (secret_set)1 << policy->upstream_proxy->login_index : 0;
}
