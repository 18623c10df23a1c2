/*
 * One connection through `upstream.proxy`: gets the login if there is one, reaches the proxy, and
 * sends CONNECT (RFC 9110 section 9.3.6). Only the dialer uses this, and it keeps the timeout.
 *
 * For an http:// request that the proxy is to forward, it sends the start of that request instead.
 * Whoever gets the socket can then only finish the request: its host has been named already, and
 * `Connection: close` forbids the proxy to read another (RFC 9112 section 9.6).
 */
#pragma once

#include "connector/dialer.h"

struct proxy_connect;

/* Here the callback may come before this returns. It must not free the result. */
struct proxy_connect *proxy_connect_start(const struct dial_plan *plan,
                                          const struct connect_request *request);
/* At any stage. The detail given to the callback lasts until this. Takes null. */
void proxy_connect_free(struct proxy_connect *proxied);
