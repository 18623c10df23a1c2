/*
 * The broker's use of `upstream.proxy_login`: for its own connections, and for those that it makes
 * for other processes, which never see the login (worker/delegate.h is their side).
 */
#pragma once

#include "broker/secret_cache.h"
#include "connector/dialer.h"

/* One per policy context. */
struct login {
    struct login_keeper keeper;
    struct policy_context *policy_context;
    struct secret_cache_wait fresh;
    struct list desks;
};

/* Once the policy context has its upstream. */
void login_init(struct policy_context *policy_context);

/* Each takes a channel. The proxy may ask for the hosts and ports that the policy names. */
void login_serve_proxy(struct policy_context *policy_context, int channel);
/* A token helper may ask once, for any host: a credential can name its own token endpoint. */
void login_serve_token_helper(struct policy_context *policy_context, int channel);

/* Closes every channel. */
void login_stop_serving(struct policy_context *policy_context);
