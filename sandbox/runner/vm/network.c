#include "sandbox/runner/vm/network.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <net/route.h>
#include <sys/ioctl.h>

#include <linux/ipv6.h>

#include "lib/base/file.h"
#include "sandbox/runner/vm/settings.h"

#define INTERFACE "eth0"

static struct sockaddr ipv4(const char *text)
{
    union {
        struct sockaddr_in in;
        struct sockaddr any;
    } address = {.in.sin_family = AF_INET};
    REQUIRE(inet_pton(AF_INET, text, &address.in.sin_addr) == 1);
    return address.any;
}

static struct in6_addr ipv6(const char *text)
{
    struct in6_addr address;
    REQUIRE(inet_pton(AF_INET6, text, &address) == 1);
    return address;
}

static bool start_ipv4(void)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    struct ifreq up = {.ifr_name = INTERFACE, .ifr_flags = IFF_UP};
    struct ifreq address = {.ifr_name = INTERFACE, .ifr_addr = ipv4(VM_ADDRESS)};
    struct ifreq mask = {.ifr_name = INTERFACE, .ifr_netmask = ipv4(VM_NETMASK)};
    struct rtentry route = {
        .rt_dst = ipv4("0.0.0.0"),
        .rt_gateway = ipv4(VM_ROUTER),
        .rt_flags = RTF_UP | RTF_GATEWAY,
    };
    SCOPED_DESCRIPTOR control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return ioctl(control, SIOCSIFFLAGS, &loopback) == 0 &&
           ioctl(control, SIOCSIFADDR, &address) == 0 &&
           ioctl(control, SIOCSIFNETMASK, &mask) == 0 && ioctl(control, SIOCSIFFLAGS, &up) == 0 &&
           ioctl(control, SIOCADDRT, &route) == 0;
}

static bool start_ipv6(void)
{
    int index = (int)if_nametoindex(INTERFACE);
    struct in6_ifreq address = {ipv6(VM_PREFIX6 "15"), 64, index};
    struct in6_rtmsg route = {
        .rtmsg_gateway = ipv6(VM_PREFIX6 "2"),
        .rtmsg_flags = RTF_UP | RTF_GATEWAY,
        .rtmsg_ifindex = index,
    };
    SCOPED_DESCRIPTOR control = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    /* A kernel may be built without it. */
    return control < 0 ||
           (ioctl(control, SIOCSIFADDR, &address) == 0 && ioctl(control, SIOCADDRT, &route) == 0);
}

bool guest_network_start(struct error *error)
{
    return (start_ipv4() && start_ipv6()) ||
           error_system(error, "cannot set up the guest's network");
}
