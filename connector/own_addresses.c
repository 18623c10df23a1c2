#include "connector/own_addresses.h"

#include <errno.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <stdlib.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/net/socket.h"

enum {
    DISCARD_PORT = 9,
};

bool own_addresses_read(struct own_addresses *own, struct error *error)
{
    *own = (struct own_addresses){0};
    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces) < 0)
        return error_system(error, "cannot list this machine's addresses");
    for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
        struct endpoint endpoint;
        if (!interface->ifa_addr || !endpoint_from_socket_address(interface->ifa_addr, &endpoint))
            continue;
        own->members = resize_array(own->members, own->count + 1, sizeof *own->members);
        own->members[own->count++] = address_unwrap(&endpoint.address);
    }
    freeifaddrs(interfaces);
    return true;
}

void own_addresses_free(struct own_addresses *own)
{
    free(own->members);
    *own = (struct own_addresses){0};
}

/* The route to a local address has that address as its source. Connecting UDP only finds a route.
 */
static bool is_own_source(int descriptor, const struct address *address)
{
    struct sockaddr_storage remote;
    socklen_t length =
        endpoint_to_socket_address(&(struct endpoint){*address, DISCARD_PORT}, &remote);
    struct endpoint local;
    return connect(descriptor, (struct sockaddr *)&remote, length) == 0 &&
           socket_local_endpoint(descriptor, &local) && address_equal(&local.address, address);
}

/*
 * The exception is a second IPv4 address in one subnet, whose route has the first as its source.
 * Choosing an interface by address works for those too, and for no address that is not local.
 */
static bool names_an_interface(int descriptor, const struct address *address)
{
    return address->family == ADDRESS_IPV4 && setsockopt(descriptor, IPPROTO_IP, IP_MULTICAST_IF,
                                                         address->bytes, sizeof(in_addr_t)) == 0;
}

static bool probe(const struct address *address, bool *is_own)
{
    int family = address->family == ADDRESS_IPV4 ? AF_INET : AF_INET6;
    int descriptor = socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return errno == EAFNOSUPPORT;
    *is_own = names_an_interface(descriptor, address) || is_own_source(descriptor, address);
    descriptor_close(&descriptor);
    return true;
}

bool own_addresses_judge(const struct own_addresses *own, const struct address *address,
                         bool *is_own)
{
    struct address inner = address_unwrap(address);
    *is_own = false;
    for (size_t i = 0; i < own->count && !*is_own; i++)
        *is_own = address_equal(&own->members[i], &inner);
    if (!*is_own && !probe(&inner, is_own))
        return false;
    return *is_own || address_equal(&inner, address) || probe(address, is_own);
}
