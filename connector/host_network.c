#include "connector/host_network.h"

#include "lib/base/file.h"
#include "lib/net/reserved_port.h"

bool host_network_open(struct host_network *network, struct loop *loop, const struct policy *policy,
                       struct error *error)
{
    *network =
        (struct host_network){.loop = loop, .reserved_ports = reserved_port_open_probe(error)};
    if (network->reserved_ports >= 0 && own_addresses_read(&network->own, error))
        network->resolver = resolver_new(loop, policy, error);
    return network->resolver != NULL;
}

void host_network_close(struct host_network *network)
{
    resolver_free(network->resolver);
    own_addresses_free(&network->own);
    if (network->loop)
        descriptor_close(&network->reserved_ports);
    *network = (struct host_network){0};
}
