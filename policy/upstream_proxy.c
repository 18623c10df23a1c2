#include "policy/upstream_proxy.h"

#include "policy/decision.h"
#include "policy/reach.h"

static bool matches(const struct host_pattern *pattern, struct slice host)
{
    if (pattern->kind == HOST_EXACT)
        return slice_equal(host, pattern->name);
    return host.length > pattern->name.length && slice_ends_with(host, pattern->name) &&
           host.data[host.length - pattern->name.length - 1] == '.';
}

bool upstream_proxy_carries(const struct upstream_proxy *upstream_proxy,
                            const struct destination *destination)
{
    for (size_t i = 0; upstream_proxy && i < upstream_proxy->direct_count; i++) {
        if (matches(&upstream_proxy->direct[i], destination_host(destination)))
            return false;
    }
    return upstream_proxy != NULL;
}

/* The connector writes a forwarded request's target, so that must hold no key. */
static bool may_have_key_in_target(const struct policy *policy,
                                   const struct destination *destination)
{
    secret_set bound = policy_bound_secrets(policy, destination);
    for (size_t i = 0; i < policy->secret_count; i++) {
        const struct secret *secret = &policy->secrets[i];
        for (size_t j = 0; bound >> i & 1 && j < secret->place_count; j++) {
            if (secret->places[j].kind == PLACE_PATH || secret->places[j].kind == PLACE_QUERY)
                return true;
        }
    }
    return false;
}

static bool upstream_proxy_forwards(const struct policy *policy,
                                    const struct destination *destination)
{
    return destination->scheme == SCHEME_HTTP &&
           upstream_proxy_carries(policy->upstream_proxy, destination) &&
           (!policy->upstream_proxy->login || policy_names_host(policy, destination)) &&
           !may_have_key_in_target(policy, destination);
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
