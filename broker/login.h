/*
 * The broker's use of `upstream.proxy_login`: for its own connections, and for those that it makes
 * for other processes, which never see the login (worker/delegate.h is their side).
 */
#pragma once

#include "broker/secret_cache.h"
#include "connector/dialer.h"

/* One per realm. */
struct login {
    struct login_keeper keeper;
    struct realm *realm;
    struct supply_wait fresh;
    struct list desks;
};

/* Once the realm has its upstream. */
void login_init(struct realm *realm);

/* Each takes a channel. The proxy may ask for the hosts and ports that the policy names. */
void login_serve_proxy(struct realm *realm, int channel);
/* A token helper may ask once, for any host: a credential can name its own token endpoint. */
void login_serve_token_helper(struct realm *realm, int channel);

/* Closes every channel. */
void login_stop_serving(struct realm *realm);
