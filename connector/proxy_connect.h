/*
 * One connection through `upstream.proxy`: gets the login if there is one, reaches the proxy, and
 * sends CONNECT (RFC 9110 section 9.3.6). Only the dialer uses this. There is no timeout here.
 */
#pragma once

#include "connector/dialer.h"

struct proxy_connect;

struct proxy_connect_plan {
    struct loop *loop;
    struct dialer *dialer;
    const struct upstream_proxy *upstream_proxy;
    const struct destination *destination; /* outlives the passage */
    bool is_forwarding;                    /* no CONNECT: the caller sends its requests there */
    struct login_keeper *keeper;           /* needed if the chain has a login */
    /* Called once, perhaps before proxy_connect_start() returns. It must not free the passage. */
    dial_callback *callback;
    void *context;
};

struct proxy_connect *proxy_connect_start(const struct proxy_connect_plan *plan);
/* At any stage. The result's detail lasts until this. Takes null. */
void proxy_connect_free(struct proxy_connect *proxied);
