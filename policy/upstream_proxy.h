/* What `upstream.proxy`, `upstream.proxy_login` and `upstream.direct` say. */
#pragma once

#include "policy/rule.h"

struct upstream_proxy {
    struct destination proxy;
    struct host_pattern *direct;
    size_t direct_count;
    struct secret *login; /* null without one */
    size_t login_index;   /* among the policy's secrets */
    bool is_service;      /* of `run --via`: it speaks TLS, and the login is a bare ticket */
};

/* Whether connections to this host go through the upstream proxy. */
bool upstream_proxy_carries(const struct policy *policy, const struct destination *destination);

/*
 * Whether this request goes to the upstream proxy as it is, with no CONNECT. It then carries the
 * login, so the broker must send it, and the broker talks to no host that only a wildcard covers.
 */
bool upstream_proxy_forwards_request(const struct policy *policy,
                                     const struct destination *destination, struct slice method);
/* The login, if requests to this destination carry it. */
secret_set upstream_proxy_login_sent_to(const struct policy *policy,
                                        const struct destination *destination);

/* Takes null. */
static inline bool upstream_proxy_is_service(const struct upstream_proxy *upstream_proxy)
{
    return upstream_proxy && upstream_proxy->is_service;
}

/* Takes null. */
static inline bool upstream_proxy_has_login(const struct upstream_proxy *upstream_proxy)
{
    return upstream_proxy && upstream_proxy->login;
}

/* `index` is among the policy's secrets. */
static inline bool upstream_proxy_is_login(const struct upstream_proxy *upstream_proxy,
                                           size_t index)
{
    return upstream_proxy_has_login(upstream_proxy) && index == upstream_proxy->login_index;
}
