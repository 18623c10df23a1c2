#include "lib/net/socket.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

/* After the C library's headers, whose definitions it would otherwise repeat. */
#include <linux/netfilter_ipv4.h>

#include "lib/base/file.h"

socklen_t endpoint_to_socket_address(const struct endpoint *endpoint,
                                     struct sockaddr_storage *address)
{
    *address = (struct sockaddr_storage){0};
    if (endpoint->address.family == ADDRESS_IPV4) {
        struct sockaddr_in *ipv4 = (struct sockaddr_in *)address;
        ipv4->sin_family = AF_INET;
        ipv4->sin_port = htons(endpoint->port);
        memcpy(&ipv4->sin_addr, endpoint->address.bytes, sizeof ipv4->sin_addr);
        return sizeof *ipv4;
    }
    REQUIRE(endpoint->address.family == ADDRESS_IPV6);
    struct sockaddr_in6 *ipv6 = (struct sockaddr_in6 *)address;
    ipv6->sin6_family = AF_INET6;
    ipv6->sin6_port = htons(endpoint->port);
    memcpy(&ipv6->sin6_addr, endpoint->address.bytes, sizeof ipv6->sin6_addr);
    return sizeof *ipv6;
}

bool endpoint_from_socket_address(const struct sockaddr *address, struct endpoint *endpoint)
{
    if (address->sa_family == AF_INET) {
        const struct sockaddr_in *ipv4 = (const struct sockaddr_in *)address;
        *endpoint = (struct endpoint){{.family = ADDRESS_IPV4}, ntohs(ipv4->sin_port)};
        memcpy(endpoint->address.bytes, &ipv4->sin_addr, sizeof ipv4->sin_addr);
        return true;
    }
    if (address->sa_family != AF_INET6)
        return false;
    const struct sockaddr_in6 *ipv6 = (const struct sockaddr_in6 *)address;
    *endpoint = (struct endpoint){{.family = ADDRESS_IPV6}, ntohs(ipv6->sin6_port)};
    memcpy(endpoint->address.bytes, &ipv6->sin6_addr, sizeof ipv6->sin6_addr);
    if (IN6_IS_ADDR_V4MAPPED(&ipv6->sin6_addr))
        endpoint->address = address_unwrap(&endpoint->address);
    return true;
}

bool socket_local_endpoint(int descriptor, struct endpoint *endpoint)
{
    struct sockaddr_storage address = {0};
    socklen_t length = sizeof address;
    return getsockname(descriptor, (struct sockaddr *)&address, &length) == 0 &&
           endpoint_from_socket_address((struct sockaddr *)&address, endpoint);
}

bool socket_original_endpoint(int descriptor, struct endpoint *endpoint)
{
    struct sockaddr_storage address = {0};
    socklen_t length = sizeof address;
    struct endpoint local;
    if (!socket_local_endpoint(descriptor, &local))
        return false;
    /* IP6T_SO_ORIGINAL_DST has the same number. */
    int level = local.address.family == ADDRESS_IPV4 ? IPPROTO_IP : IPPROTO_IPV6;
    return getsockopt(descriptor, level, SO_ORIGINAL_DST, &address, &length) == 0 &&
           endpoint_from_socket_address((struct sockaddr *)&address, endpoint);
}

bool socket_set_option(int descriptor, int level, int option, int value)
{
    return setsockopt(descriptor, level, option, &value, sizeof value) == 0;
}

int socket_listen(const struct endpoint *endpoint, struct error *error)
{
    struct sockaddr_storage address;
    socklen_t length = endpoint_to_socket_address(endpoint, &address);
    int descriptor = socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor >= 0 && socket_set_option(descriptor, SOL_SOCKET, SO_REUSEADDR, 1) &&
        socket_set_option(descriptor, IPPROTO_TCP, TCP_NODELAY, 1) &&
        bind(descriptor, (struct sockaddr *)&address, length) == 0 &&
        listen(descriptor, SOMAXCONN) == 0)
        return descriptor;

    descriptor_close(&descriptor);
    error_format_system(error, "cannot listen on %s", endpoint_format(endpoint).text);
    return -1;
}

bool socket_error_is_shortage(int cause)
{
    return cause == EMFILE || cause == ENFILE || cause == ENOBUFS || cause == ENOMEM;
}
