#include "sandbox/network/interface/interface.h"

#include <errno.h>
#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "lib/base/file.h"
#include "lib/net/socket.h"

enum {
    LINK_REPLY_LIMIT = 32 * 1024,
};

struct link_facts {
    bool is_loopback;
    uint32_t master; /* the index of the bridge or bond that it is a port of, or 0 */
};

bool interface_check_name(const char *name, struct error *error)
{
    bool ok = ascii_is_alphanumeric(name[0]) && strlen(name) < IF_NAMESIZE &&
              slice_is_alphanumeric(slice_of(name), "_.-");
    return ok || error_set(error,
                           "\"%s\" is not an interface's name: use up to %d letters, digits, "
                           "\"_\", \".\" and \"-\", starting with a letter or digit",
                           name, IF_NAMESIZE - 1);
}

static bool parse_link(struct slice reply, struct link_facts *facts)
{
    struct {
        struct nlmsghdr header;
        struct ifinfomsg link;
    } start;
    if (reply.length < sizeof start)
        return false;
    memcpy(&start, reply.data, sizeof start);
    if (start.header.nlmsg_type != RTM_NEWLINK || start.header.nlmsg_len != reply.length)
        return false;
    *facts = (struct link_facts){.is_loopback = start.link.ifi_flags & IFF_LOOPBACK};

    struct rtattr attribute;
    for (struct slice rest = slice_drop(reply, sizeof start); rest.length >= sizeof attribute;) {
        memcpy(&attribute, rest.data, sizeof attribute);
        size_t size = RTA_ALIGN((size_t)attribute.rta_len);
        if (size < sizeof attribute || size > rest.length)
            return false;
        if (attribute.rta_type == IFLA_MASTER && size == RTA_SPACE(sizeof facts->master))
            memcpy(&facts->master, rest.data + sizeof attribute, sizeof facts->master);
        rest = slice_drop(rest, size);
    }
    return true;
}

/* ip link show. /sys/class/net would not do: it may show another network namespace. */
static bool ask_about_link(unsigned index, struct link_facts *facts, struct error *error)
{
    struct {
        struct nlmsghdr header;
        struct ifinfomsg link;
    } request = {
        .header = {.nlmsg_len = sizeof request,
                   .nlmsg_type = RTM_GETLINK,
                   .nlmsg_flags = NLM_F_REQUEST},
        .link.ifi_index = (int)index,
    };
    char reply[LINK_REPLY_LIMIT];
    ssize_t length = -1;
    SCOPED_DESCRIPTOR netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (netlink >= 0 && send(netlink, &request, sizeof request, 0) >= 0)
        length = recv(netlink, reply, sizeof reply, 0);
    if (length < 0)
        return error_system(error, "cannot ask the kernel about the interface");
    return parse_link(slice_bytes(reply, (size_t)length), facts) ||
           error_set(error, "the kernel did not describe the interface");
}

static bool find_addresses(const char *name, struct address *ipv4, struct address *ipv6,
                           struct error *error)
{
    struct ifaddrs *all = NULL;
    if (getifaddrs(&all) < 0)
        return error_system(error, "cannot list this machine's addresses");
    static const struct address_range link_local = {{ADDRESS_IPV6, {0xfe, 0x80}}, 10};
    *ipv4 = *ipv6 = (struct address){0};
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        struct endpoint found;
        if (!each->ifa_addr || strcmp(each->ifa_name, name) != 0 ||
            !endpoint_from_socket_address(each->ifa_addr, &found))
            continue;
        struct address *first = found.address.family == ADDRESS_IPV4 ? ipv4 : ipv6;
        if (!first->family && !address_range_contains(&link_local, &found.address))
            *first = found.address;
    }
    freeifaddrs(all);
    return ipv4->family != ADDRESS_NONE ||
           error_set(error,
                     "%s has no IPv4 address; add the one that its clients have as their default "
                     "gateway: ip address add ADDRESS/BITS dev %s",
                     name, name);
}

bool interface_inspect(const char *name, struct address *ipv4, struct address *ipv6,
                       struct error *error)
{
    char other[IF_NAMESIZE];
    unsigned index = if_nametoindex(name);
    if (index == 0 || !if_indextoname(index, other))
        return error_set(error, "there is no interface %s; make it first, or see `ip link`", name);
    /* nftables compares only the main name, so rules for an alternative one would match nothing. */
    if (strcmp(name, other) != 0)
        return error_set(error, "%s is an alternative name; use --gateway %s", name, other);

    struct link_facts facts;
    if (!ask_about_link(index, &facts, error))
        return false;
    if (facts.is_loopback)
        return error_set(
            error, "%s is this machine's loopback; name the interface that the clients are behind",
            name);
    if (facts.master)
        return error_set(
            error, "%s is a port of another interface, which gets its traffic; use --gateway %s",
            name, if_indextoname(facts.master, other) ? other : "with that one");
    return find_addresses(name, ipv4, ipv6, error);
}

/* An abstract socket's name belongs to the network namespace, and goes when its process does. */
int interface_lock(const char *name, struct error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length =
        snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "keyhole-gateway-%s", name);
    size_t size = offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length;
    REQUIRE(length > 0 && size < sizeof address);
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor >= 0 && bind(descriptor, (struct sockaddr *)&address, (socklen_t)size) == 0)
        return descriptor;
    if (errno == EADDRINUSE)
        error_format(error, "another keyhole is the gateway for %s; stop it first", name);
    else
        error_format_system(error, "cannot lock %s", name);
    descriptor_close(&descriptor);
    return -1;
}
