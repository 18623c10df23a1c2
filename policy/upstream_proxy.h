/* What `upstream.proxy`, `upstream.proxy_login` and `upstream.direct` say. */
#pragma once

#include "policy/rule.h"

struct upstream_proxy {
    struct destination proxy;
    struct host_pattern *direct;
    size_t direct_count;
    struct secret *login; /* null without one */
    size_t login_index;   /* among the policy's secrets */
};

/* Whether connections to this host go through the upstream proxy. Takes null. */
bool upstream_proxy_carries(const struct upstream_proxy *upstream_proxy,
                            const struct destination *destination);

/*
 * Whether requests go to the upstream proxy as they are, with no CONNECT. Each then carries the
 * login, so the broker must send it, and the broker talks to no host that only a wildcard covers.
 */
bool upstream_proxy_forwards(const struct policy *policy, const struct destination *destination);
/* The login, if requests to this destination carry it. */
secret_set upstream_proxy_login_sent_to(const struct policy *policy,
                                        const struct destination *destination);

/* Whether some request or tunnel to this host and port could be allowed. */
bool upstream_proxy_may_log_in(const struct policy *policy, const struct destination *destination);

/* Takes null. */
static inline bool upstream_proxy_has_login(const struct upstream_proxy *upstream_proxy)
{
    return upstream_proxy && upstream_proxy->login;
}
