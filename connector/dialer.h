/*
 * Opens a TCP connection to a destination: resolves the name, puts each address to the address
 * guard, and connects to exactly the addresses that pass, falling back between them (RFC 8305).
 * With `upstream.proxy`, it connects through that instead, and can guard only literal addresses.
 */
#pragma once

#include "connector/host_network.h"
#include "connector/login.h"
#include "ipc/connect.h"

struct dial;

/* What the first three point to outlives the dial. */
struct dial_plan {
    const struct host_network *network;
    const struct policy *policy; /* gives the private ranges, the upstream proxy and the timeout */
    struct login_source *login;  /* needed if the policy has a login */
    bool is_for_token;           /* so not the agent's, and none of `run --learn`'s business */
    bool is_for_broker;          /* whose look-ups have a share of their own */
    /* Called once, and never before the dial has started. The dial is gone by then. */
    connect_callback *callback;
    void *context;
    struct address address; /* if there is one, the name is not resolved; the guard still applies */
};

/* Copies what it needs of both. It does not ask whether the policy allows the host and port. */
struct dial *dial_start(const struct dial_plan *plan, const struct connect_request *request);
/* To `upstream.proxy` itself. The operator chose it, so the guard does not apply. */
struct dial *dial_upstream_proxy(const struct dial_plan *plan);
/* No callback follows. Takes null. */
void dial_cancel(struct dial *dial);
