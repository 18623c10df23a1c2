#include "connector/host_network.h"

bool host_network_open(struct host_network *network, struct loop *loop, const struct policy *policy,
                       struct error *error)
{
    *network = (struct host_network){.loop = loop};
    if (own_addresses_read(&network->own, error))
        network->resolver = resolver_new(loop, policy, error);
    return network->resolver != NULL;
}

void host_network_close(struct host_network *network)
{
    resolver_free(network->resolver);
    own_addresses_free(&network->own);
    *network = (struct host_network){0};
}
