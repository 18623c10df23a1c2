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
    int reserved_ports; /* the probe that finds them; they are refused whatever a policy opens */
};

/* The policy gives `upstream.dns`, and is not kept. Close the result in any case. */
MUST_CHECK bool host_network_open(struct host_network *network, struct loop *loop,
                                  const struct policy *policy, struct error *error);
void host_network_close(struct host_network *network);
