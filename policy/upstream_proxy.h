/* What `upstream.proxy`, `upstream.proxy_login` and `upstream.direct` say. */
#pragma once

#include "policy/rule.h"

struct chain {
    struct destination proxy;
    struct host_pattern *direct;
    size_t direct_count;
    struct secret *login; /* null without one */
    size_t login_index;   /* among the policy's secrets */
};

/* Once all other secrets are read, makes the login one more, so that it is loaded as they are. */
MUST_CHECK bool chain_add_login(struct policy *policy, struct error *error);

/* Whether connections to this host go through the upstream proxy. Takes null. */
bool chain_carries(const struct chain *chain, const struct destination *destination);

/*
 * Whether requests go to the upstream proxy as they are, with no CONNECT. Each then carries the
 * login, so the broker must send it, and the broker talks to no host that only a wildcard covers.
 */
bool chain_forwards(const struct policy *policy, const struct destination *destination);
/* The login, if requests to this destination carry it. */
secret_set chain_login_sent_to(const struct policy *policy, const struct destination *destination);

/* Whether some request or tunnel to this host and port could be allowed. */
bool chain_may_log_in(const struct policy *policy, const struct destination *destination);

/* Takes null. */
static inline bool chain_has_login(const struct chain *chain)
{
    return chain && chain->login;
}
