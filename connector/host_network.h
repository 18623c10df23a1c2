/*
 * What dialers need to know of this machine. It comes from system files, so it is made before
 * confinement, and the dialers of all policies on one loop share it.
 */
#pragma once

#include "connector/own_addresses.h"
#include "connector/resolver.h"

struct host_network {
    struct loop *loop;
    struct resolver *resolver;
    struct own_addresses own;
    /* If the owner sets it: refused on every address of this machine, whatever a policy opens. */
    uint16_t reserved_port;
};

/* The policy gives `upstream.dns`, and is not kept. Close the result in any case. */
MUST_CHECK bool host_network_open(struct host_network *network, struct loop *loop,
                                  const struct policy *policy, struct error *error);
void host_network_close(struct host_network *network);
